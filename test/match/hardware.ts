import type { Inventory } from "../../src/inventory/inventory.js";
import { inventoryFact } from "../../src/match/facts.js";
import { compileMatch, describeMismatch } from "../../src/match/matcher.js";

export const GIB = 2 ** 30;

export const SSD = {
  name: "sda",
  size: 500_107_862_016,
  rotational: false,
  removable: false,
  model: "Samsung SSD",
  serial: "S1",
  path: "/dev/disk/by-id/ata-Samsung_SSD_S1",
  links: ["/dev/disk/by-id/ata-Samsung_SSD_S1", "/dev/disk/by-path/pci-0000:00:1f.2-ata-1"],
};
export const HDD = { name: "sdb", size: 4_000_787_030_016, rotational: true, removable: false, serial: "W2" };

export const SERVER: Inventory = {
  serial: "ABC123",
  manufacturer: "Dell Inc.",
  model: "PowerEdge R640",
  cpu: { cores: 4, threads: 8, model: "Xeon Silver 4112", flags: ["aes", "avx2", "vmx"] },
  memory: 16 * GIB,
  disks: [SSD, HDD],
  nics: [
    { name: "eth0", mac: "52:54:00:ab:cd:ef", speed: 1000, driver: "e1000" },
    { name: "eth1", mac: "52:54:00:ab:cd:f0", driver: "ixgbe" },
  ],
  pci: ["8086:100e", "10de:2204", "10de:2204"],
  virtualization: true,
  secureBoot: false,
  tpm: true,
  bios: { version: "2.10" },
};

/** Why an inventory fails a match, which must have no fault. */
export function reasons(match, inventory = SERVER) {
  const matcher = compileMatch(match, (path, message) => {
    throw new Error(`${path.join(".")}: ${message}`);
  });
  const facts = (name) => inventoryFact(inventory, name);
  const mismatches = matcher.mismatches(facts);
  if (matcher.matches(facts) !== (mismatches.length === 0)) throw new Error("matches and mismatches disagree");
  return mismatches.map(describeMismatch);
}
