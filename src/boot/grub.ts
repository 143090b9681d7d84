import { runPath } from "../fleet/render/urls.js";
import { echoable, POLL_SECONDS, type Order } from "./script.js";

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

// TFTP, because Debian's installer has a signed GRUB with no HTTP module, and a signed GRUB can't load one.
const device = (server: string): string => `(tftp,${new URL(server).hostname})`;

/** The grub.cfg that every GRUB finds first. It starts nothing, so GRUB may probe for it freely. */
export function grubEntry(server: string): string {
  return `while true; do
  source ${device(server)}/boot/$net_default_mac/grub.cfg
  if ! sleep --interruptible ${POLL_SECONDS}; then
    echo 'Bootsmith: leaving the network boot: Esc was pressed'
    exit 1
  fi
done
`;
}

export function grubScript(order: Order, server: string): string {
  if (order.action === "wait")
    // GRUB's `sleep` ignores letters and Enter.
    return `echo ${quoted(`Bootsmith: ${order.machine} waits: ${echoable(order.reason)}`)}\necho 'Press Esc to stop waiting.'\n`;
  if (order.action === "disk") {
    // Debian's GRUB always exits with success, on which edk2 opens its menu. After a restart there is no boot file.
    const leave = order.localBoot === "none" ? "reboot" : "exit 1";
    return `echo ${quoted(`Bootsmith: booting from disk: ${echoable(order.reason)}`)}\n${leave}\n`;
  }
  const { args, initrd } = order.rendered;
  const run = device(server) + runPath(order.token);
  // GRUB puts the double quotes back round a word that holds a space.
  const words = (args.match(/(?:"[^"]*"|\S)+/g) ?? []).map((word) => quoted(word.replaceAll('"', "")));
  const boot = initrd.length > 0 ? `if initrd ${run}/initrd; then boot; fi` : "boot";
  return `if ${["linux", `${run}/kernel/linux`, ...words].join(" ")}; then\n  ${boot}\nfi\n`;
}
