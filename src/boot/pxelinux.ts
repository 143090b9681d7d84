import { runPath } from "../fleet/render/urls.js";
import { dashed } from "../net/mac.js";
import { echoable, POLL_SECONDS, type Order } from "./script.js";

const lines = (...all: (string | false)[]): string => `${all.filter(Boolean).join("\n")}\n`;

const DISK = ["label disk", "  localboot 0"];

/** U-Boot drops single quotes and backslashes that aren't escaped. After a backslash, it takes any character as it is. */
const forUBoot = (args: string): string => args.replace(/\\+.?|'/g, "\\$&");

/** The config for PXELINUX or U-Boot. Undefined if it should find none, and go on to its next boot device. */
export function pxelinuxConfig(order: Order, mac: string): string | undefined {
  if (order.action === "run") {
    const { args, initrd } = order.rendered;
    const run = runPath(order.token).slice(1);
    // PXELINUX goes by the kernel's extension, and would take vmlinuz-6.1.0 for a boot sector.
    return lines(
      "default bootsmith",
      "label bootsmith",
      `  kernel ${run}/kernel/linux`,
      initrd.length > 0 && `  initrd ${run}/initrd`,
      args !== "" && `  append ${order.boot.firmware === "uboot" ? forUBoot(args) : args}`,
    );
  }
  // U-Boot can neither read its config again nor be relied on to have a `localcmd`.
  if (order.boot.firmware !== "bios") return undefined;
  if (order.action === "disk")
    return lines(`say Bootsmith: booting from disk: ${echoable(order.reason)}`, "default disk", ...DISK);
  return lines(
    `say Bootsmith: ${order.machine} waits: ${echoable(order.reason)}`,
    // Any other key stops the countdown and starts a command line, which `onerror` then takes to the disk too.
    "say Press Enter to boot from disk.",
    "default disk",
    "onerror disk",
    "ontimeout again",
    "prompt 1",
    `timeout ${POLL_SECONDS * 10}`,
    "label again",
    `  config pxelinux.cfg/01-${dashed(mac)}`,
    ...DISK,
  );
}
