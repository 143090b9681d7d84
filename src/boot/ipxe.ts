import { readFileSync } from "node:fs";
import type { Instruction } from "../fleet/lifecycle/hand-out.js";
import { ASSETS_PATH, machinePath, runPath } from "../fleet/render/urls.js";
import { isUrl } from "../resources/fields.js";
import { parseTemplate, renderText, type Template } from "../template/index.js";
import { imageName } from "./images.js";

const POLL_SECONDS = 3;

function load(name: string): Template {
  return parseTemplate(
    name,
    readFileSync(new URL(`../../../ipxe/${name}`, import.meta.url), "utf8").replaceAll("\r\n", "\n"),
  );
}

const SCRIPTS = { boot: load("boot.ipxe"), wait: load("wait.ipxe"), disk: load("disk.ipxe") };

/** The MAC is the one that DHCP saw: `${net0/mac}` is the wrong NIC on a machine that booted from another. */
export const scriptUrl = (server: string, mac: string): string => `${server}${machinePath(mac)}/script.ipxe`;

/** iPXE has no quoting, so text for the screen keeps only what it can't take for a variable or a command. */
const echoable = (text: string): string =>
  text
    .replace(/[^\w .,:/()=@[\]-]+/g, "")
    .replace(/ +/g, " ")
    .slice(0, 300);

const encodePath = (path: string): string => path.split("/").map(encodeURIComponent).join("/");

function bootData(
  { token, handout }: Extract<Instruction, { action: "run" }>,
  server: string,
): Record<string, unknown> {
  const names = handout.initrd.map(imageName);
  const initrds = handout.initrd.map((source, index) => ({
    name: names.indexOf(imageName(source)) === index ? imageName(source) : `${index}-${imageName(source)}`,
    url: isUrl(source) ? source : `${server}${ASSETS_PATH}/${encodePath(source)}`,
  }));
  // Under UEFI an older kernel or iPXE finds no initrd that the command line doesn't name.
  const given = handout.args.split(" ");
  const args = [...initrds.map(({ name }) => `initrd=${name}`).filter((arg) => !given.includes(arg)), ...given]
    .join(" ")
    .trim();
  const run = server + runPath(token);
  const elsewhere = isUrl(handout.kernel);
  const kernel = elsewhere ? handout.kernel : `${run}/kernel/${imageName(handout.kernel)}`;
  return { initrds, kernel, args, loaded: elsewhere ? `${run}/kernel-loaded` : "" };
}

export function ipxeScript(
  instruction: Exclude<Instruction, { action: "refuse" }>,
  server: string,
  mac: string,
): string {
  switch (instruction.action) {
    case "run":
      return renderText(SCRIPTS.boot, bootData(instruction, server));
    case "wait":
      return renderText(SCRIPTS.wait, {
        machine: instruction.machine,
        reason: echoable(instruction.reason),
        seconds: POLL_SECONDS,
        script: scriptUrl(server, mac),
      });
    case "disk": {
      const bios = instruction.boot.firmware === "bios";
      return renderText(SCRIPTS.disk, {
        reason: echoable(instruction.reason),
        bios,
        sanboot: bios && instruction.localBoot === "sanboot",
      });
    }
  }
}
