// Each entry of the catalogue against a stand-in for its upstream, through the keeper and the maintainers' check.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { catalogue } from "../../src/resources/catalogue.js";
import { writeFiles } from "../support/folder.js";
import { keeperOf, smallDisk } from "../systems/keeper.js";
import * as stand from "../systems/upstream.js";
import { attempt, run } from "./support/command.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";

const signer = await stand.newSigner();
const DISK = smallDisk("a system");
const NAMES = { x86_64: ["amd64", "x86_64"], arm64: ["arm64", "aarch64"] } as const;
const VERSIONS = {
  "debian-12": "20260102-2000",
  "debian-13": "20260103-2001",
  "fedora-coreos": "44.20260601.3.0",
  flatcar: "4459.2.3",
  "ubuntu-24.04": "24.04.4",
  talos: "v1.12.6",
  rocky: "10.1",
  alma: "10",
};

async function packed(lab: Lab) {
  const folder = lab.folder("images");
  writeFiles(folder, { disk: DISK, "cd/casper/vmlinuz": "kernel", "cd/casper/initrd": "initrd" });
  const script =
    "xz -k disk; bzip2 -k disk; qemu-img convert -c -O qcow2 disk disk.qcow2; xorriso -as mkisofs -R -J -o disk.iso cd";
  await run(["sh", "-ec", script], folder);
  return (format: string) => readFileSync(join(folder, `disk.${format}`));
}

async function everything(image: (format: string) => Buffer, arch: keyof typeof NAMES): Promise<stand.Files> {
  const [debian, fedora] = NAMES[arch];
  return {
    ...stand.debianCloud(12, debian, VERSIONS["debian-12"], image("qcow2")),
    ...stand.debianCloud(13, debian, VERSIONS["debian-13"], image("qcow2")),
    ...(await stand.coreosBuilds(fedora, VERSIONS["fedora-coreos"], image("xz"), signer)),
    ...(await stand.flatcarChannel(debian, VERSIONS.flatcar, image("bz2"), signer)),
    ...(await stand.ubuntuReleases(debian, VERSIONS["ubuntu-24.04"], image("iso"), signer)),
    ...stand.talosReleases(debian, VERSIONS.talos, "kernel", "initrd"),
    ...stand.installTree("rocky", fedora, VERSIONS.rocky, "kernel", "initrd"),
    ...stand.installTree("alma", fedora, VERSIONS.alma, "kernel", "initrd"),
  };
}

t.test("each entry finds its current version and a pinned one, on each architecture", async (t) => {
  const lab = new Lab(t);
  const image = await packed(lab);
  for (const [arch, pinned] of [
    ["x86_64", false],
    ["arm64", false],
    ["arm64", true],
  ] as const) {
    const root = lab.folder("assets");
    const upstream = await stand.standIn(t, await everything(image, arch));
    const { ready, diskOf } = await keeperOf(t, root, upstream.mirrors);
    for (const [name, version] of Object.entries(VERSIONS)) {
      const release = await ready(stand.entryTrusting(name, signer), arch, pinned ? version : undefined);
      t.equal(release.version, version, `${name} on ${arch}`);
      if (release.image) t.ok((await diskOf(release.image.id)).equals(DISK));
      for (const [key, path] of Object.entries(release.files))
        t.ok(readFileSync(join(root, path)).equals(key === "iso" ? image("iso") : Buffer.from(key)), path);
    }
    const indexes = upstream.requests.filter((url) => /\/(latest|current|streams\/stable\.json)/.test(url));
    t.equal(indexes.length > 0, !pinned, "only the current version needs an index");
  }
});

t.test("raspios-lite is found in Imager's list, and checked once it is unpacked", async (t) => {
  const lab = new Lab(t);
  const xz = (await packed(lab))("xz");
  const entry = catalogue().get("raspios-lite");
  const keeperFor = async (image) =>
    keeperOf(t, lab.folder("assets"), (await stand.standIn(t, stand.raspberryPiOs("2026-10-06", image, xz))).mirrors);
  const { ready, diskOf } = await keeperFor(DISK);
  const { version, image } = await ready(entry, "arm64");
  t.equal(version, "2026-10-06");
  t.ok((await diskOf(image.id)).equals(DISK));
  t.match(await (await keeperFor(smallDisk("another"))).failure(entry, "arm64"), stand.hashOf(DISK));
});

