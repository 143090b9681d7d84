import { readFileSync } from "node:fs";
import type { Menu } from "../fleet/netboot/boot-script.js";
import { machinePath, runPath } from "../fleet/render/urls.js";
import { isUrl } from "../resources/fields.js";
import { parseTemplate, renderText, type Template } from "../template/index.js";
import { unixText } from "../text/line-ends.js";
import { imageUrl } from "./images.js";
import { imageName, initrdNames } from "./initrds.js";
import { echoable, POLL_SECONDS, type Order } from "./script.js";

function load(name: string): Template {
  return parseTemplate(name, unixText(readFileSync(new URL(`../../../ipxe/${name}`, import.meta.url), "utf8")));
}

const SCRIPTS = {
  boot: load("boot.ipxe"),
  wait: load("wait.ipxe"),
  menu: load("menu.ipxe"),
  disk: load("disk.ipxe"),
  autoexec: load("autoexec.ipxe"),
};

/** The MAC is the one that DHCP saw: `${net0/mac}` is the wrong NIC on a machine that booted from another. */
export const scriptUrl = (server: string, mac: string): string => `${server}${machinePath(mac)}/script.ipxe`;

/** iPXE has no quoting, but looks for comments, operators and a line's last backslash before `${}` expands to nothing. */
const literal = (word: string): string => word.replace(/^(?=#|(?:;|&&|\|\|)$)|(?<=\\)$/g, () => "${}");

function bootData({ token, rendered }: Extract<Order, { action: "run" }>, server: string): Record<string, unknown> {
  const names = initrdNames(rendered);
  const run = server + runPath(token);
  const { kernel: source = "" } = rendered;
  const initrds = rendered.initrd.map((path, index) => {
    const [name, file = ""] = [names[index], rendered.fileNames?.[index]];
    // wimboot isn't Linux, and under UEFI takes its files from iPXE as they are.
    const byIpxe = file === "" || isUrl(path) || imageName(source).startsWith("wimboot");
    return byIpxe ? { name, url: imageUrl(server, path), file } : { name, url: `${run}/initrd/${index}`, file: "" };
  });
  // Under UEFI an older kernel or iPXE loads just the initrds that the command line names, in its order, and stops at a
  // name that is no image's. So ours replace the profile's.
  const given = rendered.args.split(" ").filter((arg) => names.length === 0 || !arg.startsWith("initrd="));
  const args = [...names.map((name) => `initrd=${name}`), ...given.map(literal)].join(" ").trim();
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
        script: `${scriptUrl(server, mac)}?menu=`,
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

const MENU_SECONDS = 5;

/** The script is asked for again with `?menu=` and the choice, which is empty if there was none. */
export function ipxeMenu({ machine, workflows, refused = "" }: Menu, server: string, mac: string): string {
  const items = workflows.map((name, index) => ({ name, number: index + 1 }));
  const script = scriptUrl(server, mac);
  return renderText(SCRIPTS.menu, {
    machine,
    items,
    script,
    refused: echoable(refused),
    milliseconds: MENU_SECONDS * 1000,
  });
}

/** What a recent iPXE for UEFI looks for beside itself, and runs in place of its usual start. */
export const autoexecScript = (server: string): string => renderText(SCRIPTS.autoexec, { server });
