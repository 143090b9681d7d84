// No emulator runs a Pi's boot ROM, so these replay the packets and file requests that its makers document.
import t from "tap";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { ACK, DISCOVER, hex, ip, ipxe, OFFER, pxe, REQUEST } from "../support/dhcp-client.js";
import { writeFiles } from "../support/folder.js";
import { tftpGet } from "../support/tftp-client.js";

const PXE_CLIENT = "PXEClient:Arch:00000:UNDI:002001";
const VENDOR_OPTIONS = [128, 129, 130, 131, 132, 133, 134, 135];
const littleEndian = (digits) => hex(digits).reverse();

const pi3 = {
  mac: "b8:27:eb:33:44:55",
  serial: "9a334455",
  order: [55, 93, 94, 97, 60],
  options: {
    55: [43, 60, 67, ...VENDOR_OPTIONS, 66],
    93: [0, 0],
    94: [1, 2, 1],
    97: [0, ...Buffer.alloc(16, 0x44)],
    60: PXE_CLIENT,
  },
  files: [
    "start.elf",
    "autoboot.txt",
    "config.txt",
    "recovery.elf",
    "start.elf",
    "fixup.dat",
    "dt-blob.bin",
    "cmdline.txt",
    "recovery8.img",
    "kernel8.img",
    "bcm2710-rpi-3-b.dtb",
  ],
};

const later = (mac, serial, fourcc, files) => ({
  mac,
  serial,
  files,
  options: {
    55: [1, 3, 43, 60, 66, 67, ...VENDOR_OPTIONS],
    60: PXE_CLIENT,
    93: [0, 0],
    94: [1, 2, 1],
    97: [0, ...Buffer.from(fourcc), ...littleEndian("00c03111"), ...hex(mac).subarray(2), ...littleEndian(serial)],
  },
});
const pi4 = later("dc:a6:32:00:00:04", "0a1b2c3d", "RPi4", [
  "start4.elf",
  "config.txt",
  "pieeprom.sig",
  "recover4.elf",
  "start4.elf",
  "fixup4.dat",
  "dt-blob.bin",
  "overlays/disable-bt.dtbo",
  "cmdline.txt",
  "kernel8.img",
  "armstub8-gic.bin",
]);
// A MAC that no registry knows, and the code reversed as some EEPROMs have it.
const pi5 = later("02:00:00:00:00:05", "55aa55aa", "5iPR", [
  "config.txt",
  "pieeprom.sig",
  "bcm2712-rpi-5-b.dtb",
  "cmdline.txt",
  "kernel_2712.img",
  "overlays/disable-bt.dtbo",
]);

const FIRMWARE = [
  "bootcode.bin",
  "start.elf",
  "start4.elf",
  "fixup.dat",
  "fixup4.dat",
  "config.txt",
  "cmdline.txt",
  "kernel8.img",
  "kernel_2712.img",
  "bcm2710-rpi-3-b.dtb",
  "bcm2712-rpi-5-b.dtb",
  "overlays/disable-bt.dtbo",
];
const assets = Object.fromEntries(
  [...["live", "setup"].flatMap((folder) => FIRMWARE.map((name) => `${folder}/${name}`)), "start4.elf"].map((path) => [
    path,
    path,
  ]),
);

/** Pi 4s are installed once, and the others run diskless. */
const SITE = `
{ kind: Template, name: config, format: text, body: "# {{ .machine.model }}\\narm_64bit=1\\n" }
---
{ kind: BootProfile, name: live, rpi: { firmware: live, config: config }, args: [root=/dev/nfs, "nfsroot=10.0.0.1:/pi/{{ .machine.serial }}"] }
---
{ kind: BootProfile, name: setup, rpi: { firmware: setup }, args: ["host={{ .machine.hostname }}"] }
---
{ kind: Workflow, name: live, repeat: always, steps: [{ do: boot, bootProfile: live }] }
---
{ kind: Workflow, name: setup, overwrite: true, steps: [{ do: boot, bootProfile: setup }] }
---
{ kind: Rule, name: live, match: { firmware: rpi }, workflow: live }
---
{ kind: Rule, name: setup, priority: 1, match: { model: Raspberry Pi 4 }, workflow: setup }
`;

