// Raspberry Pis from one image. The test plays their ROMs and their agents.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parse } from "yaml";
import { readPiImage } from "../../src/discovery/pi-files.js";
import { machineOn, send } from "../support/agent.js";
import { eventually, serve } from "../support/daemon.js";
import { DISCOVER, hex, pxe } from "../support/dhcp-client.js";
import { diskImage, MIB, piImage } from "../support/disk-image.js";
import { rootIn } from "../support/diskless.js";
import { folderWith, writeFiles } from "../support/folder.js";
import { LOGIN, MINE, prepared } from "../support/install.js";
import { openRoot } from "../support/nbd-client.js";
import { tftpGet } from "../support/tftp-client.js";
import { raspberryPiOs, standIn } from "../systems/upstream.js";

const CONFIG = "kernel=bootsmith-kernel.img\ninitramfs bootsmith-initrd.img followkernel\n";
const startFiles = (name) => ({
  ...Object.fromEntries(
    ["bootcode.bin", "start.elf", "start4.elf", "bootsmith-kernel.img"].map((file) => [file, name]),
  ),
  "config.txt": CONFIG,
});

const PI_4 = { mac: "dc:a6:32:00:00:04", serial: "0a1b2c3d", model: 4 };
const PI_3B = { mac: "b8:27:eb:33:44:55", serial: "9a334455", model: 3 };

async function fleet(t, resources = [], { assets = {}, config = {}, ...options } = {}) {
  const upstream = await standIn(t, raspberryPiOs("2026-10-06", piImage()));
  const site = await serve(t, { assets, config: { mirrors: upstream.mirrors, ...config }, ...options });
  writeFiles(join(site.config.assets, "discovery/rpi"), startFiles("discovery"));
  if (resources.length > 0) await site.apply(resources);

  function pi({ mac, serial, model }) {
    const id = [
      ...Buffer.from("RPi4"),
      ...hex("00c03114").reverse(),
      ...hex(mac).subarray(2),
      ...hex(serial).reverse(),
    ];
    const options = { ...pxe(), 97: [0, ...(model === 3 ? Buffer.alloc(16, 0x44) : id)] };
    const agent = machineOn(site, mac, { disks: [{ name: "mmcblk0", size: 32e9 }] });
    return {
      ...agent,
      discover: (wait = undefined) => site.dhcp.ask({ type: DISCOVER, mac, options }, { wait }),
      /** Resolves to its kernel and arguments, or to nothing if it has no start file. */
      async powerOn() {
        const { yiaddr } = await site.dhcp.ask({ type: DISCOVER, mac, options });
        const get = (name) => tftpGet(site.ports.tftp, `${serial}/${name}`, yiaddr);
        if (model === 3 && !(await tftpGet(site.ports.tftp, "bootcode.bin", yiaddr))) return undefined;
        if (!(await get(model === 3 ? "start.elf" : "start4.elf"))) return undefined;
        await get("config.txt");
        return { args: await get("cmdline.txt"), kernel: await get("bootsmith-kernel.img") };
      },
    };
  }
  return { site, pi, upstream };
}

t.test("the plainest site takes a Pi's inventory and checks its hardware, and then boots it", async (t) => {
  const { pi } = await fleet(
    t,
    [
      {
        kind: "BootProfile",
        name: "own",
        rpi: { firmware: "own" },
        args: ["root=/dev/nfs nfsroot=/{{ .machine.serial }}"],
      },
      { kind: "Workflow", name: "own", repeat: "always", steps: [{ do: "boot", bootProfile: "own" }] },
      { kind: "Workflow", name: "look", steps: [{ do: "inventory" }] },
      { kind: "HardwareProfile", name: "pi", expect: { "cpu.cores": 4 } },
      { kind: "Rule", name: "all", priority: 9, match: { mac: { regex: ".*" } }, workflow: "look" },
      { kind: "Rule", name: "pis", match: { mac: { regex: "B8:27:EB:.*" } }, workflow: "own", hardwareProfile: "pi" },
    ],
    { assets: Object.fromEntries(Object.entries(startFiles("own")).map(([name, text]) => [`own/${name}`, text])) },
  );
  const board = pi(PI_3B);
  t.match(await board.powerOn(), { kernel: "discovery", args: `bootsmith.mac=${PI_3B.mac}` });
  t.match(await board.work(), { action: "reboot", reason: /needs a netboot/ });
  t.strictSame(await board.powerOn(), { kernel: "own", args: "root=/dev/nfs nfsroot=/9a334455\n" });
  await eventually(async () => (await board.status()).state === "Diskless");
  t.has(await board.status(), { hardware: { state: "Passed" } });
});

