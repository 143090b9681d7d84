import { execFileSync } from "node:child_process";
import { closeSync, openSync, rmSync, truncateSync } from "node:fs";
import fc from "fast-check";
import t from "tap";
import { lookAt } from "../../src/inventory/look.js";
import { parseInventory } from "../../src/inventory/parse.js";
import { inventoryChanges } from "../../src/match/changes.js";
import { findDisk } from "../../src/match/disk.js";
import { Inventory } from "../../src/resources/inventory.js";
import { folderWith } from "../support/folder.js";
import { reportOf, under, writeTree } from "../support/hardware.js";
import { collect } from "./collect.js";
import { checkImages, findingsIn, machineWith, MIB, type Image, type Patches } from "./images.js";

const END = "\x55\xaa";
const u32 = (value) => Buffer.from(Uint32Array.of(value).buffer);
const shifted = (by, bytes: Patches): Patches =>
  Object.fromEntries(Object.entries(bytes).map(([offset, content]) => [by + Number(offset), content]));

const entry = (name, attributes) => name.padEnd(11) + String.fromCharCode(attributes).padEnd(21, "\0");
const [LABEL, DELETED, FILE] = [entry("CARD", 8), entry("\xe5OLD", 0x20), entry("NOTES", 0x20)];

// Each has sectors and clusters of 512 bytes.
const fat16 = (root = ""): Patches => ({
  0: "\xeb",
  11: "\0\x02\x01\x01\0\x02\0\x02\0\0\xf8\x20",
  510: END,
  33280: root,
});
const fat32 = (root = ""): Patches => ({
  0: "\xeb",
  11: "\0\x02\x01\x20\0\x02\0\0\0\0\xf8",
  36: u32(100),
  44: u32(3),
  510: END,
  [233 * 512]: root,
});
const exfat = (...types: number[]): Patches => ({
  0: "\xeb\x76\x90EXFAT   ",
  88: u32(200),
  96: u32(5),
  108: "\x09",
  510: END,
  [203 * 512]: types.map((type) => String.fromCharCode(type).padEnd(32, "x")).join(""),
});

const mbr = (...partitions: [type: number, sector: number][]): Patches => ({
  446: Buffer.concat(partitions.flatMap(([type, sector]) => [u32(0), u32(type), u32(sector), u32(2048)])),
  510: END,
});

/** By slot: the first field of the type's GUID, and the start in bytes. */
const gpt = (slots: Record<number, [number, number]>, sector = 512): Patches =>
  Object.assign(
    { ...mbr([0xee, 1]), ...shifted(sector, { 0: "EFI PART", 72: u32(2), 80: u32(128), 84: u32(128) }) },
    ...Object.entries(slots).map(([slot, [type, start]]) =>
      shifted(2 * sector + Number(slot) * 128, { 0: u32(type), 32: u32(start / sector) }),
    ),
  );
const [EFI, DATA] = [0xc12a7328, 0xebd0a0a2];

const card = (table: Patches, expected, volume = fat32(LABEL), rest: Image = {}): Image => ({
  bytes: { ...table, ...shifted(MIB, volume) },
  starts: [MIB],
  expected,
  ...rest,
});

