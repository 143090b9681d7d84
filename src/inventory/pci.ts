import { atMost, type Entry } from "./report.js";

// Mass storage but for floppy controllers, SD hosts, and Fibre Channel. Intel's VMD has the class of a RAID controller.
const STORAGE_CLASS = /^0x(01(?!02)|0805|0c04)/;
// These drivers only keep a device free for a guest.
const PLACEHOLDERS = ["vfio-pci", "pci-stub", "pciback"];

const devicesOf = (report: Entry): Entry[] =>
  atMost(1024, "PCI devices", report.list("sys/bus/pci/devices")).map(([, device]) => device);

function idOf(device: Entry): string[] {
  const ids = ["vendor", "device"].map((file) => device.matching(file, /^0x[0-9a-f]{4}$/, "a PCI id")?.slice(2));
  return ids.every(Boolean) ? [ids.join(":")] : [];
}

export const pciOf = (report: Entry): string[] => devicesOf(report).flatMap(idOf);

function hidesDisks(device: Entry): boolean {
  if (!STORAGE_CLASS.test(device.raw("class"))) return false;
  const driver = device.text("driver");
  // In its RAID mode, Intel RST puts NVMe drives behind the SATA controller, where ahci can only count them.
  return !driver || PLACEHOLDERS.includes(driver) || Boolean(device.number("remapped_nvme"));
}

export function driverlessOf(report: Entry): string[] | undefined {
  const ids = new Set(devicesOf(report).filter(hidesDisks).flatMap(idOf));
  return ids.size > 0 ? [...ids] : undefined;
}
