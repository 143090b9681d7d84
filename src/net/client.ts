export const ARCHITECTURES = ["x86_64", "i386", "arm64", "arm", "riscv64"] as const;
export type Arch = (typeof ARCHITECTURES)[number];

export const FIRMWARES = ["bios", "uefi", "uboot", "rpi"] as const;
export type Firmware = (typeof FIRMWARES)[number];

const ALIASES = new Map<string, Arch>([
  ["amd64", "x86_64"],
  ["x64", "x86_64"],
  ["x86-64", "x86_64"],
  ["aarch64", "arm64"],
  ["ia32", "i386"],
  ["arm32", "arm"],
]);

export function parseArch(text: string): Arch | undefined {
  const name = text.toLowerCase();
  return ALIASES.get(name) ?? ARCHITECTURES.find((arch) => arch === name);
}

/** What a netboot client's first packet says about its machine. */
export interface BootFacts {
  arch?: Arch;
  firmware?: Firmware;
  uuid?: string;
  model?: string;
  serial?: string;
}

/** A program that asks for something to boot, as opposed to an operating system that only wants an address. */
export interface NetbootClient {
  /** `ipxe` can run our scripts; `limited-ipxe` is a ROM that lacks HTTP or our kernels' format. */
  readonly agent: "pxe" | "http" | "ipxe" | "limited-ipxe" | "uboot" | "rpi";
  /** Option 93, for messages about a client that we don't know. */
  readonly archCode?: number;
  readonly facts: BootFacts;
}

// What boards carry when the maker left the field unset.
const PLACEHOLDER_UUIDS = new Set([
  "03000200-0400-0500-0006-000700080009",
  "00020003-0004-0005-0006-000700080009",
  "12345678-1234-5678-90ab-cddeefaabbcc",
  "78563412-3412-7856-90ab-cddeefaabbcc",
  "4c4c4544-0000-2010-8020-80c04f202020",
]);

/** False for a UUID that many machines share. */
function identifiesMachine(uuid: string): boolean {
  const mayRepeat = uuid.startsWith(uuid.slice(2, 4));
  return !PLACEHOLDER_UUIDS.has(uuid) && !(mayRepeat && /^(..)\1*$/.test(uuid.replaceAll("-", "")));
}

/** Where each byte of the first three fields comes from when their order is turned round. */
const SWAPPED = [6, 4, 2, 0, 11, 9, 16, 14];

/** The same for a UUID in either byte order, since firmware disagrees on that. Undefined for a placeholder. */
export function uuidKey(uuid: string | undefined): string | undefined {
  if (uuid === undefined || !identifiesMachine(uuid)) return undefined;
  let swapped = "";
  for (const at of SWAPPED) swapped += (at === 11 || at === 16 ? "-" : "") + uuid.slice(at, at + 2);
  return swapped < uuid.slice(0, 18) ? swapped + uuid.slice(18) : uuid;
}