/** What each request should be answered with. */
function expected(pi, generation) {
  const generated =
    pi === pi4
      ? { "cmdline.txt": "host=dc-a6-32-00-00-04\n" }
      : {
          "cmdline.txt": `root=/dev/nfs nfsroot=10.0.0.1:/pi/${pi.serial}\n`,
          "config.txt": `# Raspberry Pi ${generation}\narm_64bit=1\n`,
        };
  return pi.files.map((name) => generated[name] ?? assets[`${pi === pi4 ? "setup" : "live"}/${name}`]);
}

const discover = (site, pi) => site.dhcp.ask({ type: DISCOVER, ...pi });
const states = async (site, { mac }) => (await site.runs(mac)).map(({ status }) => status.state);

async function fetchAll(site, names, from) {
  const answers = [];
  for (const name of names) answers.push(await tftpGet(site.ports.tftp, name, from));
  return answers;
}

for (const mode of ["authoritative", "proxy"]) {
  const network = mode === "proxy" ? { mode } : {};

  t.test(`${mode}: a Pi 3, 4 and 5 boot at once, each from its own profile`, async (t) => {
    const site = await serve(t, { site: SITE, assets, network });
    const boot = async (pi, generation) => {
      const offer = await discover(site, pi);
      t.match(offer, { type: OFFER, siaddr: "127.0.0.1" });
      t.same([offer.options[54], offer.options[60], offer.options[66]].map(String), [
        String(ip("127.0.0.1")),
        "PXEClient",
        "127.0.0.1",
      ]);
      t.same(
        offer.options[43],
        Buffer.concat([hex("060103 0a0400505845 0917000014"), Buffer.from("Raspberry Pi Boot   "), hex("ff")]),
      );
      t.notOk(offer.order.includes(0), "no pad byte between options");

      if (pi !== pi3 && mode !== "proxy") {
        // An early Pi 4 leaves option 60 out of its REQUEST.
        const ack = await site.dhcp.ask({
          type: REQUEST,
          mac: pi.mac,
          xid: offer.xid,
          options: { 50: ip(offer.yiaddr), 54: offer.options[54] },
        });
        t.same([ack.type, ack.options[43]], [ACK, offer.options[43]]);
      }
      if (mode !== "proxy")
        t.match(await site.get(`leases/${offer.yiaddr}`), { mac: pi.mac, status: { state: "Active" } });

      const from = mode === "proxy" ? `127.0.0.5${generation}` : offer.yiaddr;
      if (pi === pi3)
        t.same(await fetchAll(site, ["bootcode.bin", "bootsig.bin"], from), ["live/bootcode.bin", undefined]);
      t.same(
        await fetchAll(
          site,
          pi.files.map((name) => `${pi.serial}/${name}`),
          from,
        ),
        expected(pi, generation),
      );
      await eventually(async () => (await states(site, pi)).join() === "Succeeded");
      t.match(await site.get(`machines/${pi.mac}`), {
        status: { firmware: "rpi", model: `Raspberry Pi ${generation}`, serial: pi.serial, ip: from },
      });
    };
    await Promise.all([boot(pi3, 3), boot(pi4, 4), boot(pi5, 5)]);
  });

  t.test(`${mode}: a provisioned Pi gets no start file under any name, and a diskless one boots again`, async (t) => {
    const site = await serve(t, { site: SITE, assets, network });
    const boot = async (pi) => {
      const { yiaddr } = await discover(site, pi);
      const from = mode === "proxy" ? `127.0.0.5${pi.mac.at(-1)}` : yiaddr;
      await fetchAll(
        site,
        pi.files.map((name) => `${pi.serial}/${name}`),
        from,
      );
      await eventually(async () => (await states(site, pi)).at(-1) === "Succeeded");
      return from;
    };
    const from = await boot(pi4);
    t.match(String((await discover(site, pi4)).options[43]), "Raspberry Pi Boot", "so that it gives up at once");
    const names = ["0a1b2c3d/start4.elf", "dc-a6-32-00-00-04/start4.elf", "start4.elf", "0a1b2c3d/config.txt"];
    t.same(await fetchAll(site, names, from), [undefined, undefined, undefined, undefined]);

    await boot(pi5);
    await boot(pi5);
    t.same(await states(site, pi5), ["Succeeded", "Succeeded"]);
  });
}

