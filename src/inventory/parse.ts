import { parseArch, type Arch } from "../net/client.js";
import { cpuOf, virtualizationOf } from "./cpu.js";
import { disksOf } from "./disks.js";
import type { Inventory } from "./inventory.js";
import { installedMemory } from "./memory.js";
import { nicsOf } from "./nics.js";
import { driverlessOf, pciOf } from "./pci.js";
import { productOf } from "./product.js";
import { known, readReport, type Entry } from "./report.js";

export { InventoryError, MAX_REPORT_BYTES } from "./report.js";

function archOf(report: Entry): Arch | undefined {
  const machine = report.text("proc/sys/kernel/arch") ?? "";
  return parseArch(machine.replace(/^i[456]86$/, "i386").replace(/^armv\d.*/, "arm"));
}

function secureBootOf(report: Entry): boolean | undefined {
  if (!report.has("sys/firmware")) return undefined;
  if (!report.has("sys/firmware/efi")) return false;
  // Four bytes of attributes come first.
  const value = report.bytes("sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")[4];
  if (value !== undefined) return value === 1;
  // Firmware that lacks Secure Boot lacks the variable, but no variable shows unless efivarfs is mounted.
  return report.list("sys/firmware/efi/efivars").some(([name]) => name.startsWith("BootCurrent-")) ? false : undefined;
}

function tpmOf(report: Entry): boolean | undefined {
  // The firmware's table tells of a TPM whose driver isn't loaded.
  if (report.list("sys/class/tpm").length > 0 || report.has("sys/firmware/acpi/tables/TPM2")) return true;
  return report.has("sys/class/tpm") ? false : undefined;
}

/** Interprets what the agent's `collect_inventory` prints. Throws InventoryError for a malformed report. */
export function parseInventory(text: string): Inventory {
  const report = readReport(text);
  const arch = archOf(report);
  const cpu = cpuOf(report);
  return known({
    arch,
    ...productOf(report),
    cpu,
    memory: installedMemory(report),
    disks: report.has("sys/block") ? disksOf(report) : undefined,
    nics: report.has("sys/class/net") ? nicsOf(report) : undefined,
    pci: report.has("sys/bus/pci") ? pciOf(report) : undefined,
    driverless: driverlessOf(report),
    probing: report.has("run/bootsmith-probing") || undefined,
    virtualization: virtualizationOf(report, arch === "x86_64" || arch === "i386" ? cpu?.flags : undefined),
    secureBoot: secureBootOf(report),
    tpm: tpmOf(report),
  });
}