t.test("a Pi that is declared by its serial is installed, and then reaches its card at once", async (t) => {
  const { site, pi } = await fleet(t, [{ kind: "Machine", name: "pi-01", serial: "100000000A1B2C3D" }]);
  t.has(await prepared(site, "raspios-lite"), { state: "Ready", message: "raspios-lite 2026-10-06 is ready" });
  t.equal((await site.api("POST", "machines/pi-01/install", { os: "raspios-lite", ...LOGIN })).status, 200);
  t.match(await site.get("machines/pi-01/explain"), { nextBoot: { action: "run" }, problems: { length: 0 } });

  const board = pi(PI_4);
  t.has(await board.powerOn(), { kernel: "discovery" });
  const { url } = await board.work("install");
  t.equal((await send(`${url}/disks`, board.report())).status, 200);
  const files = [...(await site.http(`${url}/plan`)).text.matchAll(/^file (\d+) (\S+) (\S+)$/gm)];
  t.strictSame(
    files.map(([, offset, , place]) => `${offset} ${place}`),
    ["user-data", "meta-data", "vendor-data", "network-config"].map((name) => `${MIB} ${name}`),
  );
  const userData = parse((await site.http(url.replace(/steps\/.*/, files[0][2]))).text);
  t.match(userData, {
    hostname: "pi-01",
    bootcmd: [/disable .*userconfig/],
    users: { length: 1 },
    ssh_genkeytypes: ["ed25519"],
  });
  t.match(userData.runcmd.join("\n"), "enable --now ssh");
  await send(`${url}/written`);

  t.equal(await board.powerOn(), undefined);
  await send(`${url}/done`);
  t.match((await board.discover()).options[43].toString(), "Raspberry Pi Boot", "an offer spares it 45 s of asking");
  t.equal(await board.powerOn(), undefined);
  t.has(await site.get("machines/pi-01"), { macs: [PI_4.mac], serial: PI_4.serial, status: { state: "Provisioned" } });
  const again = await site.apply({ kind: "Machine", name: "pi-01", serial: PI_4.serial });
  t.equal(again.results[0].result, "unchanged");

  await site.api("DELETE", "machines/pi-01");
  await site.apply({ kind: "Machine", name: "pi-02", serial: PI_4.serial });
  await site.api("POST", "machines/pi-02/install", { os: "raspios-lite", ...LOGIN });
  t.equal(await board.powerOn(), undefined, "a deleted Pi that returns by its serial keeps its system");
  t.has(await site.get("machines/pi-02"), { status: { state: "Provisioned" } });
});

t.test("an image that a Pi couldn't boot or configure isn't written", async (t) => {
  for (const [image, why] of [
    [diskImage(), /no FAT partition with a config.txt/],
    [piImage({ "config.txt": "", "issue.txt": "" }), /Only Trixie and later have cloud-init/],
  ]) {
    const { site, pi } = await fleet(t, [MINE], { assets: { "mine.raw": image } });
    await prepared(site, "mine", { ...LOGIN, firmware: "rpi" });
    await site.api("POST", `machines/${PI_4.mac}/install`, { os: "mine", ...LOGIN });
    const board = pi(PI_4);
    await board.powerOn();
    t.match((await send(`${(await board.work("install")).url}/disks`, board.report())).text, why);
    t.equal((await board.status()).disk, "blank");
  }
});

t.test("a diskless Pi waits in the discovery OS for its approval and its initrd, and then gets its root", async (t) => {
  const steps = [{ do: "diskless", os: "raspios-lite", ...LOGIN }];
  const workflow = { kind: "Workflow", name: "default", repeat: "always", steps };
  const { site, pi } = await fleet(t, [workflow], { config: { enrollment: "approve", discovery: { build: true } } });
  t.ok(await eventually(() => site.events("initrd-failed")[0]), "its initrd is begun before any Pi has asked");
  const board = pi(PI_3B);
  t.has(await board.powerOn(), { kernel: "discovery" });
  t.match(await board.poll(), { action: "wait", reason: /needs .bootsmith approve/ });
  await site.post(`machines/${PI_3B.mac}/approve`);
  t.match(await board.poll(), { action: "wait", reason: /its initrd/ }, "it isn't sent round to its ROM meanwhile");
  t.has(await board.powerOn(), { kernel: "discovery" });

  const [image] = readdirSync(join(site.config.assets, ".systems/images")).filter((name) => name.endsWith(".raw"));
  writeFiles(join(site.config.assets, "diskless", image.replace(".raw", "-rpi")), startFiles("the image's"));
  t.has(await board.poll(), { action: "reboot" });
  const { kernel, args } = await board.powerOn();
  t.equal(kernel, "the image's");
  const root = rootIn((await send(`${/bootsmith.attempt=(\S+)/.exec(args)[1]}/root`)).text);
  t.equal(String(await (await openRoot(t, root)).read(0, 12)), "partition 1;");
  t.match(parse(root.value("user_data")).runcmd.join("\n"), "enable --now ssh");
});

t.test(
  "with no way to Raspberry Pi OS, a rule about inventory doesn't stop a Pi that has files of its own",
  async (t) => {
    const upstream = await standIn(t);
    upstream.down = true;
    const site = await serve(t, {
      config: { mirrors: upstream.mirrors, discovery: { build: true } },
      assets: { "own/start4.elf": "own", "discovery/x86_64/vmlinuz": "", "discovery/x86_64/initrd.img": "" },
      site: JSON.stringify([
        { kind: "BootProfile", name: "own", rpi: { firmware: "own" } },
        { kind: "Workflow", name: "default", repeat: "always", steps: [{ do: "boot", bootProfile: "own" }] },
        { kind: "Rule", name: "big", match: { memory: { min: "64GiB" } }, labels: { size: "big" } },
      ]),
    });
    const startFile = async () =>
      tftpGet(site.ports.tftp, "start4.elf", (await site.dhcp.lease(PI_4.mac, pxe())).yiaddr);
    await startFile();
    await eventually(() => site.events("discovery-failed")[0]);
    t.equal(await startFile(), "own");
  },
);

