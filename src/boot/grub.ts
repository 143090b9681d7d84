import { runPath } from "../fleet/render/urls.js";
import { echoable, POLL_SECONDS, type Order } from "./script.js";

const quoted = (word: string): string => `'${word.replaceAll("'", "'\\''")}'`;

const wordsOf = (args: string): string[] => args.match(/(?:"[^"]*"|\S)+/g) ?? [];

/** Linux drops the double quotes round an argument or its value, and GRUB puts them back round one with a space. */
const unquoted = (word: string): string => word.replace(/^([^"=]*=)?"([^"]*)"$/, "$1$2");

/**
 * Why GRUB can't give these arguments to a kernel. It puts a backslash before each quote and backslash, and no script
 * can stop it. Red Hat's GRUB spares the `\x20` that its installer's labels need, so that is let through.
 */
export function grubObstacle(args: string): string | undefined {
  const word = wordsOf(args).find((one) => /['"]|\\(?!x[\da-f]{2})/i.test(unquoted(one)));
  // A value may be a secret, and this goes on the machine's screen.
  const name = word?.split("=", 1)[0];
  return name === undefined
    ? undefined
    : `GRUB would add a backslash to each quote and backslash in the kernel argument ${name}: write it without them, or boot with iPXE`;
}

// TFTP, because Debian's installer has a signed GRUB with no HTTP module, and a signed GRUB can't load one.
const device = (server: string): string => `(tftp,${new URL(server).hostname})`;

/**
 * Starts the first loader on a disk that will start. GRUB can't read UEFI's boot order, so this goes by name: shim
 * first, which Secure Boot needs, and last the default path, which a USB stick has too. `chainloader` takes the
 * loader's device from $root.
 */
const CHAINLOAD_DISK = `if [ "$grub_cpu" = arm64 ]; then efi=aa64; else efi=x64; fi
for loader in (hd*,*)/EFI/*/shim$efi.efi (hd*,*)/EFI/*/grub$efi.efi (hd*,*)/EFI/systemd/systemd-boot$efi.efi (hd*,*)/EFI/Microsoft/Boot/bootmgfw.efi (hd*,*)/EFI/BOOT/BOOT$efi.EFI; do
  if [ -f "$loader" ]; then
    regexp --set=1:root '^.([^)]*)' "$loader"
    if chainloader "$loader"; then boot; fi
  fi
done
echo 'Bootsmith: no disk has a boot loader that GRUB can start'`;

/**
 * The commands that leave GRUB. Debian's always exits with success, on which edk2 opens its menu, so it exits only if
 * the user chose that.
 */
function leave({ localBoot, mayLoop }: Order): string {
  if (localBoot === "auto") return mayLoop ? CHAINLOAD_DISK : `${CHAINLOAD_DISK}\nreboot`;
  return localBoot === "none" && !mayLoop ? "reboot" : "exit 1";
}

/** The grub.cfg that every GRUB finds first. It starts nothing, so GRUB may probe for it freely. */
export function grubEntry(server: string): string {
  return `while true; do
  source ${device(server)}/boot/$net_default_mac/grub.cfg
  if ! sleep --interruptible ${POLL_SECONDS}; then
    echo 'Bootsmith: booting from disk: Esc was pressed'
${CHAINLOAD_DISK.replace(/^/gm, "    ")}
  fi
done
`;
}

export function grubScript(order: Order, server: string): string {
  if (order.action === "wait")
    // GRUB's `sleep` ignores letters and Enter.
    return `echo ${quoted(`Bootsmith: ${order.machine} waits: ${echoable(order.reason)}`)}\necho 'Press Esc to boot from disk.'\n`;
  if (order.action === "disk")
    return `echo ${quoted(`Bootsmith: booting from disk: ${echoable(order.reason)}`)}\n${leave(order)}\n`;
  const { args, initrd } = order.rendered;
  const run = device(server) + runPath(order.token);
  const words = wordsOf(args).map((word) => quoted(unquoted(word)));
  const boot = initrd.length > 0 ? `if initrd ${run}/initrd; then boot; fi` : "boot";
  return `if ${["linux", `${run}/kernel/linux`, ...words].join(" ")}; then\n  ${boot}\nfi\n`;
}
