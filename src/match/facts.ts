import type { Disk, Inventory, Nic } from "../inventory/inventory.js";
import { parseSubnet } from "../net/address.js";
import { ARCHITECTURES, FIRMWARES, parseArch } from "../net/client.js";
import { parseMac, parseOui } from "../net/mac.js";
import { parsePiSerial } from "../net/raspberry-pi.js";
import { parseBoolean } from "../text/boolean.js";
import { formatMemory, formatSize, parseSize, sizeProblem } from "../text/size.js";
import { describeDiskBeside, describeNic } from "./devices.js";

export type Scalar = string | number | boolean;
export type Device = Disk & Nic;
export type Item = Scalar | Device;
export type Found = Scalar | readonly Item[] | undefined;

/** Looks a fact up by the name that a match uses. Values are in their canonical spelling, but for letter case. */
export type Facts = (name: string) => Found;

export interface FactType {
  /** The value in the spelling in which it is compared, or undefined for one that the fact can never have. */
  canonical(text: string): Scalar | undefined;
  /** Why `canonical` refuses this text. */
  problem(text: string): string;
  /** Whether a value that was found meets a bare value. By default they must be identical. */
  readonly equals?: (found: Item, wanted: Scalar) => boolean;
  /** The same for any two values that are equal. By default, the value in lower case. */
  readonly key?: (value: Scalar) => string;
  /** In words. `sizes` are those that the condition names. */
  readonly show?: (value: Item, sizes: readonly number[]) => string;
  /** Reads the operand of `min` and `max`, if they apply. */
  readonly limit?: FactType;
  /** The share by which this value may fall short of `min`. */
  readonly shortfall?: (found: number) => number;
  /** True if a regex applies. */
  readonly text?: boolean;
  /** True if the value is bytes, which a regex may spell in several ways. */
  readonly bytes?: boolean;
  /** True for a list that can be counted, and is known even when it is empty. */
  readonly list?: boolean;
  /** For a list of devices, what `where` can ask of each. */
  readonly fields?: ReadonlyMap<string, Field<Device>>;
}

type Field<Owner> = readonly [type: FactType, read: (owner: Owner) => Found];

const TOLERANCE = 0.05;

/** `8086:100e`, also from the spellings of lspci and sysfs. */
export function parsePciId(text: string): string | undefined {
  return /^\[?(?:0x)?([0-9a-f]{4}):(?:0x)?([0-9a-f]{4})\]?$/.exec(text.trim().toLowerCase())?.slice(1).join(":");
}

const typeOf = (is: string, canonical: FactType["canonical"], rest: Partial<FactType> = { text: true }): FactType => ({
  canonical,
  problem: (text) => `${JSON.stringify(text)} isn't ${is}`,
  ...rest,
});

const ordered = (type: FactType): FactType => ({ ...type, limit: type });

const wholeNumber = (is: string): FactType =>
  ordered(typeOf(is, (text) => (/^\d{1,15}$/.test(text.trim()) ? Number(text) : undefined), {}));

/** `memory: { min: 16 }` was never meant as bytes, and would fit every machine. */
const lacksUnit = (text: string): boolean => /^[\d.]+$/.test(text.trim()) && Number(text) > 0 && Number(text) < 2 ** 20;

const sizeIn = (format: typeof formatSize): FactType =>
  ordered({
    canonical: (text) => (lacksUnit(text) ? undefined : parseSize(text)),
    problem: (text) => (lacksUnit(text) ? `${text} needs a unit, as in ${text}GiB or ${text}MB` : sizeProblem(text)),
    equals: (found, wanted) => Math.abs(Number(found) - Number(wanted)) <= Number(wanted) * TOLERANCE,
    key: () => "",
    show: (value, sizes) => format(Number(value), sizes),
  });

export const COUNT = wholeNumber("a whole number");
const flag = typeOf("true or false", (text) => parseBoolean(text.trim()), {});
const mac = typeOf("a MAC such as 52:54:00:ab:cd:ef", parseMac, { text: true, bytes: true });
const anyCase = typeOf("text", (text) => text.toLowerCase(), {
  text: true,
  equals: (found, wanted) => typeof found === "string" && found.toLowerCase() === wanted,
});
/** A Raspberry Pi's ROM tells only the end of its serial number. */
const serialNumber: FactType = {
  ...anyCase,
  key: (value) => String(value).trim().toLowerCase().slice(-6),
  equals: (found, wanted) =>
    typeof found === "string" &&
    (found.toLowerCase() === wanted ||
      (/^[\da-f]{6}(..)?$/.test(found) && Boolean(parsePiSerial(String(wanted))?.endsWith(found)))),
};
const label = typeOf("text", (text) => text, {
  text: true,
  limit: typeOf("a number", (text) => (text.trim() !== "" && Number.isFinite(Number(text)) ? Number(text) : undefined)),
});