const IMAGES: Record<string, Image> = {
  zeros: { expected: "blank" },
  "erased flash": { size: 3 * MIB, bytes: { 0: Buffer.alloc(3 * MIB, 0xff) }, expected: "blank" },
  "data between the ends": { bytes: { [MIB]: "x", [7 * MIB - 1]: "x" }, expected: "blank" },
  "the first MiB's last byte": { bytes: { [MIB - 1]: "x" }, expected: "unknown data" },
  "the last MiB's first byte": { bytes: { [7 * MIB]: "x" }, expected: "unknown data" },
  "the last byte of 4 TiB": { size: 2 ** 42, bytes: { [2 ** 42 - 1]: "x" }, expected: "unknown data" },
  "a pattern of two bytes": { size: MIB, bytes: { 0: Buffer.alloc(MIB, "ab") }, expected: "unknown data" },
  "one sector": { size: 512, expected: "blank" },
  "under 2 MiB": { size: 1.5 * MIB, bytes: { [1.5 * MIB - 1]: "x" }, expected: "unknown data" },
  "a short read": { prepare: (file) => truncateSync(file, 8 * MIB - 1), expected: "unread" },
  "no device": { prepare: (file) => rmSync(file), expected: "unread" },

  "FAT16 with a label and a deleted file": { bytes: fat16(LABEL + DELETED), expected: "blank, empty FAT" },
  "FAT16 full of deleted files": { bytes: fat16(DELETED.repeat(512)), expected: "blank, empty FAT" },
  "FAT16 with a file in its last entry": { bytes: fat16(DELETED.repeat(511) + FILE), expected: "FAT" },
  "FAT32 with a folder": { bytes: fat32(entry("DCIM", 0x10)), expected: "FAT" },
  "FAT32 whose root goes on": { bytes: fat32(DELETED.repeat(16)), expected: "FAT" },
  "FAT32 whose root can't be read": { bytes: { ...fat32(), 44: u32(99999) }, expected: "FAT" },
  "empty exFAT": { bytes: exfat(0x83, 0x81, 0x82, 0x05, 0x40, 0x41), expected: "blank, empty exFAT" },
  "exFAT with a file": { bytes: exfat(0x81, 0x82, 0x85, 0xc0, 0xc1), expected: "exFAT" },
  "exFAT with a zeroed root": { bytes: exfat(), expected: "exFAT" },
  "ZFS over an old FAT": { bytes: { ...fat16(), 16408: "version" }, expected: "ZFS" },

  "a new card": card(mbr([0x0c, 2048]), "blank, empty FAT"),
  "a card with a file": card(mbr([0x0c, 2048]), "MBR: FAT", fat32(FILE)),
  "a second partition": card(mbr([0x0c, 2048], [0x83, 8192]), "MBR: FAT, unknown data"),
  "a table over an old FAT": card({ ...fat16(), ...mbr([7, 2048]) }, "MBR: unknown data", {}, { starts: [] }),
  "an empty table": { bytes: mbr(), expected: "MBR: no partitions" },
  "GPT with 4K sectors": card(gpt({ 0: [DATA, MIB] }, 4096), "blank, empty FAT", fat32(), { sector: 4096 }),
  "GPT with its last slot in use": card(gpt({ 0: [DATA, MIB], 127: [DATA, 4 * MIB] }), "GPT: FAT, unknown data"),
  "GPT with a hybrid MBR": card({ ...gpt({ 0: [DATA, MIB] }), ...mbr([0xee, 1], [0x83, 8192]) }, "GPT: FAT"),
  Windows: {
    bytes: { ...gpt({ 0: [EFI, MIB], 1: [DATA, 2 * MIB] }), ...shifted(MIB, fat32()), [2 * MIB + 3]: "NTFS    " },
    starts: [MIB, 2 * MIB],
    expected: "GPT: EFI system, NTFS",
  },
  md: { bytes: { 4096: u32(0xa92b4efc) }, expected: "RAID member" },
  LVM: { bytes: { 512: "LABELONE" }, expected: "LVM" },
  LUKS: { bytes: { 0: "LUKS\xba\xbe" }, expected: "LUKS" },
  BitLocker: { bytes: { ...fat32(), 3: "-FVE-FS-" }, expected: "BitLocker" },
  Ceph: { bytes: { 0: "bluestore block device\n" }, expected: "Ceph" },
};

t.test("what each disk holds", async (t) => {
  const report = checkImages(t, IMAGES, [["sh"], ["busybox", "sh"]]);
  t.notMatch(report, Buffer.from("NOTES").toString("hex"), "the names of files aren't sent");

  const lines = report.split("\n");
  const truth = parseInventory(report).disks;
  const cut = fc.property(fc.nat(lines.length - 4), (kept) => {
    const { disks = [] } = parseInventory([...lines.slice(0, kept + 1), "end"].join("\n"));
    return disks.every(({ name, blank }) => !blank || truth.find((disk) => disk.name === name).blank);
  });
  t.doesNotThrow(() => fc.assert(cut, { seed: 1, numRuns: 30 }), "no part of a report makes a disk blank");
});

