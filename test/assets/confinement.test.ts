import { createHash } from "node:crypto";
import { once } from "node:events";
import { cpSync, readdirSync, readFileSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { get } from "node:http";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import t from "tap";
import { download } from "../../src/assets/download.js";
import { PartialFile } from "../../src/assets/partial-file.js";
import { serve } from "../support/daemon.js";
import { pxe } from "../support/dhcp-client.js";
import { folderWith, writeFiles } from "../support/folder.js";
import { tftpGet } from "../support/tftp-client.js";

/** What HTTP and TFTP give for a name, which is sent as it is. */
async function served({ ports }, name) {
  const [response] = await once(get({ host: "127.0.0.1", port: ports.http, path: `/assets/${name}` }), "response");
  const body = await text(response);
  return [response.statusCode < 400 ? body : undefined, await tftpGet(ports.tftp, name, "127.0.0.1")];
}
const NOTHING = [undefined, undefined];

/** Puts a file beside the assets folder, and links to it in `folder`. Returns names that might lead there. */
function waysOut({ config }, folder) {
  const top = dirname(config.assets);
  writeFiles(top, { private: "private", "assets-private/key": "private" });
  const links = { file: join(top, "private"), top, sibling: `${config.assets}-private`, chain: "file", up: "../.." };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(config.assets, folder, name));
  const ups = [
    "../",
    "..\\",
    "%2e%2e/",
    "..%2f",
    "..%5c",
    "%252e%252e%252f",
    "%c0%ae%c0%ae/",
    "....//",
    "..;/",
    "/../",
  ];
  return [
    ...ups.flatMap((up) => [`${up}private`, `${up}${up}private`]),
    ...["file", "chain", "top/private", "top\\private", "sibling/key", "up/private", "up/data/admin.token"],
    ...[join(top, "private"), encodeURIComponent(join(top, "private")), "file%00"],
  ];
}

t.test("no name or link leaves the assets, by HTTP or TFTP", async (t) => {
  const site = await serve(t);
  t.same(await served(site, "os/vmlinuz"), ["os/vmlinuz", "os/vmlinuz"]);
  for (const name of waysOut(site, "os"))
    t.strictSame([await served(site, name), await served(site, `os/${name}`)], [NOTHING, NOTHING], name);
});

t.test("a repository's ./ and .treeinfo are served, and no other dotfile", async (t) => {
  const hidden = ["el9/.env", "el9/.treeinfo.bak", ".git/.treeinfo", "old/.treeinfo/key"];
  const names = ["repo/Packages", "el9/.treeinfo", ...hidden];
  const site = await serve(t, { assets: Object.fromEntries(names.map((name) => [name, name])) });
  for (const [asked, file] of Object.entries({
    "repo/./Packages": "repo/Packages",
    "./repo/././Packages": "repo/Packages",
    "el9/.treeinfo": "el9/.treeinfo",
  }))
    t.strictSame(await served(site, asked), [file, file], asked);
  for (const name of [...hidden, "el9/./.env", "repo/../.git/.treeinfo", "../assets/repo/Packages"])
    t.strictSame(await served(site, name), NOTHING, name);
});

t.test("nor does one that a Raspberry Pi asks for", async (t) => {
  const resources = [
    { kind: "BootProfile", name: "pi", rpi: { firmware: "pi" } },
    { kind: "Workflow", name: "pi", overwrite: true, steps: [{ do: "boot", bootProfile: "pi" }] },
    { kind: "Rule", name: "pi", workflow: "pi" },
  ];
  const site = await serve(t, { site: JSON.stringify(resources), assets: { "pi/start4.elf": "start" } });
  const uuid = [0, ...Buffer.from("RPi4"), 0x11, 0x31, 0xc0, 0, 0x32, 0, 0, 4, 0x3d, 0x2c, 0x1b, 0x0a];
  const { yiaddr } = await site.dhcp.lease("dc:a6:32:00:00:04", { ...pxe(0), 97: uuid });
  const names = waysOut(site, "pi");
  for (const prefix of ["0a1b2c3d/", "dc-a6-32-00-00-04/", "any/folders/", ""]) {
    const ask = (name) => tftpGet(site.ports.tftp, prefix + name, yiaddr);
    t.equal(await ask("start4.elf"), "start");
    t.strictSame((await Promise.all(names.map(ask))).filter(Boolean), [], prefix);
  }
});

