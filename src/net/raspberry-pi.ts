// What tells Raspberry Pis apart: their MACs, serial numbers and names.
import { vendorOf } from "./vendor.js";

/** A Pi 3's MAC is this and the last three bytes of its serial number. */
const PI_3_OUI = "b8:27:eb:";

export const isPiMac = (mac: string): boolean => mac !== "" && (vendorOf(mac)?.startsWith("Raspberry Pi") ?? false);

/** The eight digits that a Pi's ROM sends, from those or from the sixteen that Linux shows. */
export const parsePiSerial = (text: string): string | undefined =>
  /^(?:0x)?(?:[\da-f]{8})?([\da-f]{8})$/.exec(text.trim().toLowerCase())?.[1];

export const pi3MacOf = (serial: string): string => PI_3_OUI + serial.slice(2).replace(/..(?!$)/g, "$&:");

/** The last six digits of a Pi 3's serial number, which a 3B tells in no other way until it has been given a file. */
export const serialEndOf = (mac: string): string | undefined =>
  mac.startsWith(PI_3_OUI) ? mac.slice(PI_3_OUI.length).replaceAll(":", "") : undefined;

/** By the type in a board's revision code. */
const BOARDS = new Map([
  [0x11, "4 Model B"],
  [0x13, "400"],
  [0x14, "Compute Module 4"],
  [0x15, "Compute Module 4S"],
  [0x17, "5 Model B"],
  [0x18, "Compute Module 5"],
  [0x19, "500"],
  [0x1a, "Compute Module 5 Lite"],
]);

/** As the board's device tree has it, such as "Raspberry Pi 4 Model B Rev 1.4". */
export function boardOf(revision: number): string | undefined {
  const name = BOARDS.get((revision >> 4) & 0xff);
  return name && `Raspberry Pi ${name} Rev 1.${revision & 0xf}`;
}

/** A board's name with its revision, and without. */
export const namesOf = (board: string): string[] => [board.replace(/ Rev [\d.]+$/, ""), board];
