import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync, statSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import fc from "fast-check";
import t from "tap";
import { DebianArchive } from "../../src/debian/archive.js";
import { compareVersions, dependenciesOf, stanzasOf } from "../../src/debian/control.js";
import { unpackDeb } from "../../src/debian/deb.js";
import { Config } from "../../src/resources/config.js";
import { arOf, debOf, standInArchive, tarOf } from "../support/debian-archive.js";
import { folderWith } from "../support/folder.js";

const TOOL = { name: "tool", fields: { Depends: "libone (>= 2) | other, manual" }, files: { "usr/bin/tool": "old" } };
const PACKAGES = [
  TOOL,
  { name: "libone", fields: { Section: "libs", "Pre-Depends": "libtwo:any" }, files: { "usr/lib/one.so": "1" } },
  { name: "libtwo", fields: { Section: "libs", Depends: "libone" } },
  { name: "manual", fields: { Section: "doc" } },
];

const open = (t, settings, warnings = []) =>
  DebianArchive.open("amd64", { settings, scratch: folderWith(t), say: () => {}, warn: (line) => warnings.push(line) });

async function unpacked(t, deb: Buffer, maxBytes = 2 ** 20) {
  const folder = folderWith(t, { deb });
  await unpackDeb(join(folder, "deb"), join(folder, "root"), maxBytes);
  return join(folder, "root");
}

t.test("the newest version is unpacked with its libraries, by a key from the archive itself", async (t) => {
  const fixed = { ...TOOL, fields: { ...TOOL.fields, Version: "1+deb13u1" }, files: { "usr/bin/tool": "fixed" } };
  const { settings, requests } = await standInArchive(t, PACKAGES, [fixed]);
  const archive = await open(t, settings);
  t.equal(archive.find("tool").version, "1+deb13u1");
  t.same(archive.withLibraries("tool"), ["tool", "libone", "libtwo"]);
  t.throws(() => archive.find("too"), /trixie has no package too for amd64/);

  const root = folderWith(t);
  await archive.unpack(["tool", "libone"], root);
  t.equal(readFileSync(join(root, "usr/bin/tool"), "utf8"), "fixed");
  t.same(readdirSync(join(root, "usr/lib")), ["one.so"]);
  t.equal(requests.filter((url) => url.endsWith("trixie/main/binary-amd64/Packages.gz")).length, 1);
});

