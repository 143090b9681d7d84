import fc from "fast-check";
import t from "tap";
import { InventoryError, parseInventory } from "../../src/inventory/parse.js";
import { Inventory } from "../../src/resources/inventory.js";
import { folderWith } from "../support/folder.js";
import { machineRoot, reportOf, under, vpdPage, writeTree, type Tree } from "../support/hardware.js";
import { collect } from "./collect.js";

const GIB = 2 ** 30;

function collectFrom(t, tree: Tree) {
  const root = folderWith(t);
  writeTree(root, tree);
  return collect(root);
}

/** Parses a report of just these entries. */
function parse(entries) {
  const lines = Object.entries(entries).map(([name, text]) => `${name}\n${`${text}`.replace(/^/gm, " ")}\n`);
  return parseInventory(`bootsmith-inventory 1\n${lines.join("")}end\n`);
}

const hex = (text) => Buffer.from(text.replaceAll(" ", ""), "hex");

/** `way` leads down from /sys/devices, each step as NAME or NAME=SUBSYSTEM. `files` may reach up through device/.. */
function disk(name, way, files: Tree = {}): Tree {
  const tree: Tree = {};
  let device = "sys/devices";
  for (const [step, subsystem] of way.split(" ").map((step) => step.split("="))) {
    device += `/${step}`;
    if (subsystem) tree[`${device}/subsystem`] = { link: `sys/bus/${subsystem}` };
  }
  return {
    ...tree,
    ...under(`sys/block/${name}`, { device: { link: device }, size: "2048" }),
    ...(name.startsWith("s") && { [`${device}/scsi_device`]: null }),
    ...Object.fromEntries(
      Object.entries(files).map(([file, content]) => [
        file.startsWith("device/") ? device + file.slice("device".length) : `sys/block/${name}/${file}`,
        content,
      ]),
    ),
  };
}

const pci = (slot) => `pci0000:00 0000:00:${slot}=pci`;
const scsi = (host, target = 0) => `host${host}=scsi target${host}:0:${target}=scsi ${host}:0:${target}:0=scsi`;

function ataPage(model, serial, wwn) {
  const page = Buffer.alloc(572);
  page.write(serial.padStart(20), 60 + 20);
  page.write(model.padEnd(40), 60 + 54);
  page.write(wwn, 60 + 216, "hex");
  return page.swap16();
}

function memoryDevice(size, { extended = 0, type = 0x1a, detail = 0x80, array = 0 } = {}) {
  const device = Buffer.alloc(0x22);
  device.set([17, 0x22]);
  device.writeUInt16LE(array, 4);
  device.writeUInt16LE(size, 0x0c);
  device[0x12] = type;
  device.writeUInt16LE(detail, 0x13);
  device.writeUInt32LE(extended, 0x1c);
  return Buffer.concat([device, Buffer.from("DIMM\0\0")]);
}

const nic = (name, address, files = {}) =>
  under(`sys/class/net/${name}`, { device: null, type: "1", addr_assign_type: "0", address, ...files });

