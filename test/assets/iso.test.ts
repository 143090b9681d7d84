import { createHash } from "node:crypto";
import { readdirSync, readlinkSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { FileCache, SETTLE_MS } from "../../src/assets/file-cache.js";
import { AssetFolder } from "../../src/assets/folder.js";
import { Pins } from "../../src/assets/pins.js";
import { Marked, writeIso } from "../disk/iso-writer.js";
import { INSTALL_ALL, serve } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";
import { tftpGet } from "../support/tftp-client.js";

const isoWith = (vmlinuz) =>
  writeIso({ os: { vmlinuz, "initrd.img": "initrd" }, ".disk": { info: "info" }, packed: new Marked("ZF") });
const ISO = isoWith("a kernel");
const sha256 = createHash("sha256").update(ISO).digest("hex");

async function textOf(folder, path) {
  const content = await folder.open(path);
  if (!content) return undefined;
  const bytes = Buffer.alloc(content.size);
  await content.read(bytes, 0).finally(() => content.close());
  return String(bytes);
}

t.test("a machine gets its kernel from inside an ISO, and HTTP and TFTP give any file there", async (t) => {
  const assets = { "isos/a.iso": ISO, ".hidden.iso": ISO, "folder.iso/b.ISO": ISO, "folder.iso/.env": "private" };
  const site = await serve(t, { assets });
  const { warnings } = await site.apply(INSTALL_ALL.replaceAll("os/", "isos/a.iso/os/"));
  t.same(warnings, []);
  const { kernel } = await site.netboot("02:00:00:00:00:01");
  t.equal((await site.http(kernel)).text, "a kernel");
  t.equal(await site.tftp("isos/a.iso/os/initrd.img"), "initrd");
  const get = (path, headers = {}) => site.http(`/assets/${path}`, { headers });
  t.match(await get("isos/a.iso/os/vmlinuz", { range: "bytes=2-5" }), { status: 206, text: /^kern$/ });
  t.equal((await get("folder.iso/b.ISO/.disk/info")).text, "info");
  for (const path of ["isos/a.iso/", "isos/a.iso/os", "isos/a.iso/none", ".hidden.iso/os/vmlinuz", "folder.iso/.env"])
    t.equal((await get(path)).status, 404, path);
  t.equal(await tftpGet(site.ports.tftp, "isos/a.iso/os/../os/vmlinuz", "127.0.0.1"), undefined);
  t.equal((await get("isos/a.iso/packed")).status, 503);
  t.match(site.logs.at(-1).msg, "can't read inside isos/a.iso: its packed is compressed with zisofs");
});

for (const [how, maxBytes] of Object.entries({ memory: 2 ** 20, disk: 0 })) {
  t.test(`from ${how}, a file follows its ISO's version and its pin`, async (t) => {
    const root = folderWith(t, { "a.iso": ISO, "page.iso": "<html>" });
    symlinkSync("a.iso", join(root, "alias.iso"));
    const pins = new Pins(root);
    const folder = new AssetFolder(root, new FileCache(maxBytes), pins);
    await sleep(SETTLE_MS + 5);
    const crowd = await Promise.all([1, 2, 3].map(() => textOf(folder, "a.iso/os/vmlinuz")));
    t.same(crowd, ["a kernel", "a kernel", "a kernel"]);
    const content = await folder.open("a.iso/.disk/info");
    t.equal(content.bytes?.toString(), maxBytes ? "info" : undefined);
    await content.close();

    const pin = { path: "a.iso", sha256 };
    pins.add(pin);
    t.equal(await textOf(folder, "a.iso/os/vmlinuz"), "a kernel");
    const inner = { path: "a.iso/.disk/info", sha256: "0".repeat(64) };
    pins.add(inner);
    t.equal(await folder.has(inner.path), false);
    const longer = "another kernel".repeat(500);
    writeFileSync(join(root, "a.iso"), isoWith(longer));
    for (const path of ["a.iso/os/vmlinuz", "alias.iso/os/vmlinuz"]) {
      t.equal(await folder.has(path), false, path);
      t.equal(await folder.open(path), undefined, path);
    }
    pins.delete(pin);
    t.equal(await textOf(folder, "a.iso/os/vmlinuz"), longer);

    t.equal(await folder.has("page.iso/x"), false);
    t.equal(await folder.faultOf("page.iso/x"), "can't read inside page.iso: it isn't an ISO 9660 image");
    await t.rejects(folder.open("page.iso/x"), { message: "isn't an ISO 9660 image" });
    t.equal(await folder.faultOf("a.iso/none"), undefined);
    const held = readdirSync("/proc/self/fd").flatMap((fd) => {
      try {
        return readlinkSync(`/proc/self/fd/${fd}`);
      } catch {
        return [];
      }
    });
    t.same(
      held.filter((file) => file.startsWith(root)),
      [],
      "no ISO is left open",
    );
  });
}
