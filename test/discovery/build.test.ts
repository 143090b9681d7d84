import { execFileSync } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import t from "tap";
import { buildImage } from "../../src/discovery/build.js";
import { driverFinder } from "../../src/discovery/driver-finder.js";
import { readElf } from "../../src/discovery/elf.js";
import { kernelVersion } from "../../src/discovery/kernel.js";
import { Refusal } from "../../src/documents/problems.js";
import { launch } from "../cli/process.js";
import { standInArchive } from "../support/debian-archive.js";
import { folderWith } from "../support/folder.js";
import { ARM64, arm64Kernel, busybox, elf, kernelModule, readInitrd, VERSION, x86Kernel } from "./parts.js";

const MODULES = `usr/lib/modules/${VERSION}`;
const NIC = "modules/kernel/drivers/net/ethernet/nic.ko";
const FLAGS = ["--kernel", "vmlinuz", "--modules", "modules", "--busybox", "busybox"];

const partsWith = (t, files = {}) =>
  folderWith(t, { vmlinuz: x86Kernel(), busybox: busybox(), [NIC]: kernelModule(), ...files });

async function build(folder, { tools = undefined, includes = [] } = {}) {
  const [kernel, modules, busybox] = ["vmlinuz", "modules", "busybox"].map((name) => join(folder, name));
  const { files } = await buildImage("x86_64", { kernel, modules, busybox, tools }, includes);
  return readInitrd(files["initrd.img"]);
}

const xz = (args, input) => execFileSync("xz", args, { input });

t.test("the command writes a bootable pair, and leaves a download of the old one whole", async (t) => {
  const old = "assets/discovery/x86_64/initrd.img";
  const cwd = partsWith(t, { [old]: "old", "extra/lib/firmware/nic.bin": "blob" });
  const download = openSync(join(cwd, old), "r");
  t.teardown(() => closeSync(download));

  const args = ["discovery", "build", "--assets", "assets", "--arch", "AMD64", "--include", "extra", ...FLAGS];
  const { code, stdout } = await launch(t, args, { cwd, env: { PATH: process.env.PATH } }).ended;
  t.equal(code, 0);
  t.match(stdout, /^x86_64: Linux 6\.1\.0-9-test, 0\.0 MB\n.*vmlinuz {2}0\.0 MB\n.*initrd\.img {2}0\.0 MB\n$/);
  t.same(readdirSync(join(cwd, "assets/discovery/x86_64")), ["initrd.img", "vmlinuz"]);
  t.same(readFileSync(join(cwd, "assets/discovery/x86_64/vmlinuz")), x86Kernel());
  t.equal(readFileSync(download, "utf8"), "old");

  const root = readInitrd(readFileSync(join(cwd, old)));
  t.has(root.get("dev/console"), { mode: "20600", owner: 0, device: "5:1" });
  t.has(root.get("init"), { mode: "100755", owner: 0 });
  t.same(root.get("init").data, readFileSync(new URL("../../../agent/init.sh", import.meta.url)));
  t.same(root.get("usr/bin/busybox").data, busybox());
  const text = (path) => String(root.get(path).data);
  t.same(["sbin", "usr/bin/modprobe", "usr/lib/firmware/nic.bin"].map(text), ["usr/bin", "busybox", "blob"]);
});

t.test("the command says what it lacks", async (t) => {
  const { settings, files } = await standInArchive(t, []);
  files.clear();
  const cwd = partsWith(t, { "config.json": JSON.stringify({ mirrors: settings.mirrors }) });
  const cases: [string[], RegExp][] = [
    [["--config", "config.json"], /\/trixie\/InRelease: 127\.0\.0\.1:\d+ answered 404 Not Found\n$/],
    [["--arch", "x86_64", ...FLAGS], /^xz is needed to pack modules: install it\n$/],
    [FLAGS.slice(0, 2), /^give all of --kernel, --modules and --busybox/],
  ];
  for (const [args, stderr] of cases)
    t.match(await launch(t, ["discovery", "build", ...args], { cwd, env: { PATH: cwd } }).ended, { code: 1, stderr });
  t.same(readdirSync(join(cwd, "assets/discovery")), []);
});

