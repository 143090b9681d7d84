import assert from "node:assert/strict";
import { InventoryError, parseInventory } from "../../../src/inventory/parse.js";
import { Inventory } from "../../../src/resources/inventory.js";
import { reportOf, vpdPage } from "../../support/hardware.js";

const NAMES = ["ATA", "QEMU  HARDDISK ", "S/N 1", "To be filled by O.E.M.", "nvme.1b36-00", "raspberrypi,4", "é"];
const PCI = "pci 0000:00:1f.2\n- pci0000:00";
const SCSI = "scsi 2:0:1:0\nscsi target2:0:1\nscsi host2";
const PARENTS = [
  `${SCSI}\n- ata3\n${PCI}`,
  `${SCSI}\nusb 1-2:1.0\n${PCI}`,
  `nvme nvme0\n${PCI}`,
  `virtio virtio1\n${PCI}`,
  "mmc mmc0:1\nplatform fe340000.mmc",
];

const hex = (make) => (dice) => dice.spoilBytes(3, make(dice)).toString("hex");
const designator = (dice) => Buffer.concat([Buffer.of(1 + dice.below(2), dice.below(5), 0, 8), dice.bytes(8)]);
function smbios(dice) {
  const length = dice.pick([4, 6, 0x15, 0x22]);
  return Buffer.concat([Buffer.of(dice.pick([16, 17, 17]), length), dice.bytes(length - 2), Buffer.of(0, 0)]);
}

const SAMPLES = [
  "0 eb58906d6b66732e6661740002012000\n16 0200000000f800002000080000000000\n32 00000200640000000000000002000000\n48 00\n*\n510 55aa",
  "0 eb769045584641542020200000000000\n16 02\n*\n108 09000000\n510 55aa",
  "446 000000000c0000000008000000080000\n462 00\n*\n510 55aa\nat 1048576\n1080 53ef\n1082 ff\n*\n1128",
  "512 4546492050415254\n584 02000000000000008000000080000000\nat 1024\n0 28732ac1\n4 00\n*\n16384",
];

/** Folders with the files that are read in them. A file has a list of contents, or a function that makes one. */
const FOLDERS = Object.entries({
  "sys/block/sda sys/block/sdb sys/block/sr0 sys/block/vda sys/block/nvme0n1 sys/block/mmcblk0": {
    "size size size nsid ata/port_no": ["0", "1", "2048", "9999999999999"],
    "ro removable hidden queue/rotational": ["0", "0", "1"],
    "serial wwid usb/serial device/serial device/model device/name device/vendor": NAMES,
    "parents device/nvme0/parents": PARENTS,
    ends: ["0 00\n*\n1024", "0 00\n*\n2097152", "0 eb58", "0 00\n*\n446 80"],
    samples: SAMPLES,
    root: ["0000\ne520\nread 118784 512", "81\n82\n00\nread 0 512"],
    "queue/logical_block_size": ["512", "512", "4096", "0"],
    hosts: ["host1\nhost2"],
    "usb/bInterfaceSubClass": ["06"],
    "device/vpd_pg80": hex((dice) => vpdPage(0x80, dice.bytes(8))),
    "device/vpd_pg83": hex((dice) => vpdPage(0x83, Buffer.concat(dice.upTo(3, () => designator(dice))))),
    "device/vpd_pg89": hex((dice) => Buffer.alloc(224, dice.bytes(7))),
  },
  "sys/class/net/eth0 sys/class/net/enp1s0": {
    "type type type addr_assign_type": ["1", "1", "0"],
    "address bonding_slave/perm_hwaddr": ["52:54:00:ab:cd:ef", "00:00:00:00:00:00"],
    speed: ["1000", "-1", "65535"],
    "device/driver": NAMES,
  },
  "sys/bus/pci/devices/0000:00:01.0": {
    "vendor device": ["0x8086"],
    class: ["0x010400", "0x010200"],
    driver: ["ahci", "vfio-pci"],
    remapped_nvme: ["0", "1"],
  },
  "sys/class/dmi/id": {
    "product_serial board_serial sys_vendor product_name bios_version": NAMES,
    product_uuid: ["00112233-4455-6677-8899-AABBCCDDEEFF"],
  },
  "sys/firmware": {
    "dmi/tables/DMI": hex((dice) => Buffer.concat(dice.upTo(3, () => smbios(dice)))),
    "efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c": hex((dice) => dice.bytes(5)),
    "devicetree/base/compatible devicetree/base/model acpi/tables/TPM2": NAMES,
  },
  "sys/devices/system": { "cpu/siblings": ["0,2\n1\n0,2"], "memory/blocks memory/block_size_bytes": ["8000000", "32"] },
  proc: {
    cpuinfo: [
      "model name\t: Xeon\nflags\t: vmx lm\nflags\t: lm",
      "CPU implementer\t: 0x41\nCPU part\t: 0xd08\nFeatures\t: fp",
    ],
    meminfo: ["MemTotal: 1024 kB"],
    "sys/kernel/arch": ["x86_64", "i686", "armv7l", "aarch64"],
    "sys/kernel/osrelease": ["6.1.0-9", "4"],
  },
}).map(([folders, files]) => ({
  folders: folders.split(" "),
  files: Object.entries(files).flatMap(([names, content]) => names.split(" ").map((name) => ({ name, content }))),
}));