t.test("any bytes in the samples give facts that the admin API takes", async (t) => {
  const images = ["a new card", "empty exFAT", "Windows"].map((title) => IMAGES[title]);
  const report = collect(machineWith(t, images));
  const digits = [...report.matchAll(/(?<=^ (\d+|at|read) [0-9a-f ]*)[0-9a-f]/gm)].map(({ index }) => index);
  const edit = fc.tuple(fc.constantFrom(...digits), fc.constantFrom("0", "1", "9", "f", "", "99999999"));
  const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 40 }), (edits) => {
    const mangled = edits
      .sort(([a], [b]) => b - a)
      .reduce((text, [at, digit]) => text.slice(0, at) + text.slice(at).replace(/^[0-9a-f]/, digit), report);
    const inventory = Inventory.parse(parseInventory(mangled));
    return inventory.disks.every(({ blank, holds }) => blank !== false || holds.length <= 100);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 150 }));
});

t.test("a disk that hangs is left behind, and an empty slot is never opened", async (t) => {
  const hang = (file) => {
    rmSync(file);
    execFileSync("mkfifo", [file]);
    // A reader waits for as long as this end is open.
    const descriptor = openSync(file, "r+");
    t.teardown(() => closeSync(descriptor));
  };
  t.strictSame(findingsIn(collect(machineWith(t, [{ size: 0, prepare: hang }, {}]))), ["blank"]);
  const root = machineWith(t, [{ prepare: hang }]);
  t.strictSame(findingsIn(collect(root, ["sh"], "look_seconds=0.2")), ["unread"]);
});

t.test("disks whose samples don't fit in the report aren't blank", async (t) => {
  const root = machineWith(t, [IMAGES["a new card"], IMAGES["a new card"], {}]);
  const [first, second, third] = findingsIn(collect(root, ["sh"], "look_budget=1500"));
  t.strictSame({ first, third }, { first: "blank, empty FAT", third: "blank" });
  t.notMatch(second, "blank");
});

t.test("storage controllers without a driver, and probing that never ended", async (t) => {
  const driver = (name) => ({ driver: { link: `sys/bus/pci/drivers/${name}` } });
  const root = folderWith(t);
  for (const [id, kind, files] of [
    ["0001", "010400"],
    ["0002", "080501"],
    ["0003", "010400", { ...driver("ahci"), remapped_nvme: "1" }],
    ["0004", "010802", driver("vfio-pci")],
    ["0005", "010601", { ...driver("ahci"), remapped_nvme: "0" }],
    ["0006", "010200"],
    ["0007", "088000"],
  ] as const)
    writeTree(
      root,
      under(`sys/bus/pci/devices/${id}`, { vendor: "0x8086", device: `0x${id}`, class: `0x${kind}`, ...files }),
    );
  writeTree(root, { "run/bootsmith-probing": "" });
  const { driverless, probing } = parseInventory(collect(root));
  t.strictSame(driverless, ["8086:0001", "8086:0002", "8086:0003", "8086:0004"]);
  t.equal(probing, true);
});

t.test("the look over all of a machine's disks", async (t) => {
  const blank = { name: "sda", blank: true };
  const used = { name: "sdb", blank: false, holds: "LVM" };
  for (const [inventory, result, detail] of [
    [{ disks: [] }, "blank"],
    [{ disks: [blank, { ...used, readOnly: true }, { readOnly: true }] }, "blank"],
    [{ disks: [{}, { ...used, removable: true }], driverless: ["1000:005d"] }, "occupied", "sdb holds LVM"],
    [{ disks: Array(256).fill(used) }, "occupied", `${"sdb holds LVM; ".repeat(3)}and 253 more`],
    [{ disks: [blank, { name: "sdb" }] }, "unproven", "sdb can't be read"],
    [{ disks: [blank], driverless: ["1000:005d"] }, "unproven", "storage controller 1000:005d has no driver"],
    [{ disks: [], probing: true }, "unproven", "devices were still being probed, so a disk may be missing"],
    [{}, "unproven", "the inventory has no list of disks"],
  ] as const)
    t.strictSame(lookAt(inventory), detail ? { result, detail } : { result });
});

t.test("what a disk holds can be matched, and is no change of hardware", async (t) => {
  const sda = { name: "sda", size: 8 * MIB };
  const sdb = { ...sda, name: "sdb" };
  const before = parseInventory(reportOf({ disks: [sda, sdb] }));
  const after = parseInventory(reportOf({ disks: [{ ...sda, content: "system" }, sdb] }));
  t.has(findDisk(after.disks, { blank: true }), { name: "sdb" });
  t.has(findDisk(after.disks, { holds: { regex: "ext." } }), { name: "sda" });
  t.strictSame(inventoryChanges(before, after), []);
});
