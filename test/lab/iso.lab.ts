import { randomBytes } from "node:crypto";
import { closeSync, openSync, readFileSync, symlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { FileCache } from "../../src/assets/file-cache.js";
import { AssetFolder } from "../../src/assets/folder.js";
import { writeFiles } from "../support/folder.js";
import { run } from "./support/command.js";
import { createGuest } from "./support/guest.js";
import { ignitionOs, writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { ignitionSite, netbootLan } from "./support/site.js";

const PLAIN = {
  "boot/vmlinuz": randomBytes(300_000),
  "boot/empty.txt": "",
  ...Object.fromEntries(Array.from({ length: 300 }, (_, n) => [`pool/p${n}.deb`, randomBytes(n * 17)])),
};
const JOLIET = { ...PLAIN, ".disk/info": "info", "Mixed Case/naïve 語.tar.gz": "mixed" };
const LONG = `${"long".repeat(60)}.txt`;
const ROCK_RIDGE = { ...JOLIET, [`boot/${LONG}`]: "long", "1/2/3/4/5/6/7/8/9/10/11/deep": "deep", a: "a", A: "A" };
const LINKS = { debian: ".", "pool/up": `../boot/./${LONG}`, "1/2/3/4/5/6/7/8/9/out": "../../../../../../../../../a" };

/** Makes an ISO of a folder with xorriso's own commands, and gives a reader of the files in it. */
async function isoOf(lab: Lab, source: string, settings: string, afterwards = "") {
  const root = lab.folder("assets");
  const words = (text: string) => text.split(" ").filter(Boolean);
  await run([
    "xorriso",
    "-charset",
    "UTF-8",
    "-outdev",
    join(root, "x.iso"),
    ...words(settings),
    "-map",
    source,
    "/",
    ...words(afterwards),
  ]);
  if (settings.includes("rr_reloc_dir") && !readFileSync(join(root, "x.iso")).includes("CL\x0c\x01"))
    throw new Error("xorriso relocated no directory");
  const folder = new AssetFolder(root, new FileCache());
  return async (path: string, position = 0) => {
    const content = await folder.open(`x.iso/${path}`);
    if (!content) return undefined;
    const bytes = Buffer.alloc(Math.min(content.size, 2 ** 20));
    return bytes.subarray(0, await content.read(bytes, position).finally(() => content.close()));
  };
}

for (const [name, files, settings] of [
  ["plain names", PLAIN, "-rockridge off"],
  ["Joliet", JOLIET, "-rockridge off -joliet on"],
  ["Rock Ridge", ROCK_RIDGE, "-joliet on"],
  ["relocated directories", ROCK_RIDGE, "-compliance deep_paths_off:long_paths_off -rr_reloc_dir RR_MOVED"],
] as const) {
  t.test(`xorriso's image with ${name} gives back every file`, async (t) => {
    const lab = new Lab(t);
    const source = lab.folder("source");
    writeFiles(source, files);
    const paths = Object.keys(files);
    if (files === ROCK_RIDGE) {
      for (const [path, target] of Object.entries(LINKS)) symlinkSync(target, join(source, path));
      symlinkSync("/a", join(source, "absolute"));
      paths.push("debian/debian/boot/vmlinuz", ...Object.keys(LINKS).slice(1));
    }
    const read = await isoOf(lab, source, settings);
    const wrong = [];
    for (const path of paths) if (!(await read(path))?.equals(readFileSync(join(source, path)))) wrong.push(path);
    t.same(wrong, []);
    for (const path of ["absolute", "boot"]) t.equal(await read(path), undefined, path);
  });
}

t.test("a file that xorriso compressed is refused by name, and its neighbour is read", async (t) => {
  const lab = new Lab(t);
  const source = lab.folder("source");
  writeFiles(source, { packed: "x".repeat(100_000), plain: "plain" });
  const read = await isoOf(lab, source, "", "-set_filter --zisofs /packed --");
  await t.rejects(read("packed"), { message: "can't read inside x.iso: its packed is compressed with zisofs" });
  t.equal(String(await read("plain")), "plain");
});

t.test("a file of over 4 GiB is read across xorriso's extents", async (t) => {
  const lab = new Lab(t);
  const source = lab.folder("source");
  const [end, position] = [randomBytes(2 ** 20), 2 ** 32 - 2 ** 19];
  const fd = openSync(join(source, "big"), "w");
  writeSync(fd, end, 0, end.length, position);
  closeSync(fd);
  // Through a pipe, so that the image is sparse too.
  const root = lab.folder("assets");
  const script = 'xorriso -as mkisofs -quiet -R -iso-level 3 "$0" | cp --sparse=always /dev/stdin "$1"';
  await run(["bash", "-o", "pipefail", "-c", script, source, join(root, "x.iso")]);
  const content = await new AssetFolder(root, new FileCache()).open("x.iso/big");
  t.teardown(() => content.close());
  t.equal(content.size, position + end.length);
  const bytes = Buffer.alloc(end.length);
  await content.read(bytes, position);
  t.ok(bytes.equals(end));
});

t.test("a guest boots a kernel and an initrd from inside an ISO", async (t) => {
  const lab = new Lab(t);
  const assets = lab.folder("assets");
  const system = await ignitionOs();
  const grafts = ["vmlinuz", "initrd.img"].map((name) => `casper/${name}=${join(system, name)}`);
  await run(["xorriso", "-as", "mkisofs", "-R", "-J", "-graft-points", "-o", join(assets, "live.iso"), ...grafts]);
  const site = ignitionSite.replace(/vmlinuz|initrd\.img/g, "live.iso/casper/$&");
  const { lan, daemon } = await netbootLan(lab, { assets }, site);
  const guest = await createGuest(lan, { firmware: "bios", mac: "52:54:00:ab:15:01" });
  const written = await writtenByIgnition(await guest.powerOn());
  t.equal(written["/etc/hostname"].content, "52-54-00-ab-15-01");
  t.match(await daemon.list("runs"), [{ status: { state: "Succeeded" } }]);
});