t.test("drivers come with what they need, in loading order, with their signatures", async (t) => {
  const modules = {
    "drivers/net/ethernet/nic": kernelModule(["depends=lib-phy,ptp", "softdep=pre: my-phy sum post: late absent"]),
    "drivers/net/phy/my-phy": kernelModule(["depends=lib_phy", "alias=mdio:0001????"]),
    "net/lib-phy": kernelModule(["softdep=pre: my-phy"]),
    "drivers/ptp/ptp": kernelModule(["depends=pps"]),
    "drivers/pps/pps": kernelModule(["depends="]),
    "drivers/misc/late": kernelModule(),
    "crypto/crc-generic": kernelModule(["alias=sum"]),
    "arch/x86/crypto/crc-fast": kernelModule(["alias=sum"]),
  };
  const stored = ([path, bytes], index) =>
    [
      [`modules/kernel/${path}.ko`, bytes],
      [`modules/kernel/${path}.ko.gz`, gzipSync(bytes)],
      [`modules/kernel/${path}.ko.xz`, index % 3 === 2 && xz([], bytes)],
    ][index % 3];
  const unwanted = ["net/wireless/wifi", "gpu/card", "block/floppy"].map((path) => `modules/kernel/drivers/${path}.ko`);
  const files = [...Object.entries(modules).map(stored), ...unwanted.map((path) => [path, "never read"])];
  const root = await build(partsWith(t, Object.fromEntries(files)));

  t.same(
    [...root.keys()].filter((path) => path.includes(".ko")).sort(),
    Object.keys(modules)
      .map((path) => `${MODULES}/kernel/${path}.ko.xz`)
      .sort(),
  );
  for (const [path, bytes] of Object.entries(modules))
    t.same(xz(["-d"], root.get(`${MODULES}/kernel/${path}.ko.xz`).data), bytes, path);

  const dependencies = String(root.get(`${MODULES}/modules.dep`).data).replace(/kernel\S*\/|\.ko\.xz/g, "");
  t.match(dependencies, /^nic: crc-generic my-phy ptp pps lib-phy$/m);
  t.match(dependencies, /^lib-phy:$/m, "a soft dependency never comes before what it needs itself");
  t.match(String(root.get(`${MODULES}/modules.alias`).data), /^alias mdio:0001\?{4} my_phy$/m);
});

t.test("a shell finds each device's drivers, and takes an alias as a pattern only", async (t) => {
  const aliases = Object.entries({
    "pci:v00008086d0000100Esv*sd*bc*sc*i*": "e1000",
    "pci:v*d*sv*sd*bc01sc06i01*": "ahci",
    "pci:v00008086d00002922sv*sd*bc*sc*i*": "piix",
    "usb:v0BC2p*d00[0-2]*": "quirk",
    "of:N*T*Carasan,sdhci-5.1": "arasan",
    "platform:Fixed MDIO (bus);$(echo run)'": "fixed",
  }).map(([pattern, name]) => ({ pattern, name }));
  const devices = {
    "pci:v00008086d0000100Esv00001AF4sd00001100bc02sc00i00": "e1000",
    "pci:v00008086d00002922sv00001AF4sd00001100bc01sc06i01": "piix ahci",
    "usb:v0BC2p2300d0010": "quirk",
    "usb:v0BC2p2300d0030": "",
    "of:NmmcT(null)Carasan,sdhci-5.1": "arasan",
    "of:NmmcT(null)Carasan,sdhci-5.2": "",
    "platform:Fixed MDIO (bus);$(echo run)'": "fixed",
  };
  const script = [...driverFinder(aliases), 'for device; do echo $(drivers_for "$device"); done'].join("\n");
  const output = execFileSync("sh", ["-c", script, "sh", ...Object.keys(devices)], { encoding: "utf8" });
  t.same(output.split("\n").slice(0, -1), Object.values(devices));
});

t.test("zstd comes with its loader and libraries", async (t) => {
  const needs = (name) => ({ ".dynstr": `${name}\0`, ".dynamic": Buffer.from([1, ...Array(15).fill(0)]) });
  const folder = partsWith(t, {
    zstd: elf({ ".interp": "/lib64/ld.so\0", ...needs("libz.so.1") }),
    "lib/libz.so.1": elf(needs("libc.so.6")),
    ...Object.fromEntries(["libc.so.6", "ld.so", "unused.so"].map((name) => [`lib/${name}`, elf({})])),
  });
  const root = await build(folder, { tools: { programs: [join(folder, "zstd")], libraries: [join(folder, "lib")] } });
  t.same(
    [...root.keys()].filter((path) => /zstd|\.so/.test(path)),
    ["usr/bin/zstd", "usr/lib/libz.so.1", "usr/lib64/ld.so", "usr/lib/libc.so.6"],
  );
});