const SERVER: Tree = {
  "proc/sys/kernel/arch": "x86_64",
  "proc/sys/kernel/osrelease": "6.1.0-9-amd64",
  "proc/cpuinfo": ["vmx lm avx512f", "vmx lm"]
    .map((flags) => `model name\t: Xeon  Gold\nflags\t\t: ${flags}\n`)
    .join("\n"),
  "proc/meminfo": "MemTotal:       70000000 kB\nMemFree: 1 kB",
  ...Object.fromEntries(
    ["0,2", "1", "0,2"].map((list, n) => [`sys/devices/system/cpu/cpu${n}/topology/thread_siblings_list`, list]),
  ),
  ...under("sys/class/dmi/id", {
    product_uuid: "00112233-4455-6677-8899-AABBCCDDEEFF",
    product_serial: "To be filled by O.E.M.",
    board_serial: "B-17",
    sys_vendor: "System manufacturer",
    product_name: "R1\x1b[2J\nend\nsys/block/sdz/size\n 8",
    bios_version: "2.4 ",
  }),
  "sys/firmware/dmi/tables/DMI": Buffer.concat([
    hex("10 07 0900 03 05 03 0000"),
    memoryDevice(8192),
    memoryDevice(0),
    memoryDevice(0x7fff, { extended: 65536 }),
    memoryDevice(0x8000 | 512, { type: 0x09 }),
    memoryDevice(4096, { detail: 0x1080 }),
    memoryDevice(16, { array: 9 }),
    hex("7f 04 0000 0000"),
  ]),
  "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c": hex("06000000 01"),
  "sys/class/tpm/tpm0": null,
  ...under("sys/bus/pci/devices/0000:00:03.0", { vendor: "0x8086", device: "0x100e" }),
  ...under("sys/bus/pci/devices/0000:00:03.1", { vendor: "0x8086", device: "0x10ed", physfn: null }),

  ...nic("eno1", "52:54:00:00:00:01", { speed: "10000", "device/driver": { link: "sys/bus/pci/drivers/ixgbe" } }),
  ...nic("eno2", "52:54:00:00:00:01", {
    speed: "-1",
    addr_assign_type: "3",
    "bonding_slave/perm_hwaddr": "52:54:00:00:00:02",
  }),
  ...nic("usb0", "52:54:00:00:00:03", { addr_assign_type: "1" }),
  ...nic("bond0", "52:54:00:00:00:01", { device: undefined }),
  ...nic("wlan0", "52:54:00:00:00:04", { phy80211: null }),
  ...nic("eno1v0", "52:54:00:00:00:05", { "device/physfn": null }),

  ...disk("sda", `${pci("1f.2")} ata5 ${scsi(4)}`, {
    size: "7814037168",
    "queue/rotational": "1",
    removable: "0",
    ro: "0",
    "device/vendor": "ATA     ",
    "device/vpd_pg89": ataPage("Acme (HDD)  4TB long name", "S/N 1", "5000c50012345678"),
    "device/../../../ata_port/ata5/port_no": "2",
  }),
  ...disk("sdb", `${pci("05.0")} virtio2=virtio ${scsi(7, 2)}`, {
    "device/vpd_pg83": vpdPage(0x83, hex("02000001 41  01130008 5000c500aabbcc01  01030008 5000c500aabbccdd")),
  }),
  ...disk("sdc", `${pci("07.0")} usb2=usb 2-1=usb 2-1:1.0=usb ${scsi(8)}`, {
    "device/vendor": "Acme    ",
    "device/model": "Flash Disk      ",
    "device/../../../bInterfaceSubClass": "06",
    "device/../../../../serial": "U1",
  }),
  ...disk("sdd", `${pci("08.0")} host9=scsi port-9:0 end_device-9:0 target9:0:0=scsi 9:0:0:0=scsi`, {
    "device/vendor": "QEMU    ",
    "device/model": "QEMU HARDDISK   ",
    "device/vpd_pg83": vpdPage(0x83, hex("02000002 6438")),
  }),
  ...disk("vda", `${pci("1c.0")} 0000:01:00.0=pci virtio0=virtio`, { serial: "twin" }),
  ...disk("vdb", `${pci("04.0")} virtio1=virtio`, { serial: "twin" }),
  ...disk("nvme0c0n1", `${pci("06.0")} nvme nvme0=nvme`, { hidden: "1" }),
  ...disk("nvme0n1", "virtual nvme-subsystem nvme-subsys0=nvme-subsystem", {
    wwid: "eui.0011223344556677",
    nsid: "3",
    "device/model": "Fast SSD    ",
    "device/serial": "  NV 2   ",
    "device/nvme0": { link: "sys/devices/pci0000:00/0000:00:06.0/nvme/nvme0" },
  }),
  ...disk("sde", "reader", { size: "0" }),
  ...Object.assign({}, ...["sr0", "mmcblk0boot0", "mmcblk0rpmb", "fd0", "sdf;x"].map((name) => disk(name, "other"))),
  ...Object.fromEntries(["loop0", "zram0", "dm-0", "md0"].map((name) => [`sys/block/${name}/size`, "2048"])),
};
const serverReport = collectFrom(t, SERVER);