t.test("the data folder is never served, wherever it gets to", async (t) => {
  const site = await serve(t);
  const { data, assets } = site.config;
  writeFiles(data, { "deeper/file": "private" });
  const names = [...readdirSync(data), "deeper/file"];
  async function withheld(prefix, why) {
    const answers = await Promise.all(names.map((name) => served(site, prefix + name)));
    t.strictSame(answers.flat().filter(Boolean), [], why);
  }
  symlinkSync(data, join(assets, "link"));
  await withheld("link/", "linked");
  cpSync(data, join(assets, "os/copy"), { recursive: true });
  await withheld("os/copy/", "copied");
  renameSync(data, join(assets, "moved"));
  await withheld("moved/", "moved");
  symlinkSync(join(assets, "moved"), data);
  await withheld("link/", "moved, with a link left behind");
  symlinkSync("moved/admin.token", join(assets, "token"));
  t.strictSame(await served(site, "token"), NOTHING);
  t.same(await served(site, "os/vmlinuz"), ["os/vmlinuz", "os/vmlinuz"]);
  await t.rejects(site.restart(), /inside the assets folder/);

  rmSync(data);
  renameSync(join(assets, "moved"), data);
  const inner = join(data, "assets");
  renameSync(assets, inner);
  await site.restart({ assets: inner });
  t.same(await served(site, "os/vmlinuz"), ["os/vmlinuz", "os/vmlinuz"], "assets may be inside it");
  for (const prefix of ["link/", "../"]) await withheld(prefix, "from the assets inside it");
  rmSync(inner, { recursive: true });
  for (const [target, prefix] of Object.entries({ ".": "", "..": "data/" })) {
    symlinkSync(target, inner);
    await withheld(prefix, `with the assets a link to ${target}`);
    rmSync(inner);
  }
});

t.test("a download writes nothing outside the assets, or in a data folder", async (t) => {
  const { ports } = await serve(t, { assets: { new: "new" } });
  const top = folderWith(t, { "outside/file": "old", "assets/data/registry.mdb": "old" });
  const root = join(top, "assets");
  const sha256 = createHash("sha256").update("new").digest("hex");
  const assetAt = (path) => ({ url: `http://127.0.0.1:${ports.http}/assets/new`, sha256, path });
  const options = { mirrors: {}, signal: new AbortController().signal, stallMs: 20_000, report: () => undefined };
  const fetchTo = (path) => download(assetAt(path), new PartialFile(root, assetAt(path)), options);
  const links = { out: "../outside", dangling: "../outside/absent", file: "../outside/file", store: "data" };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(root, name));
  for (const path of ["out/file", "out/a/b/file"]) await t.rejects(fetchTo(path), /leaves the assets folder/);
  for (const path of ["data/registry.mdb", "store/a/file"]) await t.rejects(fetchTo(path), /in a data folder/);
  await t.rejects(fetchTo("dangling/file"));
  await fetchTo("file");

  const partial = new PartialFile(root, assetAt("resumed"));
  await partial.begin('"1"');
  rmSync(partial.path);
  symlinkSync(join(top, "outside/file"), partial.path);
  t.equal(await partial.resumable(), undefined);
  await fetchTo("resumed");

  const read = (name) => readFileSync(join(top, name), "utf8");
  t.same(["assets/file", "assets/resumed", "outside/file", "assets/data/registry.mdb"].map(read), [
    "new",
    "new",
    "old",
    "old",
  ]);
  t.same([readdirSync(join(top, "outside")), readdirSync(join(root, "data"))], [["file"], ["registry.mdb"]]);
});
