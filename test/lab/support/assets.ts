import { cpSync } from "node:fs";
import { join } from "node:path";
import { debianPackage } from "./debian.js";
import { ignitionOs } from "./ignition-os.js";
import type { Lab } from "./lab.js";

/** By its path among the assets, where each file comes from. */
type Files = Record<string, string>;

export function assetsOf(lab: Lab, files: Files) {
  const folder = lab.folder("assets");
  for (const [path, source] of Object.entries(files)) cpSync(source, join(folder, path), { recursive: true });
  return folder;
}

/** A new assets folder with the Ignition system and these files. */
export async function ignitionAssets(lab: Lab, files: Files) {
  return assetsOf(lab, { ".": await ignitionOs(), ...files });
}

const packaged = async (name: string, path: string) => join(await debianPackage(name), path);

export const signedLoaders = async (): Promise<Files> => ({
  "shimx64.efi.signed": await packaged("shim-signed", "usr/lib/shim/shimx64.efi.signed"),
  "grubnetx64.efi.signed": await packaged(
    "grub-efi-amd64-signed",
    "usr/lib/grub/x86_64-efi-signed/grubnetx64.efi.signed",
  ),
});

export const pxelinux = async (): Promise<Files> => ({
  "pxelinux.0": await packaged("pxelinux", "usr/lib/PXELINUX/pxelinux.0"),
  "ldlinux.c32": await packaged("syslinux-common", "usr/lib/syslinux/modules/bios/ldlinux.c32"),
});

/** The folder that holds what the Debian installer's netboot.tar.gz does. */
export const debianInstaller = (arch: "amd64" | "arm64") =>
  packaged(`debian-installer-12-netboot-${arch}`, `usr/lib/debian-installer/images/12/${arch}/text`);