t.test("a server's facts; a file's content forges nothing", async (t) => {
  const { disks, ...facts } = parseInventory(serverReport);
  t.strictSame(facts, {
    arch: "x86_64",
    uuid: "00112233-4455-6677-8899-aabbccddeeff",
    serial: "B-17",
    model: "R1 [2J end sys/block/sdz/size 8",
    bios: { version: "2.4" },
    cpu: { cores: 2, threads: 3, model: "Xeon Gold", flags: ["lm", "vmx"] },
    memory: 72 * GIB,
    nics: [
      { name: "eno1", mac: "52:54:00:00:00:01", speed: 10000, driver: "ixgbe" },
      { name: "eno2", mac: "52:54:00:00:00:02" },
      { name: "usb0" },
    ],
    pci: ["8086:100e"],
    virtualization: true,
    secureBoot: true,
    tpm: true,
  });
  const { links, ...first } = disks[0];
  t.strictSame(first, {
    name: "sda",
    size: 4000787030016,
    rotational: true,
    removable: false,
    readOnly: false,
    model: "Acme (HDD) 4TB long name",
    serial: "S/N 1",
    path: links[0],
  });
});

t.test("only whole disks, with udev's names, and none that two share", async (t) => {
  const { disks } = parseInventory(serverReport);
  t.strictSame(Object.fromEntries(disks.map(({ name, links }) => [name, links.map((link) => link.slice(10))])), {
    sda: [
      "by-id/wwn-0x5000c50012345678",
      "by-id/ata-Acme__HDD__4TB_long_name_S_N_1",
      "by-path/pci-0000:00:1f.2-ata-2.0",
      "by-path/pci-0000:00:1f.2-ata-2",
    ],
    sdb: ["by-id/wwn-0x5000c500aabbccdd", "by-id/scsi-35000c500aabbccdd", "by-path/pci-0000:00:05.0-scsi-0:0:2:0"],
    sdc: ["by-id/usb-Acme_Flash_Disk_U1-0:0", "by-path/pci-0000:00:07.0-usb-0:1:1.0-scsi-0:0:0:0"],
    sdd: ["by-id/scsi-0QEMU_QEMU_HARDDISK_d8"],
    vda: ["by-path/pci-0000:01:00.0", "by-path/virtio-pci-0000:01:00.0"],
    vdb: ["by-path/pci-0000:00:04.0", "by-path/virtio-pci-0000:00:04.0"],
    nvme0n1: [
      "by-id/nvme-eui.0011223344556677",
      "by-id/nvme-Fast_SSD___NV_2",
      "by-id/nvme-Fast_SSD___NV_2_3",
      "by-path/pci-0000:00:06.0-nvme-3",
    ],
  });
});

t.test("a board with a device tree", async (t) => {
  const report = collectFrom(t, {
    "proc/sys/kernel/arch": "aarch64",
    "proc/cpuinfo": "Features\t: fp asimd\nCPU implementer\t: 0x41\nCPU part\t: 0xd08",
    "proc/meminfo": "MemTotal: 200000 kB",
    ...under("sys/devices/system/memory", { block_size_bytes: "8000000", memory0: null, memory1: null }),
    ...under("sys/firmware/devicetree/base", {
      model: Buffer.from("Raspberry Pi 4 Model B\0"),
      "serial-number": Buffer.from("10000000abcdef01\0"),
      compatible: Buffer.from("raspberrypi,4-model-b\0brcm,bcm2711\0"),
    }),
    ...disk("mmcblk0", "platform emmc2bus=platform fe340000.mmc=platform mmc_host mmc0=mmc_host mmc0:aaaa=mmc", {
      "device/name": "SC32G",
      "device/serial": "0x1234abcd",
    }),
  });
  const links = ["/dev/disk/by-id/mmc-SC32G_0x1234abcd", "/dev/disk/by-path/platform-fe340000.mmc"];
  t.strictSame(parseInventory(report), {
    arch: "arm64",
    serial: "10000000abcdef01",
    manufacturer: "raspberrypi",
    model: "Raspberry Pi 4 Model B",
    cpu: { model: "Cortex-A72", flags: ["asimd", "fp"] },
    memory: GIB / 4,
    disks: [{ name: "mmcblk0", size: 2 ** 20, model: "SC32G", serial: "0x1234abcd", path: links[0], links }],
    secureBoot: false,
  });
});

