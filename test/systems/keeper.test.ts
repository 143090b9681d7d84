import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import t from "tap";
import { catalogue } from "../../src/resources/catalogue.js";
import { folderWith, writeFiles } from "../support/folder.js";
import { entry, keeperOf, smallDisk } from "./keeper.js";
import { debianCloud, hashOf, installTree, standIn, talosReleases } from "./upstream.js";

const HOUR = 3_600_000;
const talos = catalogue().get("talos");
const KERNEL = "https://github.com/siderolabs/talos/releases/download/v1.2.0/vmlinuz-amd64";
const release = (version) => talosReleases("amd64", version, `kernel ${version}`, `initrd ${version}`);

async function site(t, files) {
  const root = folderWith(t);
  const upstream = await standIn(t, files);
  return { root, upstream, ...(await keeperOf(t, root, upstream.mirrors)) };
}

t.test(
  "an image is downloaded once, unpacked out of sight, and is there after a restart with no internet",
  async (t) => {
    const debian = catalogue().get("debian-13");
    const disk = smallDisk("debian");
    const { root, upstream, keeper, ready } = await site(t, debianCloud(13, "amd64", "20260101-1", gzipSync(disk)));
    const [current, pinned] = await Promise.all([ready(debian), ready(debian, "x86_64", "20260101-1")]);
    t.same(pinned, current);
    t.match(current, { version: "20260101-1", image: { size: disk.length } });
    t.equal(upstream.requests.filter((url) => url.endsWith(".qcow2")).length, 1);
    t.same(readdirSync(root), [".systems"]);
    t.same(readdirSync(join(root, ".systems/downloads")), []);
    await keeper.stop();

    upstream.down = true;
    const again = await keeperOf(t, root, upstream.mirrors);
    t.same(again.keeper.request(debian, "x86_64", "20260101-1"), { state: "Ready", release: current });
    t.same(await again.ready(debian), current);
    t.ok((await again.diskOf(current.image.id)).equals(disk));
    t.equal(await again.keeper.openImage("../releases/x"), undefined);
    t.match(again.keeper.describe(debian).downloads, [
      { arch: "x86_64", version: "20260101-1", state: "Ready" },
      { state: "Failed", message: /Version 20260101-1 is used meanwhile/ },
    ]);
  },
);

t.test("the current version is looked up each hour, and an old one goes once nothing needs it", async (t) => {
  const { root, upstream, keeper, world, ready } = await site(t, release("v1.2.0"));
  world.entries = [talos];
  const old = await ready(talos);
  Object.assign(upstream.files, release("v1.10.0"));
  t.equal((await ready(talos)).version, "v1.2.0");
  world.now += HOUR;
  const { version, files } = await ready(talos);
  t.equal(version, "v1.10.0");
  t.equal(readFileSync(join(root, files.kernel), "utf8"), "kernel v1.10.0");

  world.now += 2 * HOUR;
  world.inUse.add("v1.2.0");
  await keeper.sweep();
  t.ok(existsSync(join(root, old.files.kernel)), "a version in use stays");
  world.inUse.clear();
  await keeper.sweep();
  t.same(readdirSync(join(root, "systems/talos/x86_64")), ["v1.10.0"]);
  t.equal((await ready({ ...talos, version: "v1.2.0" })).version, "v1.2.0", "an entry can pin it");
});

t.test("a wrong or missing file is named, never kept, and tried again after a wait", async (t) => {
  const { root, upstream, world, ready, failure } = await site(t, release("v1.2.0"));
  delete upstream.files[KERNEL];
  t.equal(
    await failure(talos),
    `talos for x86_64: can't get ${KERNEL}: the server answered 404 Not Found. The next try is after 2 s`,
  );
  upstream.files[KERNEL] = "evil";
  t.match(await failure(talos), /404/, "nothing is tried before the wait is over");
  world.now += 2000;
  t.match(await failure(talos), `${KERNEL}: the 4 bytes that came have sha256 ${hashOf("evil")}, not `);
  t.notOk(existsSync(join(root, "systems")));
  Object.assign(upstream.files, release("v1.2.0"));
  world.now += 120_000;
  const { files } = await ready(talos);

  writeFileSync(join(root, files.kernel), "spoilt");
  await ready(talos);
  t.equal(readFileSync(join(root, files.kernel), "utf8"), "kernel v1.2.0", "a spoilt file is replaced");
  t.match(await failure(talos, "riscv64"), "talos isn't made for riscv64, only for x86_64 and arm64");
  t.match(await failure(talos, "x86_64", "../x"), "isn't a version");
});

