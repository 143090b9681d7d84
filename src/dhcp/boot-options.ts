import type { NetbootClient } from "../net/client.js";
import { addressBytes, Option, subOptions, type Options, type Packet } from "./packet.js";
import { PI_BOOT_MENU } from "./raspberry-pi.js";

/** Which reply carries the boot file: our own lease, an offer beside another server's, or an ACK on port 4011. */
export type ReplyKind = "lease" | "proxy-offer" | "boot-server";

export interface BootFields {
  readonly siaddr?: string;
  readonly file?: string;
  readonly options: Options;
}

const PXE_CLIENT = Buffer.from("PXEClient");
const HTTP_CLIENT = Buffer.from("HTTPClient");
const BYPASS_DISCOVERY = Buffer.from([6, 1, 8, 255]);
const PXE_BOOT_MENU = 9;
const PXE_MENU_PROMPT = 10;
const PXE_BOOT_ITEM = 71;

/** Spares iPXE its two seconds' wait for a proxy offer. */
export const NO_PROXY_WAIT = Buffer.from([0xb0, 1, 1]);

const subOption = (code: number, ...bytes: number[]): number[] => [code, bytes.length, ...bytes];
const MENU_TEXT = [...Buffer.from("Boot from disk")];

/** A PXE menu whose only item has type 0, which means the local disk, and whose prompt lasts 0 seconds. */
const DISK_MENU = Buffer.from([
  ...subOption(PXE_BOOT_MENU, 0, 0, MENU_TEXT.length, ...MENU_TEXT),
  ...subOption(PXE_MENU_PROMPT, 0, ...MENU_TEXT),
  255,
]);

function echoedUuid(request: Packet): Options {
  const uuid = request.options.get(Option.uuid);
  return new Map(uuid?.length === 17 ? [[Option.uuid, uuid]] : []);
}

/** The parts of a reply that make UEFI go on to its next boot entry. They name no server, since nothing is loaded. */
export function diskFields(request: Packet, replyKind: ReplyKind, deadEnd: string | undefined): BootFields {
  const options = echoedUuid(request).set(Option.vendorClass, deadEnd ? HTTP_CLIENT : PXE_CLIENT);
  if (deadEnd) return { file: deadEnd, options: options.set(Option.bootFile, Buffer.from(`${deadEnd}\0`)) };
  // edk2 drops a proxy offer that carries option 43, so it gets the menu on port 4011.
  return { options: replyKind === "proxy-offer" ? options : options.set(Option.vendorSpecific, DISK_MENU) };
}

/** The parts of a reply that make `client` load `file` from `server`. */
export function bootFields(
  request: Packet,
  client: NetbootClient,
  replyKind: ReplyKind,
  server: string,
  file: string,
): BootFields {
  const options = echoedUuid(request);
  // PXEClient in an ordinary lease would send edk2 off to port 4011.
  if (client.program === "http") options.set(Option.vendorClass, HTTP_CLIENT);
  else if (replyKind !== "lease" || client.program === "rpi") options.set(Option.vendorClass, PXE_CLIENT);

  if (client.program === "rpi") {
    options.set(Option.vendorSpecific, PI_BOOT_MENU).set(Option.tftpServer, Buffer.from(server));
    return { siaddr: server, options: options.set(Option.serverId, addressBytes(server)) };
  }
  if (replyKind === "proxy-offer" && client.facts.firmware === "bios")
    options.set(Option.vendorSpecific, BYPASS_DISCOVERY);
  // edk2 drops a proxy offer that carries option 43, so UEFI gets its file name on port 4011.
  if (replyKind === "proxy-offer" && client.facts.firmware === "uefi" && client.program === "pxe")
    return { siaddr: server, options };

  const item = replyKind === "boot-server" && subOptions(request.options.get(Option.vendorSpecific)).get(PXE_BOOT_ITEM);
  if (item && item.length === 4) options.set(Option.vendorSpecific, Buffer.from([PXE_BOOT_ITEM, 4, ...item, 255]));
  if (file === "") return { siaddr: server, options };
  // Some clients read only the header and some prefer the option, which old ROMs read up to a NUL.
  return { siaddr: server, file, options: options.set(Option.bootFile, Buffer.from(`${file}\0`)) };
}