t.test("on a proxy network, somebody else's Pi is neither answered nor kept waiting", async (t) => {
  const { pi } = await fleet(t, [], { network: { mode: "proxy" } });
  t.equal(await pi(PI_4).discover(150), undefined);
});

t.test("a serial finds its Pi, whichever comes first and whatever the Pi has told", async (t) => {
  const { site, pi } = await fleet(t);
  const declare = (name, serial) => site.api("POST", "apply", { kind: "Machine", name, serial });
  const macsOf = async (name) => (await site.get(`machines/${name}`)).macs;
  await pi(PI_4).discover();
  t.equal((await declare("seen", PI_4.serial)).body.results[0].result, "adopted");
  t.strictSame(await macsOf("seen"), [PI_4.mac]);
  t.match(
    (await declare("other", `00000000${PI_4.serial}`)).body.message,
    'serial: 0a1b2c3d belongs to Machine "seen"',
  );
  await pi({ ...PI_4, mac: "dc:a6:32:00:00:99" }).discover();
  t.strictSame(await macsOf("seen"), [PI_4.mac], "another board can't take its place by telling the same");

  t.match((await declare("seen", "11223344")).body.message, /serial: is of another board .*delete machine seen/);

  await declare("three", PI_3B.serial);
  await site.dhcp.lease(PI_3B.mac);
  await pi(PI_3B).discover();
  t.equal((await site.get(`machines/${PI_3B.mac}`)).name, "three", "a 3B, whose card's system had a lease before");
  t.equal((await site.get("machines")).items.length, 3);

  t.match((await declare("short", "a1b2c3d")).body.message, /serial: "a1b2c3d" isn't a Raspberry Pi's serial number/);
  t.match((await declare("none", undefined)).body.message, /macs: is required, or for a Raspberry Pi its serial/);
  await site.apply("{ kind: Machine, name: digits, serial: 00001e10 }");
  t.equal((await site.get("machines/digits")).serial, "00001e10");
});

t.test("rules know a Pi by each of its names and serial numbers, with no inventory", async (t) => {
  const matches = {
    generation: { model: "Raspberry Pi 4" },
    named: { model: "raspberry pi 4 model b" },
    revision: { model: "Raspberry Pi 4 Model B Rev 1.4" },
    module: { model: "Raspberry Pi Compute Module 4" },
    three: { model: "Raspberry Pi 3 Model B" },
    short: { serial: [PI_4.serial, PI_3B.serial] },
    long: { serial: "100000000A1B2C3D" },
    other: { serial: "100000001a1b2c3d" },
  };
  const rules = Object.entries(matches).map(([name, match]) => ({
    kind: "Rule",
    name,
    match,
    labels: { [name]: "y" },
  }));
  const { pi } = await fleet(t, rules);
  const labelsOf = async (board) =>
    (await pi(board).discover()) && Object.keys((await pi(board).status()).labels).sort();
  t.strictSame(await labelsOf(PI_4), ["generation", "long", "named", "revision", "short"]);
  t.strictSame(await labelsOf(PI_3B), ["short", "three"]);
  t.strictSame(await pi(PI_4).history(), []);
});

t.test("only start files leave an image's boot partition, and its config starts our kernel", async (t) => {
  const read = (files) => readPiImage(join(folderWith(t, { image: piImage(files) }), "image"));
  const { kernel, files } = await read({
    "CONFIG.TXT": "\ufeff# Mine\r\nkernel=vmlinuz\r\ninclude extra.txt\r\n[pi5]\r\ndtparam=pciex1\r\n",
    "extra.txt": "initramfs theirs followkernel\ninclude config.txt\ndtoverlay=disable-bt",
    vmlinuz: "the kernel",
    overlays: { "Disable-BT.dtbo": "", README: "", "notes.txt": "" },
    ...Object.fromEntries(
      ["start4.elf", "a.dtb", "user-data", "userconf.txt", "pieeprom.upd", "recovery.bin"].map((name) => [name, name]),
    ),
  });
  t.equal(String(kernel), "the kernel");
  t.strictSame(Object.keys(files).sort(), [
    "a.dtb",
    "config.txt",
    "overlays/README",
    "overlays/disable-bt.dtbo",
    "start4.elf",
  ]);
  t.equal(
    String(files["config.txt"]),
    `dtparam=sd_poll_once\ndtoverlay=disable-bt\n[pi5]\ndtparam=pciex1\n[all]\narm_64bit=1\n${CONFIG}`,
  );
  await t.rejects(read({ "config.txt": "" }), /has no kernel8.img/);
  await t.rejects(read({ EFI: {} }), /isn't for a Raspberry Pi/);
});
