import type { Disk, Inventory, Nic } from "../inventory/inventory.js";
import { formatMemory, formatSize } from "../text/size.js";
import { abridge, describeNic } from "./devices.js";
import { describeDisk } from "./disk.js";
import { FACT_NAMES, inventoryFact, type Device, type Found } from "./facts.js";

/** A fact that either inventory lacks says nothing of the hardware. */
function change(what: string, before: Found, after: Found, format?: typeof formatSize): string[] {
  if (before === undefined || after === undefined || before === after) return [];
  if (typeof before === "object" || typeof after === "object") return [];
  if (!format) return [`${what} ${String(before)} → ${String(after)}`];
  const between = [(Number(before) + Number(after)) / 2];
  return [`${what} ${format(Number(before), between)} → ${format(Number(after), between)}`];
}

interface Comparison<T> {
  readonly pairs: [before: T, after: T][];
  readonly gone: T[];
  readonly added: T[];
}

/** Pairs items by each test in turn, so the surest test goes first. */
function compare<T>(before: readonly T[], after: readonly T[], tests: ((a: T, b: T) => boolean)[]): Comparison<T> {
  const pairs: [T, T][] = [];
  const added = [...after];
  let gone = [...before];
  for (const same of tests) {
    gone = gone.filter((old) => {
      const index = added.findIndex((item) => same(old, item));
      if (index >= 0) pairs.push([old, added.splice(index, 1)[0] as T]);
      return index < 0;
    });
  }
  return { pairs, gone, added };
}

type Key = keyof Device;
const sharing = (key: Key) => (a: Device, b: Device) => a[key] !== undefined && a[key] === b[key];
const equalIn = (keys: Key[]) => (a: Device, b: Device) => keys.every((key) => a[key] === b[key]);
const agree = (a: Device, b: Device, keys: Key[]): boolean =>
  keys.every((key) => a[key] === undefined || b[key] === undefined || a[key] === b[key]);

const goneAndNew = <T>(noun: string, { gone, added }: Comparison<T>, describe: (item: T) => string): string[] => [
  ...gone.map((item) => `${noun} ${describe(item)} is gone`),
  ...added.map((item) => `${noun} ${describe(item)} is new`),
];

function diskChanges(before: readonly Disk[], after: readonly Disk[]): string[] {
  const disks = compare(before, after, [
    // The namespaces of an NVMe drive share its serial, and disks without one can be told apart only by these.
    equalIn(["serial", "model", "size", "rotational"]),
    sharing("serial"),
    (a, b) => agree(a, b, ["serial", "model", "size"]),
    (a, b) => sharing("path")(a, b) && agree(a, b, ["serial", "model"]),
  ]);
  return [
    ...goneAndNew("disk", disks, describeDisk),
    ...disks.pairs.flatMap(([a, b]) => {
      const disk = `disk ${b.name ?? b.path ?? describeDisk(b)}`;
      return [
        ...change(`${disk} size`, a.size, b.size, formatSize),
        ...change(`${disk} rotational`, a.rotational, b.rotational),
      ];
    }),
  ];
}

function nicChanges(before: readonly Nic[], after: readonly Nic[]): string[] {
  const nics = compare(before, after, [
    sharing("mac"),
    equalIn(["mac", "driver", "speed"]),
    equalIn(["mac", "driver"]),
    (a, b) => agree(a, b, ["mac", "driver"]),
  ]);
  return [
    ...goneAndNew("NIC", nics, describeNic),
    ...nics.pairs.flatMap(([a, b]) => {
      const nic = `NIC ${b.mac ?? describeNic({ name: b.name })}`;
      return [
        ...change(`${nic} speed`, a.speed && `${a.speed} Mbit/s`, b.speed && `${b.speed} Mbit/s`),
        ...change(`${nic} driver`, a.driver, b.driver),
      ];
    }),
  ];
}

function wordChanges(noun: string, before?: readonly string[], after?: readonly string[]): string[] {
  if (!before || !after) return [];
  const { gone, added } = compare(before, after, [Object.is]);
  const say = (words: string[], state: string): string[] =>
    words.length > 1 ? [`${noun}s ${abridge(words)} are ${state}`] : words.map((word) => `${noun} ${word} is ${state}`);
  return [...say(gone, "gone"), ...say(added, "new")];
}

/** What differs in the hardware, in words. Kernel names and the order of lists vary from boot to boot, and don't count. */
export function inventoryChanges(before: Inventory, after: Inventory): string[] {
  return [
    ...change("arch", before.arch, after.arch),
    ...change("uuid", before.uuid, after.uuid),
    ...FACT_NAMES.flatMap((fact) =>
      change(
        fact,
        inventoryFact(before, fact),
        inventoryFact(after, fact),
        fact === "memory" ? formatMemory : undefined,
      ),
    ),
    ...(before.disks && after.disks ? diskChanges(before.disks, after.disks) : []),
    ...(before.nics && after.nics ? nicChanges(before.nics, after.nics) : []),
    ...wordChanges("PCI device", before.pci, after.pci),
    ...wordChanges("CPU flag", before.cpu?.flags, after.cpu?.flags),
  ];
}
