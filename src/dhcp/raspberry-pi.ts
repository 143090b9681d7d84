import { PI_ROM, type BootFacts } from "../net/client.js";
import { boardOf, isPiMac, pi3MacOf } from "../net/raspberry-pi.js";
import { Option, type Packet } from "./packet.js";

export const PI_3 = "Raspberry Pi 3";

/** A Pi's boot ROM claims to be a PC's BIOS. Option 97 gives it away, and failing that, its MAC's vendor. */
export function identifyPi({ options, mac }: Packet): BootFacts | undefined {
  const id = options.get(Option.uuid)?.subarray(1) ?? Buffer.alloc(0);
  if (id.length === 16) {
    const serial = id.readUInt32LE(12).toString(16).padStart(8, "0");
    const [, forwards, backwards] = /^RPi(\d)|^(\d)iPR/.exec(id.toString("latin1")) ?? [];
    const generation = forwards ?? backwards;
    if (generation)
      return { ...PI_ROM, model: `Raspberry Pi ${generation}`, board: boardOf(id.readUInt32LE(4)), serial };
    if (id.equals(Buffer.alloc(16, 0x44))) return { ...PI_ROM, model: PI_3, board: `${PI_3} Model B` };
    // A 3B+ sends its serial number, from which its MAC is made.
    if (mac === pi3MacOf(serial)) return { ...PI_ROM, model: PI_3, board: `${PI_3} Model B Plus`, serial };
  }
  return isPiMac(mac) ? PI_ROM : undefined;
}

/** Option 43, without which a Pi ignores the offer. The 3B may want the three spaces; later boards pass over them. */
export const PI_BOOT_MENU = Buffer.concat([
  Buffer.from([6, 1, 3]),
  Buffer.from([10, 4, 0, ...Buffer.from("PXE")]),
  Buffer.from([9, 23, 0, 0, 20, ...Buffer.from("Raspberry Pi Boot   ")]),
  Buffer.from([255]),
]);