// Linux leaves out what the firmware and the kernel keep. A multiple of 4 GiB is a sum of DIMMs instead, and gets no
// allowance, which would hide one missing DIMM of 24.
const memory: FactType = { ...sizeIn(formatMemory), shortfall: (found) => (found % 2 ** 32 === 0 ? 0 : TOLERANCE) };

const devices = (fields: Record<string, Field<Device>>, show: typeof describeDiskBeside): FactType =>
  typeOf("a condition for a list, such as { count: 2 } or { where: { name: ... } }", () => undefined, {
    list: true,
    fields: new Map(Object.entries(fields)),
    show: (device, sizes) => show(device as Device, sizes),
  });

const pathsOf = ({ name, path, links = [] }: Disk): string[] =>
  [path, ...links, name && `/dev/${name}`].filter((known) => known !== undefined);

export const DISKS = devices(
  {
    name: [anyCase, (disk) => disk.name],
    size: [sizeIn(formatSize), (disk) => disk.size],
    rotational: [flag, (disk) => disk.rotational],
    removable: [flag, (disk) => disk.removable],
    readOnly: [flag, (disk) => disk.readOnly],
    model: [anyCase, (disk) => disk.model],
    serial: [anyCase, (disk) => disk.serial],
    path: [anyCase, pathsOf],
    blank: [flag, (disk) => disk.blank],
    holds: [anyCase, (disk) => disk.holds],
  },
  describeDiskBeside,
);

const NICS = devices(
  {
    name: [anyCase, (nic) => nic.name],
    mac: [mac, (nic) => nic.mac],
    speed: [wholeNumber("a speed in Mbit/s, such as 10000"), (nic) => nic.speed],
    driver: [anyCase, (nic) => nic.driver],
  },
  describeNic,
);

const INVENTORY = new Map<string, Field<Inventory>>([
  ["serial", [serialNumber, ({ serial }) => serial]],
  ["manufacturer", [anyCase, ({ manufacturer }) => manufacturer]],
  ["model", [anyCase, ({ model }) => model]],
  ["cpu.cores", [COUNT, ({ cpu }) => cpu?.cores]],
  ["cpu.threads", [COUNT, ({ cpu }) => cpu?.threads]],
  ["cpu.model", [anyCase, ({ cpu }) => cpu?.model]],
  ["cpu.flags", [{ ...anyCase, list: true }, ({ cpu }) => cpu?.flags]],
  ["memory", [memory, (inventory) => inventory.memory]],
  ["disks", [DISKS, ({ disks }) => disks]],
  ["nics", [NICS, ({ nics }) => nics]],
  ["pci", [typeOf("a PCI id such as 8086:100e", parsePciId, { text: true, list: true }), ({ pci }) => pci]],
  ["virtualization", [flag, ({ virtualization }) => virtualization]],
  ["secureBoot", [flag, ({ secureBoot }) => secureBoot]],
  ["tpm", [flag, ({ tpm }) => tpm]],
  ["bios.version", [anyCase, ({ bios }) => bios?.version]],
]);

const TYPES = new Map<string, FactType>([
  ["mac", mac],
  ["oui", typeOf("an OUI such as b8:27:eb", parseOui, { text: true, bytes: true })],
  ["vendor", anyCase],
  ["arch", typeOf(`one of ${ARCHITECTURES.join(", ")}`, parseArch)],
  ["firmware", typeOf(`one of ${FIRMWARES.join(", ")}`, (text) => FIRMWARES.find((is) => is === text.toLowerCase()))],
  ["subnet", typeOf("a subnet such as 10.0.0.0/24", (text) => parseSubnet(text)?.cidr)],
  ["circuitId", anyCase],
  ["uuid", anyCase],
  ["name", anyCase],
  ["simulated", flag],
  ...[...INVENTORY].map(([name, [type]]) => [name, type] as const),
]);

export const FACT_NAMES = [...TYPES.keys(), "labels.KEY"];

export function factType(name: string): FactType | undefined {
  return /^labels\../.test(name) ? label : TYPES.get(name);
}

export const keyOf = (type: FactType | undefined, value: Scalar): string =>
  type?.key?.(value) ?? String(value).toLowerCase();

export const isInventoryFact = (name: string): boolean => INVENTORY.has(name);

export function inventoryFact(inventory: Inventory | undefined, name: string): Found {
  return inventory && INVENTORY.get(name)?.[1](inventory);
}

/** Facts such as `vendor` have a value for each NIC, and are unknown if they have none. */
export function isKnown(found: Found, type: FactType): found is NonNullable<Found> {
  return typeof found === "object" ? type.list === true || found.length > 0 : found !== undefined;
}
