import { crc32 } from "node:zlib";
import t from "tap";
import { layOut, readLayout, writesOf } from "../../src/disk/layout.js";
import { readPartitionTable } from "../../src/disk/partition-table.js";
import { diskImage, MIB } from "../support/disk-image.js";
import { randomFrom } from "../support/random.js";

const ZEROS = Buffer.alloc(MIB);
const extentsOf = (image) =>
  Array.from({ length: image.length / MIB }, (_, n) => ({ offset: n * MIB, length: MIB })).filter(
    ({ offset }) => !image.subarray(offset, offset + MIB).equals(ZEROS),
  );

/** Follows the plan as the agent does, on a disk that is full of something else. */
async function written(image, diskSize, options) {
  const layout = layOut(readPartitionTable(image.subarray(0, MIB)), { imageSize: image.length, diskSize, ...options });
  const disk = Buffer.alloc(diskSize, 0xa5);
  const read = async (target, position) => image.copy(target, 0, position);
  const writes = writesOf(layout, extentsOf(image));
  for (const { start, end, zero } of [...writes, { start: 0, end: MIB, zero: false }])
    if (zero) disk.fill(0, start, end);
    else await readLayout(layout, read, disk.subarray(start, end), start);
  return { disk, writes };
}

t.test("whatever the layout, every partition arrives whole, and the root can grow as far as the seed", async (t) => {
  for (let round = 0; round < 12; round++) {
    const { below, pick } = randomFrom(`layout ${round}`);
    const [table, sector] = pick([
      ["gpt", 512],
      ["gpt", 4096],
      ["mbr", 512],
    ]);
    const rootAt = below(3);
    let start = 1;
    const parts = Array.from({ length: rootAt + 1 + below(3 - rootAt) }, (_, slot) => {
      const size = slot === rootAt ? 10 + below(4) : 1 + below(2);
      const part = { start, size, filled: pick([0, 700, size * MIB]) };
      start += size + below(2);
      return part;
    });
    const image = diskImage(parts, { table, sector });
    const seed = { name: "CIDATA", bytes: Buffer.alloc(MIB, "seed") };
    const diskSize = image.length + (1 + below(6)) * MIB + below(9) * sector;
    const { disk, writes } = await written(image, diskSize, { seed, makesRoom: true });

    const found = readPartitionTable(disk.subarray(0, MIB)).partitions;
    const contents = [...parts.map(({ start, size }) => image.subarray(start * MIB, (start + size) * MIB)), seed.bytes];
    const whole = found.map(({ start, end }, slot) => disk.subarray(start, end).equals(contents[slot]));
    t.strictSame(
      whole,
      contents.map(() => true),
      `round ${round}: ${table}`,
    );
    const afterRoot = found[rootAt + 1].start;
    const behind = found.slice(rootAt + 1).reduce((sum, { start, end }) => sum + end - start + MIB, 0);
    t.ok(diskSize - afterRoot <= behind + MIB, "nothing but other partitions lies behind the root's room");
    t.ok(
      writes.every(({ start }) => start >= MIB),
      "the first MiB is left for last",
    );
    if (table !== "gpt") continue;
    const spare = Buffer.from(disk.subarray(diskSize - sector, diskSize - sector + 92));
    const entries = disk.subarray(Number(spare.readBigUInt64LE(72)) * sector).subarray(0, 128 * 128);
    t.equal(spare.readUInt32LE(16), crc32(Buffer.from(spare).fill(0, 16, 20)), "the spare header is at the disk's end");
    t.ok(entries.equals(disk.subarray(2 * sector, 2 * sector + 128 * 128)), "with the same entries");
  }
});

t.test("long runs of zeros aren't sent, and a partition that other sectors point into stays", async (t) => {
  const image = diskImage([
    { start: 1, size: 20, filled: 1 },
    { start: 21, size: 1, type: "bios" },
  ]);
  const { disk, writes } = await written(image, 30 * MIB, { makesRoom: true });
  t.has(writes, [
    { start: MIB, end: 2 * MIB, zero: false },
    { end: 21 * MIB, zero: true },
    { end: 22 * MIB, zero: false },
  ]);
  t.equal(readPartitionTable(disk).partitions[1].start, 21 * MIB);
});

t.test("an image that can't make a disk says why", async (t) => {
  const seed = { name: "CIDATA", bytes: ZEROS };
  const lay = (image, diskSize = 64 * MIB) => written(image, diskSize, { seed, makesRoom: true });
  await t.rejects(lay(Buffer.alloc(2 * MIB, 1)), /no partition table/);
  await t.rejects(lay(diskImage().fill(7, 1100, 1101)), /GPT is damaged/);
  await t.rejects(lay(diskImage().subarray(0, 8 * MIB)), /cut off/);
  await t.rejects(lay(diskImage(), 15 * MIB), /it needs 16 MiB, and the disk has 15 MiB/);
  const four = [1, 2, 3, 4].map((start) => ({ start, size: 1 }));
  await t.rejects(lay(diskImage(four, { table: "mbr" })), /table is full/);
});

t.test("a damaged table is refused or laid out, and never throws anything else", async (t) => {
  const heads = ["gpt", "mbr"].map((table) => diskImage(undefined, { table }).subarray(0, 20_000));
  const { below, pick } = randomFrom("damage");
  const errors = new Set();
  for (let round = 0; round < 1000; round++) {
    const head = Buffer.from(pick(heads));
    for (let flips = 1 + below(3); flips > 0; flips--) head[440 + below(170)] = below(256);
    try {
      writesOf(layOut(readPartitionTable(head), { imageSize: 15 * MIB, diskSize: 2 ** 42, makesRoom: true }), []);
    } catch (error) {
      errors.add(error.constructor.name);
    }
  }
  t.strictSame([...errors], ["UnusableImage"]);
});