t.test("each shell reports what reportOf does", async (t) => {
  const hardware = {
    serial: "S 1",
    cores: 3,
    disks: ["sda", "vda", "nvme0n1"].map((name, n) => ({
      name,
      size: GIB,
      serial: `${name}-1`,
      model: "M",
      content: ([undefined, "system", "unreadable"] as const)[n],
    })),
    driverless: true,
    nics: [{ mac: "52:54:00:00:00:01" }],
  };
  const expected = parseInventory(reportOf(hardware));
  t.match(expected, { serial: "S 1", cpu: { cores: 3 }, disks: [{ size: GIB, serial: "sda-1" }], nics: hardware.nics });
  t.strictSame(
    expected.disks.map(({ blank, holds }) => holds ?? blank),
    [true, "ext4", undefined],
  );
  t.strictSame(expected.driverless, ["1000:005d"]);
  const root = machineRoot(`${folderWith(t)}/a [root]`, hardware);
  for (const shell of [["sh"], ["bash"], ["busybox", "sh"]])
    t.strictSame(parseInventory(collect(root, shell)), expected, shell[0]);
  t.strictSame(parseInventory(`\ufeff${reportOf(hardware).replaceAll("\n", "\r\n")}`), expected, "BOM and CRLF");
});

t.test("a flag proves virtualization only where the kernel has asked the firmware", async (t) => {
  const usable = (flag, release, ...present) =>
    parse({
      "proc/sys/kernel/arch": "x86_64",
      "proc/sys/kernel/osrelease": release,
      "proc/cpuinfo": `flags : lm ${flag}`,
      ...Object.fromEntries(present.map((name) => [name, ""])),
    }).virtualization;
  t.equal(usable("", "6.1.0"), false);
  t.equal(usable("vmx", "5.4.0"), undefined);
  t.equal(usable("svm", "6.1.0"), undefined);
  t.equal(usable("svm", "6.12.0"), true);
  t.equal(usable("svm", "6.1.0", "sys/module/kvm"), false);
  t.equal(usable("svm", "6.1.0", "sys/module/kvm", "sys/class/misc/kvm"), true);
});

t.test("Secure Boot is unknown while efivarfs isn't mounted", async (t) => {
  t.equal(parse({ "sys/firmware/efi": "" }).secureBoot, undefined);
  t.equal(parse({ "sys/firmware/efi/efivars/BootCurrent-8be4df61": "" }).secureBoot, false);
});

t.test("an SMBIOS table that can't be right gives way to MemTotal", async (t) => {
  const whole = memoryDevice(4096);
  for (const parts of [[memoryDevice(512)], [whole, memoryDevice(0xffff)], [whole, whole.subarray(0, 20)]]) {
    const table = Buffer.concat(parts).toString("hex");
    t.equal(parse({ "sys/firmware/dmi/tables/DMI": table, "proc/meminfo": "MemTotal: 1048576 kB" }).memory, GIB);
  }
});