function report(dice) {
  const entries = new Map();
  do {
    const { folders, files } = dice.oneIn(3) ? FOLDERS[0] : dice.pick(FOLDERS);
    const folder = dice.spoil(20, dice.pick(folders));
    for (const { name, content } of files) {
      if (dice.oneIn(2)) continue;
      entries.set(`${folder}/${name}`, Array.isArray(content) ? dice.spoil(10, dice.pick(content)) : content(dice));
    }
  } while (dice.oneIn(3));
  const lines = [...entries].map(([name, text]) => `${name}\n ${text.replaceAll("\n", "\n ")}\n`);
  return `bootsmith-inventory 1\n${lines.join("")}end\n`;
}

const WHOLE = reportOf({
  serial: "A1",
  disks: [{ name: "vda", size: 2 ** 30, serial: "B2" }],
  nics: [{ mac: "52:54:00:00:00:01" }],
});
const FACTS = Object.entries({
  ...parseInventory(WHOLE),
  pci: ["8086:100E"],
  uuid: "00112233-4455-6677-8899-AABBCCDDEEFF",
});
const MISFITS = [
  null,
  [],
  {},
  "",
  "yes",
  "16 GiB",
  "1.5Ti",
  "8",
  -1,
  0.5,
  1e308,
  525400000001,
  true,
  [[]],
  { toString: 1 },
];

function vary(dice, value) {
  if (dice.oneIn(16)) value = dice.pick(MISFITS);
  if (typeof value === "string") return dice.spoil(6, value);
  if (Array.isArray(value)) return value.map((item) => vary(dice, item));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [dice.spoil(50, key), vary(dice, item)]));
}

export function generate(dice) {
  if (dice.oneIn(4))
    return { json: JSON.stringify(vary(dice, Object.fromEntries(dice.upTo(4, () => dice.pick(FACTS))))) };
  return { report: dice.oneIn(20) ? dice.mutate(WHOLE) : dice.spoil(4, report(dice), ["\n ", "\nend\n", "sys/", "/"]) };
}

export function check({ json, report }) {
  let inventory;
  try {
    inventory = json ? Inventory.safeParse(JSON.parse(json)).data : parseInventory(report);
  } catch (error) {
    if (!(error instanceof InventoryError)) throw error;
    assert.match(error.message, /^line \d+: [^\p{Cc}]+$/u);
  }
  if (!inventory) return false;
  // The admin API gives it out, and takes it back, by this schema.
  assert.deepEqual(Inventory.parse(JSON.parse(JSON.stringify(inventory))), inventory);
  return true;
}
