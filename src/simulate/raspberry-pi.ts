// What a Raspberry Pi's ROM sends and asks for, as its makers document it.
import { Option, type Options } from "../dhcp/packet.js";
import { identity } from "./dhcp-client.js";

/** Each with its maker's range of MACs, its revision code, and the files that it asks for before its kernel. */
export const PIS = {
  rpi3: { oui: "b8:27:eb", name: "3 Model B Plus Rev 1.3", revision: 0xa020d3, files: ["start.elf", "fixup.dat"] },
  rpi4: { oui: "dc:a6:32", name: "4 Model B Rev 1.4", revision: 0xc03114, files: ["start4.elf", "fixup4.dat"] },
  rpi5: { oui: "2c:cf:67", name: "5 Model B Rev 1.0", revision: 0xd04170, files: [] },
};

export type PiModel = keyof typeof PIS;

export const isPiModel = (platform: string): platform is PiModel => platform in PIS;

/** The last eight digits of its MAC, as good as any. */
export const serialOf = (mac: string): string => mac.replaceAll(":", "").slice(-8);

export function piIdentity(model: PiModel, mac: string): Options {
  const id = Buffer.alloc(17);
  const serial = Buffer.from(serialOf(mac), "hex");
  id.write(`RPi${model.slice(-1)}`, 1);
  id.writeUInt32LE(PIS[model].revision, 5);
  serial.copy(id, 9);
  return identity(0, false).set(Option.uuid, id.fill(serial.reverse(), model === "rpi3" ? 1 : 13));
}

/** The kernel and initramfs of a config.txt. Its sections are taken to be for every board. */
export function imagesIn(config: string): string[] {
  const last = (pattern: RegExp): string | undefined => [...config.matchAll(pattern)].at(-1)?.[1];
  return [last(/^kernel=(\S+)/gm) ?? "kernel8.img", ...(last(/^initramfs (\S+)/gm)?.split(",") ?? [])];
}
