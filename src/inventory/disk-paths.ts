import type { Entry } from "./report.js";

interface Device {
  readonly subsystem: string;
  readonly name: string;
}

/** The disk's device, then each one above it. */
function parentsOf(disk: Entry): Device[] {
  const controllers = [...(disk.at("device")?.children.values() ?? [])].filter((entry) => entry.has("parents"));
  const lines = (controllers.length === 1 ? controllers[0] : disk)?.at("parents")?.lines ?? [];
  return lines.slice(0, 64).map((line) => {
    const [subsystem = "", name = ""] = line.split(" ", 2);
    return { subsystem, name };
  });
}

/**
 * The SCSI parts of a disk's by-path names. None for SAS, Fibre Channel and iSCSI, whose names need more than the
 * report has.
 */
function scsiParts(disk: Entry, parents: Device[]): string[] {
  const [, host, bus, target, lun] = /^(\d+):(\d+):(\d+):(\d+)$/.exec(parents[0]?.name ?? "") ?? [];
  if (!host || !bus || !target || !lun || parents[2]?.name !== `host${host}`) return [];
  const port = disk.number("ata/port_no");
  if (port !== undefined) return [`ata-${port}.${bus === "0" ? target : `${bus}.0`}`, `ata-${port}`];
  if (parents[3]?.name.startsWith("ata")) return [];
  // Host numbers depend on the order of probing, so udev counts from the adapter's first.
  const hosts = (disk.at("hosts")?.lines ?? []).map((name) => Number(name.slice("host".length)));
  const first = hosts.reduce((a, b) => Math.min(a, b), Infinity);
  return first <= Number(host) ? [`scsi-${Number(host) - first}:${bus}:${target}:${lun}`] : [];
}

const SILENT = new Set(["-", "scsi", "virtio", "nvme", "mmc", "mmc_host"]);

/** The way from the machine to the adapter. Of a run of devices on one bus, only the nearest counts. */
function adapterParts(parents: Device[]): string[] {
  const parts: string[] = [];
  for (const [index, { subsystem, name }] of parents.entries()) {
    if (SILENT.has(subsystem) || subsystem === parents[index - 1]?.subsystem) continue;
    if (subsystem === "usb") parts.unshift(`usb-0:${name.slice(name.indexOf("-") + 1)}`);
    else if (subsystem === "pci" || subsystem === "platform") parts.unshift(`${subsystem}-${name}`);
    else return [];
  }
  return parts;
}

/** A disk's names in /dev/disk/by-path, the best first. */
export function pathsOf(name: string, disk: Entry): string[] {
  const parents = parentsOf(disk);
  const adapter = adapterParts(parents).join("-");
  if (!/^(pci|platform)-/.test(adapter)) return [];
  switch (parents[0]?.subsystem) {
    case "scsi":
      return scsiParts(disk, parents).map((part) => `${adapter}-${part}`);
    case "nvme":
      return disk.number("nsid") ? [`${adapter}-nvme-${disk.raw("nsid")}`] : [];
    case "virtio":
      return adapter.startsWith("pci-") && name.startsWith("vd") ? [adapter, `virtio-${adapter}`] : [adapter];
    case "mmc":
      return adapter.startsWith("platform-") ? [adapter] : [];
    default:
      return [];
  }
}
