import { readFileSync } from "node:fs";
import { machinePath, runPath } from "../fleet/render/urls.js";
import { isUrl } from "../resources/fields.js";
import { parseTemplate, renderText, type Template } from "../template/index.js";
import { unixText } from "../text/line-ends.js";
import { imageName, imageUrl, initrdNames } from "./images.js";
import { echoable, POLL_SECONDS, type Order } from "./script.js";

function load(name: string): Template {
  return parseTemplate(name, unixText(readFileSync(new URL(`../../../ipxe/${name}`, import.meta.url), "utf8")));
}

const SCRIPTS = {
  boot: load("boot.ipxe"),
  wait: load("wait.ipxe"),
  disk: load("disk.ipxe"),
  autoexec: load("autoexec.ipxe"),
};

/** The MAC is the one that DHCP saw: `${net0/mac}` is the wrong NIC on a machine that booted from another. */
export const scriptUrl = (server: string, mac: string): string => `${server}${machinePath(mac)}/script.ipxe`;

/** iPXE has no quoting, but looks for comments, operators and a line's last backslash before `${}` expands to nothing. */
const literal = (word: string): string => word.replace(/^(?=#|(?:;|&&|\|\|)$)|(?<=\\)$/g, () => "${}");

function bootData({ token, rendered }: Extract<Order, { action: "run" }>, server: string): Record<string, unknown> {
  const names = initrdNames(rendered);
  const initrds = rendered.initrd.map((source, index) => ({ name: names[index], url: imageUrl(server, source) }));
  // Under UEFI an older kernel or iPXE loads just the initrds that the command line names, in its order, and stops at a
  // name that is no image's. So ours replace the profile's.
  const given = rendered.args.split(" ").filter((arg) => names.length === 0 || !arg.startsWith("initrd="));
  const args = [...names.map((name) => `initrd=${name}`), ...given.map(literal)].join(" ").trim();
  const run = server + runPath(token);
  const { kernel: source = "" } = rendered;
  const elsewhere = isUrl(source);
  const kernel = elsewhere ? source : `${run}/kernel/${imageName(source)}`;
  return { initrds, kernel, args, loaded: elsewhere ? `${run}/kernel-loaded` : "" };
}

export function ipxeScript(order: Order, server: string, mac: string): string {
  switch (order.action) {
    case "run":
      return renderText(SCRIPTS.boot, bootData(order, server));
    case "wait":
      return renderText(SCRIPTS.wait, {
        machine: order.machine,
        reason: echoable(order.reason),
        milliseconds: POLL_SECONDS * 1000,
        bios: order.boot.firmware === "bios",
        script: scriptUrl(server, mac),
      });
    case "disk": {
      const bios = order.boot.firmware === "bios";
      return renderText(SCRIPTS.disk, {
        reason: echoable(order.reason),
        bios,
        sanboot: bios && order.localBoot === "sanboot",
      });
    }
  }
}

/** What a recent iPXE for UEFI looks for beside itself, and runs in place of its usual start. */
export const autoexecScript = (server: string): string => renderText(SCRIPTS.autoexec, { server });
