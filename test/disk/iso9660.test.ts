import t from "tap";
import { contentOf } from "../../src/assets/content.js";
import { findFile, IsoError, readDirectory, readFile, readTree } from "../../src/disk/iso9660.js";
import { randomFrom } from "../support/random.js";
import { descriptor, Elsewhere, Marked, Symlink, writeIso, type Folder } from "./iso-writer.js";

const SEEDS = process.env.LONG ? 1500 : 12;
const STYLES = ["rockRidge", "joliet", "plain"] as const;
const LETTERS = { rockRidge: [..."aZ0 .;é語😀"], joliet: [..."aZ0 -é語"], plain: [..."az0_"] };

async function read(iso: Buffer, path: string, position = 0, length = 2 ** 14) {
  const image = contentOf(iso);
  const file = await findFile(image, await readTree(image), path);
  const target = Buffer.alloc(length);
  return file && target.subarray(0, await readFile(image, file, target, position));
}

/** A tree, and what each of its paths should give. */
function randomIso(seed: number) {
  const { below, pick } = randomFrom(seed);
  const names = STYLES[seed % 3];
  const files = new Map<string, Buffer>();
  let count = 0;
  const newName = () =>
    `${count++}${pick(LETTERS[names]).repeat(below(names === "rockRidge" ? 60 : 25))}${pick(["x", "x.bin"])}`;
  function grow(above: string[]) {
    const folder: Folder = {};
    for (let left = 1 + below(above.length === 0 ? 25 : 4); left > 0; left--) {
      const name = newName();
      const path = [...above, name].join("/");
      if (above.length < 3 && below(5) === 0) folder[name] = grow([...above, name]);
      else if (names === "rockRidge" && files.size > 0 && below(4) === 0) {
        const target = pick([...files.keys()].slice(0, 5));
        folder[name] = new Symlink(`./${"../".repeat(above.length)}${target}`);
        files.set(path, files.get(target));
      } else files.set(path, (folder[name] = Buffer.alloc(pick([0, 1, 2048, below(12_000)]), `${path}!`)));
    }
    return folder;
  }
  return { names, files, iso: writeIso(grow([]), names, { seed }) };
}

t.test("every file of a random tree is read back, whole and from any position", async (t) => {
  const wrong = [];
  let checked = 0;
  for (let seed = 0; seed < SEEDS; seed++) {
    const { below } = randomFrom(`reads ${seed}`);
    const { names, files, iso } = randomIso(seed);
    for (const [path, content] of files) {
      const [position, length] = [below(content.length + 2), below(5000)];
      const part = await read(iso, names === "rockRidge" ? path : path.toUpperCase(), position, length);
      if (!(await read(iso, path))?.equals(content)) wrong.push(`seed ${seed}: ${path}`);
      if (!part?.equals(content.subarray(position, position + length))) wrong.push(`seed ${seed}: a part of ${path}`);
      checked++;
    }
    const tree = await readTree(contentOf(iso));
    const { entries } = await readDirectory(contentOf(iso), tree, tree.root);
    if (entries.has("MOVED")) wrong.push(`seed ${seed}: a relocated directory shows where it was moved to`);
  }
  t.same(wrong, []);
  t.ok(checked > SEEDS * 5);
});

t.test("a damaged image gives a file, nothing or an IsoError, after a bounded amount of reading", async (t) => {
  let [refusals, mostReads] = [0, 0];
  for (let seed = 0; seed < SEEDS / 2; seed++) {
    const { below, pick } = randomFrom(`damage ${seed}`);
    const { files, iso } = randomIso(seed);
    const image = contentOf(iso);
    for (let round = 0; round < 15; round++) {
      const path = pick([...files.keys()]);
      const looks = [];
      const watched = {
        size: iso.length,
        read: (target, at) => (looks.push([at, target.length]), image.read(target, at)),
      };
      await findFile(watched, await readTree(watched), path);
      const [start, length] = pick(looks.splice(0));
      const places = Array.from({ length: 12 }, () => start + below(Math.min(length, 256)));
      const before = places.map((at) => iso[at]);
      for (const at of places) iso[at] = pick([0, 255, below(256)]);
      try {
        await findFile(watched, await readTree(watched), path);
      } catch (error) {
        if (!(error instanceof IsoError)) throw error;
        refusals++;
      }
      for (const [index, at] of places.entries()) iso[at] = before[index];
      mostReads = Math.max(mostReads, looks.length);
    }
  }
  t.ok(refusals > SEEDS, `${refusals} were refused`);
  t.ok(mostReads < 1000, `at most ${mostReads} reads`);

  const looping = writeIso({ ["n".repeat(200)]: "" });
  const field = looping.lastIndexOf("CE\x1c\x01", undefined, "latin1");
  for (const [at, value] of [
    [4, field >> 11],
    [12, field % 2048],
    [20, 28],
  ])
    looping.writeUInt32LE(value, field + at);
  await t.rejects(read(looping, "any"), { message: "Rock Ridge fields never end" });
});

t.test("symlinks lead only to files inside the image", async (t) => {
  const links = { self: ".", loop: "loop", absolute: "/a/file", above: "../a/file", deep: "a/b", back: "deep/../file" };
  const iso = writeIso({
    a: { file: "text", b: {} },
    ...Object.fromEntries(Object.entries(links).map(([name, target]) => [name, new Symlink(target)])),
  });
  for (const path of ["self/self/a/file", "back", "./a//file"]) t.equal(String(await read(iso, path)), "text", path);
  for (const path of ["loop", "absolute", "above", "deep", "a", "", "a/file/", "a/file/x", "A/FILE"])
    t.equal(await read(iso, path), undefined, path);
});

t.test("a file of over 4 GiB is read across its extents", async (t) => {
  const [first, second] = [0xfffff800, 2 ** 31];
  const iso = contentOf(
    writeIso({
      big: new Elsewhere([
        [2 ** 21, first],
        [1000, second],
      ]),
    }),
  );
  // Past the directories, each six bytes hold their own position.
  const image = {
    size: 2 ** 33,
    async read(target, position) {
      if (position < iso.size) return iso.read(target, position);
      for (let at = 0; at < target.length; at += 6) target.writeUIntBE(position + at, at, 6);
      return target.length;
    },
  };
  const file = await findFile(image, await readTree(image), "big");
  t.equal(file.size, first + second);
  const bytes = Buffer.alloc(12);
  t.equal(await readFile(image, file, bytes, first - 6), 12);
  t.same([bytes.readUIntBE(0, 6), bytes.readUIntBE(6, 6)], [2 ** 32 + first - 6, 1000 * 2048]);
  t.equal(await readFile(image, file, bytes, file.size - 6), 6);
});

t.test("what can't be read is named", async (t) => {
  const udf = Buffer.concat([Buffer.alloc(32_768), ...["BEA01", "NSR03", "TEA01"].map((name) => descriptor(0, name))]);
  const cases: [Buffer, string][] = [
    [writeIso({ file: new Marked("ZF") }), "its file is compressed with zisofs"],
    [udf, "keeps its files in UDF"],
    [writeIso({ "readme.txt": "needs UDF" }, "plain", { udf: true }), "keeps its files in UDF"],
    [Buffer.from("<html>Not found</html>"), "isn't an ISO 9660 image"],
    [writeIso({ file: new Elsewhere([[500, 10]]) }), "cut short or damaged: file ends at byte 1024010"],
  ];
  for (const [iso, message] of cases) await t.rejects(read(iso, "file"), { message });
  t.equal(String(await read(writeIso({ file: "both" }, "plain", { udf: true }), "file")), "both");
});
