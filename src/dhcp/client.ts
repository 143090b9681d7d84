import { clean } from "../inventory/report.js";
import { NO_ADDRESS } from "../net/address.js";
import type { Arch, BootFacts, Firmware, NetbootClient } from "../net/client.js";
import { hexByte } from "../net/mac.js";
import { Option, readAddress, readUint16, subOptions, Type, typeOf, type Packet } from "./packet.js";
import { identifyPi } from "./raspberry-pi.js";

// IANA's processor architecture types. x64 UEFI says 7 or 9, which RFC 4578 had the wrong way round.
const PLATFORMS = new Map<number, [Firmware, Arch]>([
  [0, ["bios", "x86_64"]],
  [6, ["uefi", "i386"]],
  [7, ["uefi", "x86_64"]],
  [9, ["uefi", "x86_64"]],
  [10, ["uefi", "arm"]],
  [11, ["uefi", "arm64"]],
  [15, ["uefi", "i386"]],
  [16, ["uefi", "x86_64"]],
  [18, ["uefi", "arm"]],
  [19, ["uefi", "arm64"]],
  [21, ["uboot", "arm"]],
  [22, ["uboot", "arm64"]],
  [27, ["uefi", "riscv64"]],
  [28, ["uefi", "riscv64"]],
]);

const U_BOOT_CLASSES = new Map<string, Arch>([
  ["U-Boot.arm", "arm"],
  ["U-Boot.armv7", "arm"],
  ["U-Boot.armv8", "arm64"],
]);

const IpxeFeature = { http: 0x13, bzImage: 0x18, efi: 0x24 };

/** Option 97's first three fields are little-endian, as in SMBIOS. A 0 stands for a dash. */
const UUID_BYTES = [4, 3, 2, 1, 0, 6, 5, 0, 8, 7, 0, 9, 10, 0, 11, 12, 13, 14, 15, 16];

function readUuid(option: Buffer | undefined): string | undefined {
  if (option?.length !== 17 || option[0] !== 0) return undefined;
  let uuid = "";
  for (const at of UUID_BYTES) uuid += at === 0 ? "-" : hexByte(option[at] ?? 0);
  return uuid;
}

/** Option 93 may list several (RFC 4578 section 2.1): the first that we know counts. */
function readArchitecture(option: Buffer | undefined): number | undefined {
  for (let at = 0; option && at + 2 <= option.length; at += 2)
    if (PLATFORMS.has(option.readUInt16BE(at))) return option.readUInt16BE(at);
  return readUint16(option);
}

function programOf(
  { options }: Packet,
  vendorClass: string,
  firmware: Firmware | undefined,
): NetbootClient["program"] | undefined {
  // iPXE also calls itself PXEClient, and would load itself for ever if it were taken for one.
  if (options.has(Option.ipxe) || options.get(Option.userClass)?.includes("iPXE")) {
    const features = subOptions(options.get(Option.ipxe));
    // Its ancestor gPXE lists the same features, but can't run an iPXE script.
    const capable =
      !options.get(Option.userClass)?.includes("gPXE") &&
      features.has(IpxeFeature.http) &&
      features.has(firmware === "bios" ? IpxeFeature.bzImage : IpxeFeature.efi);
    // One that lists no features at all can't be judged, and another iPXE might list none either.
    return capable || !options.has(Option.ipxe) ? "ipxe" : "limited-ipxe";
  }
  if (firmware === "uboot" || vendorClass.startsWith("U-Boot")) return "uboot";
  if (vendorClass.startsWith("HTTPClient")) return "http";
  return vendorClass.startsWith("PXEClient") ? "pxe" : undefined;
}

/** Undefined for a client that only wants an address. */
export function identifyClient(packet: Packet): NetbootClient | undefined {
  const { options } = packet;
  const vendorClass = options.get(Option.vendorClass)?.toString("latin1") ?? "";
  const stated = /^(?:PXE|HTTP)Client:Arch:(\d{5})/.exec(vendorClass)?.[1];
  const archCode =
    readArchitecture(options.get(Option.architecture)) ?? (stated === undefined ? undefined : Number(stated));
  const platform = PLATFORMS.get(archCode ?? -1);
  const program = programOf(packet, vendorClass, platform?.[0]);
  // Other vendors use option 175 too, but they name no architecture.
  if (!program || (archCode === undefined && program === "limited-ipxe" && !vendorClass.startsWith("PXEClient")))
    return undefined;

  const pi = program === "pxe" && archCode === 0 ? identifyPi(packet) : undefined;
  if (pi) return { program: "rpi", archCode, facts: pi };
  const uuid = readUuid(options.get(Option.uuid));
  const firmware = program === "uboot" ? "uboot" : platform?.[0];
  // Older U-Boots have no standard option 93, and name their architecture only in their vendor class.
  const arch =
    (program === "uboot" ? U_BOOT_CLASSES.get(vendorClass.replace(/\0.*/s, "")) : undefined) ?? platform?.[1];
  const facts: BootFacts = {};
  if (firmware) facts.firmware = firmware;
  if (arch) facts.arch = arch;
  if (uuid) facts.uuid = uuid;
  return { program, archCode, facts };
}

export const hostnameOf = ({ options }: Packet): string | undefined => clean(options.get(Option.hostname)?.toString());

/** The address that a REQUEST has, or asks for. */
export function addressIn(packet: Packet): string | undefined {
  if (typeOf(packet) !== Type.request) return undefined;
  return packet.ciaddr === NO_ADDRESS ? readAddress(packet.options.get(Option.requestedAddress)) : packet.ciaddr;
}

/** `bootsmith simulate` sends this as its option 61. */
export const SIMULATED_CLIENT_ID = Buffer.from("\0bootsmith-simulate");

export const isSimulated = ({ options }: Packet): boolean =>
  options.get(Option.clientId)?.equals(SIMULATED_CLIENT_ID) ?? false;