t.test("whatever isn't vouched for by a pinned key is refused", async (t) => {
  const { settings, files, publish, publicKey } = await standInArchive(t, PACKAGES);
  const keyring = join(folderWith(t, { key: publicKey.armor() }), "key");
  const withKey = { ...settings, debian: { ...settings.debian, keyring } };
  const withChange = async (path, change, expected) => {
    const whole = files.get(path);
    files.set(path, Buffer.from(change(whole.toString("latin1")), "latin1"));
    await t.rejects(async () => (await open(t, withKey)).unpack(["tool"], folderWith(t)), expected);
    files.set(path, whole);
  };
  const suite = "/debian/dists/trixie";
  await withChange(`${suite}/InRelease`, (text) => text.replace("yes", "no"), /InRelease: .* the data was changed/);
  await withChange(`${suite}/InRelease`, () => "<html>", /InRelease: it isn't a text signed with OpenPGP/);
  await withChange(`${suite}/main/binary-amd64/Packages.gz`, (text) => text.slice(1), /Packages.gz: .* have sha256/);
  await withChange("/debian/pool/tool_1.deb", (text) => text.toUpperCase().slice(0, 99), /tool_1.deb: .* have sha256/);
  await withChange("/debian/pool/tool_1.deb", (text) => `${text}more`, /tool_1.deb: the server sent more than/);
  const other = files.get("/debian-security/dists/trixie-security/InRelease");
  await withChange(`${suite}/InRelease`, () => String(other), /it describes trixie-security, not trixie/);
  await t.rejects(open(t, { ...settings, debian: { fingerprints: [], keyring } }), /has the trusted fingerprint 04B5/);

  await publish("debian-security", "trixie-security", [], "Valid-Until: Sat, 01 Jan 2022 00:00:00 UTC\n");
  const warnings = [];
  t.equal((await open(t, withKey, warnings)).find("tool").version, "1");
  t.match(warnings, [/without Debian's security updates: .* it expired on Sat, 01 Jan 2022/]);
});

t.test("the archive is asked for through whichever proxy is set", async (t) => {
  const asked = [];
  const proxy = createServer(({ url }, response) => response.writeHead(403).end(String(asked.push(url))));
  proxy.on("connect", ({ url }, socket) => socket.end(`HTTP/1.1 403 Refused ${asked.push(url)}\r\n\r\n`));
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  const { env } = process;
  t.teardown(() => {
    process.env = env;
    proxy.close();
  });
  for (const name of ["HTTP_PROXY", "HTTPS_PROXY"]) {
    process.env = { TMPDIR: env.TMPDIR, [name]: `http://127.0.0.1:${(proxy.address() as AddressInfo).port}` };
    await t.rejects(open(t, Config.parse({})), /403/);
  }
  t.same(asked, ["http://deb.debian.org/debian/dists/trixie/InRelease", "deb.debian.org:443"]);
});

t.test("a package writes nothing outside its root", async (t) => {
  const root = await unpacked(
    t,
    await debOf([
      { name: "./bin/su", content: "su", mode: 0o4777 },
      { name: "./bin/copy", type: "link", linkname: "./bin/su" },
      { name: "./etc/absolute", type: "symlink", linkname: "/bin/su" },
      { name: "./etc/up", type: "symlink", linkname: "../../../outside" },
      { name: "./replaced", type: "symlink", linkname: "bin/su" },
      { name: "./replaced", content: "new" },
    ]),
  );
  t.equal(statSync(join(root, "bin/su")).mode & 0o7022, 0);
  t.equal(readlinkSync(join(root, "etc/up")), "../outside");
  for (const path of ["bin/su", "bin/copy", "etc/absolute"]) t.equal(readFileSync(join(root, path), "utf8"), "su");

  for (const [entries, expected] of [
    [[{ name: "../out" }], /\.\.\/out leads out of the package/],
    [[{ name: "/out" }], /\/out leads out of the package/],
    [[{ name: "a", type: "link", linkname: "../deb" }], /\.\.\/deb leads out/],
    [[{ name: "a", type: "symlink", linkname: "." }, { name: "a/b" }], /a is a link or a file/],
    [[{ name: "pipe", type: "fifo" }], /pipe is not a file, folder or link/],
    [[{ name: "large", content: Buffer.alloc(2 ** 20) }], /more than the limit of 1048576 bytes/],
  ] as const)
    await t.rejects(unpacked(t, await debOf([...entries])), expected);
});

t.test("a damaged package is unpacked or refused, and never hangs", async (t) => {
  const whole = arOf({ "debian-binary": Buffer.from("2.0\n"), "data.tar": await tarOf([{ name: "a", content: "a" }]) });
  await t.rejects(unpacked(t, whole.subarray(0, -1)), /damaged or cut short/);
  await t.rejects(unpacked(t, Buffer.from("<html>")), /isn't a Debian package/);
  await t.rejects(unpacked(t, arOf({ "data.tar.bz2": Buffer.from("BZh") })), /data.tar.bz2 isn't gzip, xz or zstd/);
  const outcomes = new Set();
  for (const [at, value] of fc.sample(fc.tuple(fc.nat(700), fc.nat(255)), { seed: 1, numRuns: 25 }))
    outcomes.add(
      await unpacked(t, Buffer.from(whole).fill(value, at, at + 1)).then(
        () => "unpacked",
        ({ name }) => name,
      ),
    );
  t.same([...outcomes].sort(), ["Error", "unpacked"]);
});

t.test("an index gives exactly the stanzas of the package that is asked for", async (t) => {
  const names = fc.constantFrom("a", "aa", "a+", "b");
  const finds = fc.property(fc.array(fc.tuple(names, names, fc.boolean())), names, (packages, wanted) => {
    const stanzas = packages.map(([name, other, first], at) => {
      const [own, rest] = [
        `Package: ${name}\n`,
        `Version: ${at}\nDepends: x,\n ${other} (>= 1)\nAuto-Package: ${other}\n`,
      ];
      return first ? own + rest : rest + own;
    });
    const found = stanzasOf(Buffer.from(stanzas.join("\n")), wanted).map((one) => [
      one.get("version"),
      ...dependenciesOf(one),
    ]);
    return String(found) === String(packages.flatMap(([name, other], at) => (name === wanted ? [at, "x", other] : [])));
  });
  t.doesNotThrow(() => fc.assert(finds, { seed: 1, numRuns: 100 }));
});

t.test("versions are in Debian's order", async (t) => {
  const ordered = [
    "1~~",
    "1~rc1",
    "1",
    "1-1",
    "1-1+b1",
    "1a",
    "1+dfsg",
    "1.9",
    "1.10",
    "6.12.99-1",
    "6.12.100-1",
    "1:0",
  ];
  t.same(ordered.toReversed().sort(compareVersions), ordered);
  t.equal(compareVersions("0:1.01-0", "1.1"), 0);
});