t.test("any prefix, or none, leads to the Pi's own files, and to nothing else's", async (t) => {
  const site = await serve(t, { site: SITE, assets });
  const { yiaddr } = await site.dhcp.lease(pi4.mac, pi4.options);
  const prefixes = ["0A1B2C3D/", "dc-a6-32-00-00-04/", "", "/", "my/pis/"];
  t.same(
    await fetchAll(
      site,
      prefixes.map((prefix) => `${prefix}fixup4.dat`),
      yiaddr,
    ),
    Array(5).fill("setup/fixup4.dat"),
  );
  t.same(await fetchAll(site, ["0a1b2c3d/../live/fixup4.dat"], yiaddr), [undefined]);
  t.same(await fetchAll(site, ["0a1b2c3d/cmdline.txt"], "127.0.0.77"), [undefined], "another address gets nothing");
});

t.test("a probe of the kernel isn't a boot, and config.txt may name the profile's own kernel", async (t) => {
  const site = await serve(t, {
    site: SITE.replace("arm_64bit=1", "kernel=vmlinuz").replace("rpi: { firmware: live", "kernel: os/vmlinuz, $&"),
    assets,
  });
  const { yiaddr } = await site.dhcp.lease(pi5.mac, pi5.options);
  await tftpGet(site.ports.tftp, "55aa55aa/config.txt", yiaddr);
  t.equal(await tftpGet(site.ports.tftp, "55aa55aa/vmlinuz", yiaddr, { probe: true }), "tsize 10");
  t.same(await states(site, pi5), ["Running"]);
  t.equal(await tftpGet(site.ports.tftp, "55aa55aa/vmlinuz", yiaddr), "os/vmlinuz");
  await eventually(async () => (await states(site, pi5)).join() === "Succeeded");
  t.equal(site.events("kernel").length, 1);
});

t.test("a value can't add a line to config.txt, and a profile without firmware says so", async (t) => {
  const site = await serve(t, {
    site: SITE.replace(".machine.model", ".vars.note").replace("rpi: { firmware: setup }", "kernel: os/vmlinuz"),
    assets,
  });
  await site.apply({ kind: "Machine", name: "five", macs: [pi5.mac], vars: { note: "x\nkernel=other" } });
  for (const pi of [pi5, pi4]) {
    const { yiaddr } = await site.dhcp.lease(pi.mac, pi.options);
    t.equal(await tftpGet(site.ports.tftp, `${pi.serial}/config.txt`, yiaddr), undefined);
  }
  t.match(site.events("not-ready"), [{ msg: /break out of its line/ }, { msg: /has no rpi.firmware/ }]);
});

t.test("a Pi is known by its vendor when option 97 says nothing, unless it runs iPXE, UEFI or U-Boot", async (t) => {
  const site = await serve(t);
  for (const [options, firmware] of [
    [pxe(0), "rpi"],
    [pxe(11), "uefi"],
    [ipxe(11), "uefi"],
    [{ 60: "U-Boot.armv8", 93: [0, 22] }, "uboot"],
  ]) {
    await site.dhcp.lease("e4:5f:01:00:00:01", options);
    t.equal((await site.get("machines/e4:5f:01:00:00:01")).status.firmware, firmware);
  }
});

t.test("a kernel that an included file names counts as the kernel", async (t) => {
  const more = {
    "setup/config.txt": "include extra.txt\r\n",
    "setup/extra.txt": "include config.txt\nkernel=vmlinuz\n",
    "setup/vmlinuz": "k",
  };
  const site = await serve(t, { site: SITE, assets: { ...assets, ...more } });
  const { yiaddr } = await site.dhcp.lease(pi4.mac, pi4.options);
  t.same((await fetchAll(site, ["start4.elf", "fixup4.dat", "vmlinuz"], yiaddr)).at(-1), "k");
  await eventually(async () => (await states(site, pi4)).join() === "Succeeded");
});