t.test("included files keep their modes and links, whichever way their folder has /usr", async (t) => {
  const folder = partsWith(t, { "a/usr/sbin/other": "", "a/etc/hosts": "mine", "b/init/file": "" });
  writeFileSync(join(folder, "a/usr/sbin/tööl"), "x", { mode: 0o700 });
  symlinkSync("usr/sbin", join(folder, "a/sbin"));
  symlinkSync("/etc/absent", join(folder, "a/etc/link"));
  const root = await build(folder, { includes: [join(folder, "a")] });
  t.equal(root.get("usr/bin/tööl").mode, "100700");
  t.same(
    ["sbin", "etc/link", "etc/hosts"].map((path) => String(root.get(path).data)),
    ["usr/bin", "/etc/absent", "mine"],
  );
  await t.rejects(build(folder, { includes: [join(folder, "b")] }), /\/init would be both a folder and a file/);
});

t.test("parts that wouldn't boot are refused by name", async (t) => {
  const cases: [object, RegExp][] = [
    [{ vmlinuz: arm64Kernel() }, /vmlinuz is for arm64, not x86_64/],
    [{ vmlinuz: "<html>" }, /vmlinuz is not a bootable Linux kernel/],
    [{ vmlinuz: gzipSync(x86Kernel()).subarray(0, 20) }, /gzip failed to unpack .*vmlinuz/],
    [{ busybox: busybox({ ".interp": "/lib/ld.so\0" }) }, /busybox is not static/],
    [{ busybox: busybox({}, ARM64) }, /busybox is for arm64, not x86_64/],
    [{ busybox: "#!/bin/sh" }, /busybox is not a 64-bit ELF file/],
    [{ busybox: elf({ ".rodata": "\0grep\0ip\0" }) }, /busybox is not a busybox that has mkfifo, modprobe/],
    [
      { [NIC]: kernelModule([], { version: "5.10.0" }) },
      /nic\.ko is a module of Linux 5\.10\.0, but the kernel is 6\.1/,
    ],
    [{ [NIC]: kernelModule([], { machine: ARM64 }) }, /nic\.ko is for arm64/],
    [{ [NIC]: kernelModule().subarray(0, 200) }, /nic\.ko is damaged or cut short/],
    [{ [NIC]: kernelModule(["depends=mii"]) }, /nic\.ko needs the module mii, which .*modules lacks/],
  ];
  for (const [files, message] of cases) await t.rejects(build(partsWith(t, files)), { message });
  const empty = folderWith(t, { vmlinuz: x86Kernel(), busybox: busybox(), "modules/modules.order": "" });
  await t.rejects(build(empty), { message: /modules holds no drivers/ });
});

t.test("an arm64 kernel may be plain, gzipped or in an EFI wrapper", async (t) => {
  const packed = gzipSync(arm64Kernel());
  const wrapper = Buffer.alloc(0x400);
  wrapper.write("MZ\0\0zimg");
  wrapper.writeUInt32LE(wrapper.length, 8);
  wrapper.writeUInt32LE(packed.length, 12);
  for (const bytes of [arm64Kernel(), packed, Buffer.concat([wrapper, packed, Buffer.from("signature")])])
    t.equal(await kernelVersion("vmlinuz", bytes, "arm64"), VERSION);
});

t.test("a damaged ELF file is read or refused, and nothing else", async (t) => {
  const whole = busybox({ ".interp": "/ld.so\0", ".modinfo": "a=b\0", ".dynamic": Buffer.alloc(32, 1) });
  const damage = fc.array(fc.tuple(fc.nat(whole.length - 1), fc.nat(255)));
  const survives = fc.property(damage, fc.nat(100), (changes, cut) => {
    const bytes = Buffer.from(whole);
    for (const [at, value] of changes) bytes[at] = value;
    try {
      return Array.isArray(readElf("file", bytes.subarray(0, whole.length - cut), "x86_64").modinfo);
    } catch (error) {
      return error instanceof Refusal;
    }
  });
  t.doesNotThrow(() => fc.assert(survives, { seed: 1, numRuns: 300 }));
});