t.test("a malformed or oversized report is refused with the place and the cause", async (t) => {
  const body = (text) => `bootsmith-inventory 1\n${text}\nend\n`;
  const many = (count, make) => Array.from({ length: count }, (_, n) => make(n));
  for (const [report, message] of [
    ["<html>", 'line 1: expected "bootsmith-inventory 1", found "<html>"'],
    ["bootsmith-inventory 1\nsys/a\n end", 'line 3: the report is cut off: its last line is not "end"'],
    [body(" 1"), "line 2: content comes before any name"],
    [body("etc/passwd"), 'line 2: "etc/passwd" is no name in sys, proc or run'],
    [body("sys/a\nsys/a"), "line 3: sys/a is there twice"],
    [body("sys/block/sda/size\n -1"), 'line 2: sys/block/sda/size should be a number of at most 13 digits, not "-1"'],
    [body("x".repeat(2 ** 20)), "the report is larger than 1 MiB"],
    [body(many(20001, (n) => `sys/${n}`).join("\n")), "line 20002: the report has more than 20000 names"],
    [reportOf({ disks: many(257, (n) => ({ name: `nvme${n}n1`, size: GIB })) }), "has 257 disks; the limit is 256"],
    [reportOf({ nics: many(65, () => ({ mac: "52:54:00:00:00:01" })) }), "has 65 NICs; the limit is 64"],
  ])
    t.throws(() => parseInventory(report), { message }, message);
});

t.test("whichever name or text of a report is too long, the admin API's schema takes the inventory", async (t) => {
  const long = "a".repeat(200);
  const lines = reportOf({
    serial: "A1",
    disks: [{ name: "vda", size: GIB, serial: "B2" }],
    nics: [{ mac: "52:54:00:00:00:01" }],
  })
    .replace(/^(sys\/class\/net\/[^/]+)\/type$/m, "$1/device/driver\n e1000\n$&")
    .split("\n");
  const reports = [
    ...lines.map((line, index) => lines.with(index, line + long).join("\n")),
    lines.join("\n").replace(/^sys\/class\/net\//gm, `$&${long}`),
  ];
  const inventories = reports.flatMap((report) => {
    try {
      return [parseInventory(report)];
    } catch (error) {
      if (error instanceof InventoryError) return [];
      throw error;
    }
  });
  t.ok(inventories.some(({ nics }) => nics?.[0]?.driver?.length === 128));
  t.ok(inventories.some(({ nics }) => nics?.[0]?.name.length === 128));
  t.strictSame(
    inventories.map((inventory) => Inventory.parse(inventory)),
    inventories,
  );
});

t.test("a maker's name that is cut from a longer text has no padding left", async (t) => {
  for (const compatible of ["acme,board", "acme ,board", " acme \t, board,2"]) {
    const report = `bootsmith-inventory 1\nsys/firmware/devicetree/base/compatible\n ${compatible}\nend\n`;
    t.equal(parseInventory(report).manufacturer, "acme");
  }
});

t.test("a mangled report is refused, or gives a sane inventory", async (t) => {
  const lines = serverReport.split("\n");
  const content = fc.oneof(
    fc.string({ unit: "binary" }),
    fc.uint8Array({ maxLength: 16 }).map((bytes) => Buffer.from(bytes).toString("hex")),
    fc.constantFrom("", "0", "../../x", "9".repeat(400), "00 83 00 09 01 03 00 ff"),
  );
  const edits = fc.array(fc.tuple(fc.nat(lines.length - 1), fc.nat(30), content), { minLength: 1, maxLength: 3 });
  const sane = (_key, value) => {
    if (typeof value === "number" && !(Number.isSafeInteger(value) && value > 0)) throw new Error(`number ${value}`);
    if (typeof value === "string" && !/^\P{C}{1,300}$/u.test(value)) throw new Error(`text ${value}`);
    return value;
  };
  let accepted = 0;
  const property = fc.property(edits, (edits) => {
    const mangled = [...lines];
    for (const [line, keep, text] of edits) mangled[line] = mangled[line].slice(0, keep) + text;
    try {
      const inventory = parseInventory(mangled.join("\n"));
      JSON.stringify(inventory, sane);
      accepted++;
      return inventory.disks.every(
        ({ name, links }) =>
          /^[a-z0-9]+$/.test(name) && links.every((link) => /^\/dev\/disk\/[^/]+\/[^/ ]+$/.test(link)),
      );
    } catch (error) {
      if (error instanceof InventoryError) return true;
      throw error;
    }
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 200 }));
  t.ok(accepted > 20, "many got past the report's framing");
});