t.test("a Pi that its ROM chains to U-Boot stays in its Run", async (t) => {
  const chaining = SITE.replace("arm_64bit=1", "kernel=u-boot.bin").replace(
    "rpi: { firmware: live",
    "kernel: os/vmlinuz, $&",
  );
  const site = await serve(t, { site: chaining, assets: { ...assets, "live/u-boot.bin": "u" } });
  const { yiaddr } = await site.dhcp.lease(pi5.mac, pi5.options);
  await fetchAll(site, ["config.txt", "u-boot.bin"], yiaddr);
  await site.dhcp.lease(pi5.mac, { 60: "U-Boot.armv8", 93: [0, 22] });
  t.match(await tftpGet(site.ports.tftp, "pxelinux.cfg/01-02-00-00-00-00-05", yiaddr), "root=/dev/nfs");
  t.same(await states(site, pi5), ["Running"]);
});

t.test("a Pi 3 that can't have its bootcode.bin says why", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const { yiaddr } = await site.dhcp.lease(pi3.mac, pi3.options);
  t.equal(await tftpGet(site.ports.tftp, "bootcode.bin", yiaddr), undefined);
  t.match(await site.runs(pi3.mac), [{ status: { state: "Pending", message: /has no rpi.firmware/ } }]);
});

t.test("a 3B's probe for bootsig.bin starts nothing before a rule for its serial can match", async (t) => {
  const rules = [
    { kind: "Rule", name: "any", priority: 5, match: { firmware: "rpi" }, workflow: "setup" },
    { kind: "Rule", name: "own", priority: 9, match: { serial: { regex: "9a.*" } }, workflow: "live" },
  ];
  const site = await serve(t, { site: `${SITE}---\n${JSON.stringify(rules)}`, assets });
  const { yiaddr } = await discover(site, pi3);
  const answers = await fetchAll(site, ["bootcode.bin", "bootsig.bin", `${pi3.serial}/start.elf`], yiaddr);
  t.equal(answers.at(-1), "live/start.elf");
  t.same(await states(site, pi3), ["Cancelled", "Running"]);
});

t.test(
  "a Pi waits for its model's start file and for what config.txt names, and gets nothing from the root",
  async (t) => {
    const profile = "initrd: os/new.img, rpi: { firmware: live";
    const site = await serve(t, {
      site: SITE.replace("arm_64bit=1", "initramfs new.img followkernel").replace("rpi: { firmware: live", profile),
      assets: { "setup/config.txt": "", "live/config.txt": "", "kernel8.img": "the root's" },
    });
    const addresses = [];
    for (const pi of [pi4, pi5]) {
      addresses.push((await discover(site, pi)).yiaddr);
      t.equal(await tftpGet(site.ports.tftp, "config.txt", addresses.at(-1)), undefined);
    }
    t.match(site.events("not-ready"), [{ msg: "setup/start4.elf isn't in" }, { msg: "os/new.img isn't in" }]);
    writeFiles(site.config.assets, { "os/new.img": "initrd" });
    t.same((await fetchAll(site, ["config.txt", "new.img", "kernel8.img"], addresses[1])).slice(1), [
      "initrd",
      undefined,
    ]);
  },
);

t.test("a Pi 3B+ is registered with the serial number in its option 97", async (t) => {
  const site = await serve(t);
  await site.dhcp.lease(pi3.mac, { ...pi3.options, 97: [0, ...Buffer.alloc(16, littleEndian(pi3.serial))] });
  t.match(await site.get(`machines/${pi3.mac}`), { status: { model: "Raspberry Pi 3", serial: pi3.serial } });
});

t.test("the offer delay is for a Pi 3 alone", async (t) => {
  const site = await serve(t, { site: SITE, assets, network: { piOfferDelay: "1s" } });
  const order = [];
  await Promise.all([pi3, pi4].map(async (pi) => (await discover(site, pi)) && order.push(pi.mac)));
  t.same(order, [pi4.mac, pi3.mac]);
});
