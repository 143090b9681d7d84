import t from "tap";
import { targetsOf } from "../../src/fleet/netboot/disks.js";
import { lookAt } from "../../src/inventory/look.js";
import { parseInventory } from "../../src/inventory/parse.js";
import { Inventory } from "../../src/resources/inventory.js";
import { vpdPage } from "../support/hardware.js";

const WWN = "600a098038304437415d4b6a59684a52";
const BLANK = { ends: `0 00\n*\n${2 * 2 ** 20}` };
const UNREADABLE = { ends: "0" };
const holding = (bytes) => ({ ends: "0 00\n*\n1080 53ef", samples: `at 0\n1080 53ef${bytes}` });

const named = (id, type = 3) => ({
  "device/vpd_pg83": vpdPage(0x83, Buffer.from([1, type, 0, id.length / 2, ...Buffer.from(id, "hex")])).toString("hex"),
});
const withSerial = (serial) => ({ "device/vpd_pg80": vpdPage(0x80, Buffer.from(serial)).toString("hex") });

/** sda, sdb and so on, each on an adapter of its own, and alike but for the files that are given. */
function inventoryOf(...devices) {
  const entries = devices.flatMap((files, n) =>
    Object.entries({
      ...{ size: "8192", ro: "0", parents: `scsi ${n}:0:0:1`, "device/vendor": "NETAPP", "device/model": "LUN" },
      ...{ ...named(WWN), ...withSerial("S1"), ...BLANK, ...files },
    }).map(([name, text]) => `sys/block/sd${"abcd"[n]}/${name}\n${`${text}`.replace(/^/gm, " ")}\n`),
  );
  return parseInventory(`bootsmith-inventory 1\n${entries.join("")}end\n`);
}

function chosen(inventory, choice = undefined) {
  const targets = targetsOf(inventory, { do: "wipe", disk: choice } as never);
  return typeof targets === "string" ? targets : targets.map(({ path }) => path).join(" ");
}

t.test("a disk with two paths is one disk, by any of its names and for a wipe of all", async (t) => {
  const inventory = inventoryOf({}, {}, { ...named(WWN.replace(/2$/, "3")), ...withSerial("S2") });
  t.has(inventory.disks, [{ name: "sda", otherNames: ["sdb"], path: `/dev/disk/by-id/wwn-0x${WWN}` }, { name: "sdc" }]);
  for (const choice of [`/dev/disk/by-id/wwn-0x${WWN}`, "/dev/sdb", { serial: "S1" }, { name: "sdb" }])
    t.equal(chosen(inventory, choice), "/dev/sda");
  t.equal(chosen(inventory), "/dev/sda /dev/sdc");
  t.strictSame(Inventory.parse(inventory), inventory);
  const eui = named("0024a93700001234", 2);
  t.equal(chosen(inventoryOf(eui, eui)), "/dev/sda");
});

t.test("a standby path isn't written, and doesn't leave the disk unproven", async (t) => {
  const inventory = inventoryOf(UNREADABLE, { ro: "1" }, {}, UNREADABLE);
  t.equal(chosen(inventory), "/dev/sdc");
  t.strictSame(lookAt(inventory), { result: "blank" });
});

t.test("samples that the report's limit cut short still agree", async (t) => {
  t.equal(chosen(inventoryOf(holding("01"), { ...holding("01"), samples: "at 0" })), "/dev/sda");
});

t.test("disks that only look alike stay two, and the name that they share chooses neither", async (t) => {
  const both = (files) => [files, files];
  for (const [why, devices] of Object.entries({
    "only a serial": both({ "device/vpd_pg83": "" }),
    "a vendor's own id": both(named("30313233", 0)),
    "a bridge's WWN": both(named("5000000000000001")),
    "a software target's default WWN": both(named("60000000000000000e00000000010001")),
    "a locally assigned name": both(named("3001234567891234")),
    "SATA ports": both({ "ata/port_no": "1" }),
    USB: both({ "usb/serial": "0123456789" }),
    "units of one target": [{}, { parents: "scsi 0:0:0:2" }],
    "another WWN": [{}, named(WWN.replace(/2$/, "3"))],
    "another serial": [{}, withSerial("S2")],
    "another size": [{}, { size: "16384" }],
    "one is blank": [{}, holding("01")],
    "other data": [holding("01"), holding("02")],
  })) {
    const inventory = inventoryOf(...devices);
    t.equal(chosen(inventory), "/dev/sda /dev/sdb", why);
    if (why !== "another WWN") t.match(chosen(inventory, `/dev/disk/by-id/wwn-0x${WWN}`), /^no disk fits/, why);
  }
});
