import { execFileSync } from "node:child_process";
import { mkdirSync, renameSync, rmSync, symlinkSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { openRegularFile } from "../../src/assets/disk-file.js";
import { FileCache, SETTLE_MS } from "../../src/assets/file-cache.js";
import { AssetFolder } from "../../src/assets/folder.js";

/** Files that are old enough to be cached. Resolves to a function that makes their paths. */
async function tree(t, files) {
  const top = await mkdtemp(join(tmpdir(), "bootsmith-assets-"));
  t.teardown(() => rmSync(top, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(top, name)), { recursive: true });
    writeFileSync(join(top, name), String(text));
  }
  await sleep(SETTLE_MS + 10);
  return (name) => join(top, name);
}

async function textOf(opening) {
  const content = await opening;
  const target = Buffer.alloc(content.size + 10);
  const count = await content.read(target, 0);
  await content.close();
  return target.toString("utf8", 0, count);
}

async function bytesOf(opening) {
  const content = await opening;
  await content.close();
  return content.bytes;
}

t.test("only regular files inside the root are served", async (t) => {
  const at = await tree(t, {
    "assets/os/kernel": "kernel",
    "assets/os/.kernel.part": "half",
    "assets/.git/config": "private",
    "assets-private/key": "private",
    secret: "private",
  });
  symlinkSync("os/kernel", at("assets/latest"));
  symlinkSync(at("assets/os"), at("assets/stable"));
  symlinkSync("../secret", at("assets/leak"));
  symlinkSync("..", at("assets/up"));
  symlinkSync("../assets-private", at("assets/sibling"));
  symlinkSync("loop", at("assets/loop"));
  symlinkSync("nowhere", at("assets/dangling"));
  execFileSync("mkfifo", [at("assets/pipe")]);
  const folder = new AssetFolder(at("assets"), new FileCache());

  for (const name of ["os/kernel", "os//kernel", "latest", "stable/kernel"]) {
    t.strictSame([await textOf(folder.open(name)), await folder.has(name)], ["kernel", true], name);
  }
  const outside = ["../secret", "os/../../secret", at("secret"), "leak", "up/secret", "sibling/key"];
  const badNames = ["/os/kernel", "os/../os/kernel", "os/kernel\0", "os/.kernel.part", ".git/config", "x".repeat(5000)];
  const noFiles = ["", "os", "os/kernel/", "os/kernel/x", "absent", "loop", "dangling", "pipe"];
  for (const name of [...outside, ...badNames, ...noFiles]) {
    t.strictSame([await folder.open(name), await folder.has(name)], [undefined, false], JSON.stringify(name));
  }
  t.equal(await openRegularFile(at("assets/pipe")), undefined, "a FIFO that took a file's place doesn't hang");
});

t.test("the root may come later, and be a symlink that moves", async (t) => {
  const at = await tree(t, { ".one/kernel": "one", "two/kernel": "two" });
  const folder = new AssetFolder(at("current"), new FileCache());
  t.equal(await folder.open("kernel"), undefined);
  symlinkSync(".one", at("current"));
  t.equal(await textOf(folder.open("kernel")), "one");
  rmSync(at("current"));
  symlinkSync("two", at("current"));
  t.equal(await textOf(folder.open("kernel")), "two");
});

t.test("first readers and later ones share one copy", async (t) => {
  const at = await tree(t, { loader: "loader", empty: "" });
  symlinkSync("loader", at("link"));
  const cache = new FileCache();
  const copies = await Promise.all([1, 2, 3].map(() => bytesOf(cache.open(at("loader")))));
  copies.push(await bytesOf(cache.open(at("link"))));
  t.equal(new Set(copies).size, 1);
  t.equal(String(copies[0]), "loader");
  t.equal(await textOf(cache.open(at("empty"))), "");
});

t.test("a change is noticed at the next open, even with the same size and mtime", async (t) => {
  const at = await tree(t, { next: "new" });
  const cache = new FileCache();
  const write = (text) => {
    writeFileSync(at("file"), text);
    utimesSync(at("file"), 1000, 1000);
  };
  for (const text of ["one", "two", "six"]) {
    write(text);
    t.equal(await textOf(cache.open(at("file"))), text, "at once");
    await sleep(SETTLE_MS + 10);
    t.equal(String(await bytesOf(cache.open(at("file")))), text, "from memory");
  }
  renameSync(at("next"), at("file"));
  t.equal(await textOf(cache.open(at("file"))), "new");
  rmSync(at("file"));
  t.equal(await cache.open(at("file")), undefined);
});

t.test("memory is bounded, for files that are kept and for files in use", async (t) => {
  const names = ["a", "b", "c", "d", "e"];
  const at = await tree(t, Object.fromEntries(names.map((name) => [name, name.repeat(1000)])));
  const cache = new FileCache(4000);
  const held = [];
  for (const name of names) held.push(await cache.open(at(name)));
  t.strictSame(
    held.map((content) => content.bytes !== undefined),
    [true, true, true, true, false],
  );
  t.equal(await bytesOf(cache.open(at("a"))), held[0].bytes, "evicted, but shared while it is in use");
  t.equal(await textOf(held.pop()), "e".repeat(1000));

  for (const content of held) await content.close();
  t.equal(await bytesOf(cache.open(at("d"))), held[3].bytes, "kept");
  t.not(await bytesOf(cache.open(at("a"))), held[0].bytes, "evicted");
  t.ok(await bytesOf(cache.open(at("e"))), "there is room again");
});

t.test("a large file is read through one handle", async (t) => {
  const at = await tree(t, { replaced: "0123456789", cut: "0123456789", next: "other" });
  const cache = new FileCache(16);
  const [replaced, cut] = [await cache.open(at("replaced")), await cache.open(at("cut"))];
  t.strictSame([replaced.size, replaced.bytes], [10, undefined]);
  t.type(replaced.modified, Date);
  renameSync(at("next"), at("replaced"));
  truncateSync(at("cut"), 4);

  const target = Buffer.alloc(4);
  t.equal(await replaced.read(target, 7), 3);
  t.equal(target.toString("utf8", 0, 3), "789");
  t.equal(await textOf(replaced), "0123456789");
  t.equal(await textOf(cut), "0123");
});