t.test("a signature by another key, or over other bytes, is refused", async (t) => {
  const lab = new Lab(t);
  const root = lab.folder("assets");
  const upstream = await stand.standIn(t, await everything(await packed(lab), "x86_64"));
  const { failure, world } = await keeperOf(t, root, upstream.mirrors);
  const signed = ["fedora-coreos", "flatcar", "ubuntu-24.04"];
  for (const name of signed) {
    const [fingerprint] = catalogue().get(name).key.fingerprints;
    t.match(
      await failure(catalogue().get(name)),
      `none of the keys at hand has the trusted fingerprint ${fingerprint}`,
    );
  }
  for (const url of Object.keys(upstream.files).filter((url) => /\.sig$|SUMS\.gpg$/.test(url)))
    upstream.files[url] = await signer.sign("something else");
  for (const name of signed)
    t.match(await failure(stand.entryTrusting(name, signer)), /doesn't match, so the data was changed/);
  t.notMatch(world.said.join("\n"), /unpacking|is verified/);
});

t.test("memtest86+ comes from Debian's archive, or with no internet from files put in place", async (t) => {
  const lab = new Lab(t);
  const memtest = catalogue().get("memtest86plus");
  const root = lab.folder("assets");
  const { version, files } = await (await keeperOf(t, root)).ready(memtest);
  t.match(version, /^\d+\.\d+-\d/);
  t.equal(readFileSync(join(root, files.bios)).toString("latin1", 0x202, 0x206), "HdrS");
  t.equal(readFileSync(join(root, files.uefi)).toString("latin1", 0, 2), "MZ");

  const offline = lab.folder("assets");
  const upstream = await stand.standIn(t);
  upstream.down = true;
  const { failure, ready } = await keeperOf(t, offline, upstream.mirrors);
  const folder = join(offline, "systems/memtest86plus/x86_64");
  t.match(await failure(memtest), `boot/memtest86+x64.efi of Debian's memtest86+ in ${folder}`);
  writeFiles(folder, { "memtest86+x64.bin": "bios", "memtest86+x64.efi": "uefi" });
  t.equal((await ready(memtest)).files.uefi, "systems/memtest86plus/x86_64/memtest86+x64.efi");
});

t.test("the maintainers' check passes a sound upstream, and names what has moved", async (t) => {
  const lab = new Lab(t);
  const folder = lab.folder("check");
  const upstream = await stand.standIn(t, await everything(await packed(lab), "x86_64"));
  const entries = Object.keys(VERSIONS).map((name) => {
    const os = stand.entryTrusting(name, signer);
    return { ...os, arch: undefined, architectures: { x86_64: os.architectures.x86_64 } };
  });
  writeFileSync(join(folder, "entries.json"), JSON.stringify(entries));
  writeFileSync(join(folder, "config.json"), JSON.stringify({ mirrors: upstream.mirrors }));
  const check = (...args: string[]) =>
    attempt(
      [process.execPath, join(projectRoot, "scripts/check-catalogue.js"), "--config=config.json", ...args],
      folder,
    );

  const stdout = Object.entries(VERSIONS)
    .map(([name, version]) => `ok   ${name} x86_64 ${version}\n`)
    .join("");
  t.same(await check("--file=entries.json"), { code: 0, stdout, stderr: "" });
  t.same(await check("--file=entries.json", "--download"), { code: 0, stdout, stderr: "" });

  const kernel = Object.keys(upstream.files).find((url) => url.endsWith("vmlinuz-amd64"));
  delete upstream.files[kernel];
  const moved = await check("talos", "flatcar");
  t.equal(moved.code, 1);
  t.match(moved.stdout, `FAIL talos x86_64: can't get ${kernel}: the server answered 404`);
  t.match(moved.stdout, /FAIL flatcar x86_64: \S+\.bz2: none of the keys at hand has the trusted fingerprint F88C/);
  t.match(await check("tallos"), { code: 2, stderr: /there is no entry "tallos"/ });
});