t.test("with no internet the message says what to put where, and those files are verified and used", async (t) => {
  const { root, upstream, ready, failure } = await site(t, {});
  upstream.down = true;
  const base = "https://github.com/siderolabs/talos/releases/download/VERSION";
  const names = `${base}/vmlinuz-amd64, ${base}/sha256sum.txt and ${base}/initramfs-amd64.xz`;
  t.match(await failure(talos), `With no internet, put ${names} in ${root}/systems/talos/x86_64/VERSION, for a`);

  const folder = join(root, "systems/talos/x86_64/v1.2.0");
  const files = Object.entries(release("v1.2.0")).map(([url, body]) => [url.split("/").at(-1), body]);
  writeFiles(folder, { ...Object.fromEntries(files), "vmlinuz-amd64": "half" });
  t.match(await failure(talos), `${folder}/vmlinuz-amd64: it has sha256 ${hashOf("half")}, not `);
  writeFiles(folder, { "vmlinuz-amd64": "kernel v1.2.0" });
  t.match(await ready(talos), { version: "v1.2.0", files: { kernel: "systems/talos/x86_64/v1.2.0/vmlinuz-amd64" } });
});

t.test("a tree that changes under one version is downloaded again, and its repository is the mirror's", async (t) => {
  const alma = catalogue().get("alma");
  const { root, upstream, world, ready } = await site(t, installTree("alma", "x86_64", "10", "old", "initrd"));
  const { repository } = await ready(alma);
  t.equal(repository, `${upstream.origin}/repo.almalinux.org/almalinux/10/BaseOS/x86_64/os/`);
  upstream.files = installTree("alma", "x86_64", "10", "newer", "initrd");
  world.now += HOUR;
  t.equal(readFileSync(join(root, (await ready(alma)).files.kernel), "utf8"), "newer");
  t.equal(upstream.requests.filter((url) => url.endsWith("initrd.img")).length, 1);
});

t.test("a user's own file is followed as it changes, and must lie in the assets folder", async (t) => {
  const { root, ready, failure } = await site(t, {});
  const os = entry({ files: { kernel: { url: "mine/k" } }, boot: { kernel: "kernel" } });
  t.match(await failure(os), `mine/k isn't in the assets folder, ${root}`);
  writeFiles(root, { "mine/k": "one" });
  t.same(await ready(os), { version: hashOf("one").slice(0, 12), files: { kernel: "mine/k" } });
  writeFiles(root, { "mine/k": "other" });
  t.equal((await ready(os)).version, hashOf("other").slice(0, 12));
  t.match(await failure(os, "x86_64", "7"), /that version isn't here, and the only one that the entry can get is/);
  rmSync(join(root, "mine/k"));
  t.match(await failure(os), "isn't in the assets folder");
});

t.test("a message keeps a user's URL to itself, and upstream can't name a local file", async (t) => {
  const { upstream, world, failure } = await site(t, { "https://example.test/i": '{"url": "mine/k", "v": "1"}' });
  const boot = { kernel: "k" };
  const indexed = { index: "https://example.test/i", version: "{{ .index.v }}", boot };
  const local = entry({ ...indexed, files: { k: { url: "{{ .index.url }}", sha256: hashOf("") } } });
  t.match(await failure(local), "the entry's files.k.url must be an http or https URL");
  const misspelt = entry({ ...indexed, files: { k: { url: "{{ .index.href }}", sha256: hashOf("") } } });
  t.match(await failure(misspelt), `files.k.url doesn't fit upstream's metadata: there is no key "href"`);

  upstream.down = true;
  const secret = entry({ files: { k: { url: "https://example.test/s3cret/k?s3cret", sha256: hashOf("") } }, boot });
  t.match(await failure(secret), /put k from example.test in \S+\/systems\/mine\/x86_64\. /);
  t.notMatch(world.said.join(), "s3cret");
});
