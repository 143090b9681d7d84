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
  /** Of a Raspberry Pi: its generation, its full name, and the last eight digits of its serial number. */
  model?: string;
  board?: string;
  serial?: string;
}

export const PI_ROM = { firmware: "rpi", arch: "arm64" } as const;

/** What kernels and initrds are made for. A Raspberry Pi's ROM needs its own. */
export type Platform = Arch | "rpi";

export const platformOf = ({ firmware, arch = "x86_64" }: BootFacts = {}): Platform =>
  firmware === "rpi" ? firmware : arch;

/** A program that asks for something to boot, as opposed to an operating system that only wants an address. */
export interface NetbootClient {
  /** `ipxe` can run our scripts; `limited-ipxe` is a ROM that lacks HTTP or our kernels' format. */
  readonly program: "pxe" | "http" | "ipxe" | "limited-ipxe" | "uboot" | "rpi";
  /** Option 93, for messages about a client that we don't know. */
  readonly archCode?: number;
  readonly facts: BootFacts;
}

/** Where each byte of the first three fields comes from when their order is turned round. */
const SWAPPED = [6, 4, 2, 0, 11, 9, 16, 14];

function inLowerOrder(uuid: string): string {
  let swapped = "";
  for (const at of SWAPPED) swapped += (at === 11 || at === 16 ? "-" : "") + uuid.slice(at, at + 2);
  return swapped < uuid.slice(0, 18) ? swapped + uuid.slice(18) : uuid;
}

/** What boards carry when the maker left the field unset, or gave a whole model one. osquery and Rockstor list most. */
const PLACEHOLDER_UUIDS = new Set(
  [
    "03000200-0400-0500-0006-000700080009",
    "02000100-0300-0400-0005-000600070008",
    "03020100-0504-0706-0809-0a0b0c0d0e0f",
    "10000000-0000-8000-0040-000000000000",
    "00000000-0000-0000-0807-060504030201",
    "01234567-8910-1112-1314-151617181920",
    "12345678-1234-5678-90ab-cddeefaabbcc",
    "4c4c4544-0000-2010-8020-80c04f202020",
    "5c4606fa-192f-453a-b299-7b088c63bb9b",
    "31393138-3538-5a43-3135-353130323750",
  ].map(inLowerOrder),
);

const isOneByte = (uuid: string): boolean =>
  uuid.startsWith(uuid.slice(2, 4)) && /^(..)\1*$/.test(uuid.replaceAll("-", ""));

/**
 * A key that is the same for a UUID in either byte order, since firmware disagrees on that. Undefined for a placeholder
 * that many machines share.
 */
export function uuidKey(uuid: string | undefined): string | undefined {
  const key = uuid === undefined || isOneByte(uuid) ? undefined : inLowerOrder(uuid);
  return key !== undefined && PLACEHOLDER_UUIDS.has(key) ? undefined : key;
}
