import { closeSync, copyFileSync, openSync, statSync, writeSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { BLOCK, createOverlay, inspectOverlay, Overlay } from "../../src/roots/overlay.js";
import { folderWith } from "../support/folder.js";
import { randomFrom } from "../support/random.js";

const SIZE = 40 * BLOCK;
const image = Buffer.alloc(25 * BLOCK + 512, "the image;");
const base = { length: image.length, read: async (target, position) => void image.copy(target, 0, position) };
const blank = () => Buffer.concat([image], SIZE);

async function contentOf(path, boot) {
  const [overlay, bytes] = [await Overlay.open(path, base, SIZE, boot), Buffer.alloc(SIZE, 0xee)];
  await overlay.read(bytes, 0);
  await overlay.close();
  return bytes;
}

t.test("it agrees with a plain buffer, through restarts, kills and power cuts", async (t) => {
  const folder = folderWith(t);
  const [path, copy] = [join(folder, "root"), join(folder, "copy")];
  for (let seed = 0; seed < 4; seed++) {
    const { below, pick, weighted } = randomFrom(`overlay ${seed}`);
    await createOverlay(path, { size: SIZE });
    let overlay = await Overlay.open(path, base, SIZE, "boot");
    const model = blank();
    /** What each block has held since the last flush. */
    let states = [Buffer.from(model)];
    const faults = [];
    for (let turn = 0; turn < 60; turn++) {
      const start = pick([below(40) * BLOCK, below(SIZE)]);
      const length = Math.min(SIZE - start, pick([1, 512, BLOCK, 3 * BLOCK, below(9 * BLOCK)]));
      const action = weighted({ write: 8, read: 6, flush: 1, restart: 1, kill: 2, cut: 2 });
      if (action === "write") {
        const bytes = Buffer.alloc(length, pick([0, turn + 1]));
        await overlay.write(bytes, start);
        model.set(bytes, start);
        states.push(Buffer.from(model));
      } else if (action === "read") {
        const bytes = Buffer.alloc(length, 0xee);
        await overlay.read(bytes, start);
        if (!bytes.equals(model.subarray(start, start + length))) faults.push(`${turn}: read`);
      } else if (action === "flush" || action === "restart") {
        await (action === "flush" ? overlay.flush() : overlay.close());
        if (action === "restart") overlay = await Overlay.open(path, base, SIZE, "boot");
        states = [Buffer.from(model)];
      } else {
        copyFileSync(path, copy);
        if (action === "cut") {
          // Whatever the live bits have become on the disk, they mustn't count.
          const fd = openSync(copy, "r+");
          writeSync(fd, Buffer.alloc(BLOCK, 0xff), 0, BLOCK, 3 * BLOCK);
          closeSync(fd);
        }
        const found = await contentOf(copy, action === "kill" ? "boot" : "the next boot");
        const allowed = action === "kill" ? [model] : states;
        for (let at = 0; at < SIZE; at += BLOCK)
          if (!allowed.some((state) => state.compare(found, at, at + BLOCK, at, at + BLOCK) === 0))
            faults.push(`${turn}: ${action}`);
      }
    }
    await overlay.close();
    t.strictSame(faults, [], `seed ${seed}`);
    t.ok((await contentOf(path, "another boot")).equals(model));
  }
});

t.test("the file says whose it is, tells of lost writes, and takes no room for zeros past the image", async (t) => {
  const path = join(folderWith(t), "root");
  const about = { machine: "pi-01", size: 2 ** 33 };
  await createOverlay(path, about);
  const [overlay, before] = [await Overlay.open(path, base, about.size, "boot"), statSync(path).blocks];
  await overlay.write(Buffer.alloc(2 ** 19), 2 ** 32);
  t.equal(statSync(path).blocks, before);
  await overlay.write(Buffer.from("x"), 2 ** 33 - 1);
  t.strictSame(await inspectOverlay(path, "boot"), { about, lostWrites: false });
  t.has(await inspectOverlay(path, "the next boot"), { lostWrites: true });
  await overlay.close();
  t.has(await inspectOverlay(path, "the next boot"), { lostWrites: false });
});
