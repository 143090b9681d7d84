import type { Inventory } from "./inventory.js";
import { atMost, clean, known, type Entry } from "./report.js";

// An arm64 kernel gives no name, only the implementer's and the part's numbers. These are Arm's own.
const ARM = "0x41";
const ARM_PARTS = new Map([
  ["0xd03", "Cortex-A53"],
  ["0xd05", "Cortex-A55"],
  ["0xd07", "Cortex-A57"],
  ["0xd08", "Cortex-A72"],
  ["0xd09", "Cortex-A73"],
  ["0xd0b", "Cortex-A76"],
  ["0xd0c", "Neoverse-N1"],
  ["0xd40", "Neoverse-V1"],
  ["0xd41", "Cortex-A78"],
  ["0xd49", "Neoverse-N2"],
  ["0xd4f", "Neoverse-V2"],
]);

/** Each different value that some processor has for the key. */
function values(report: Entry, key: string): string[] {
  const pattern = new RegExp(`^(?:${key})\\s*:(.*)`);
  return (report.at("proc/cpuinfo")?.lines ?? []).flatMap((line) => pattern.exec(line)?.[1]?.trim() ?? []);
}

function modelOf(report: Entry): string | undefined {
  const implementer = values(report, "CPU implementer")[0] ?? "";
  const parts = values(report, "CPU part").map(
    (part) => (implementer === ARM ? ARM_PARTS.get(part) : undefined) ?? `${implementer}:${part}`,
  );
  return clean((parts.length > 0 ? parts : values(report, "model name|uarch")).join(" + "));
}

/** The flags that every processor has. */
function flagsOf(report: Entry): string[] | undefined {
  const lists = values(report, "flags|Features").map((line) => new Set(line.split(/\s+/)));
  const flags = lists[0] && [...lists[0]].filter((flag) => /^[\w.-]{1,40}$/.test(flag));
  return flags && atMost(1024, "CPU flags", flags).filter((flag) => lists.every((list) => list.has(flag)));
}

export function cpuOf(report: Entry): Inventory["cpu"] {
  const siblings = report.at("sys/devices/system/cpu/siblings")?.lines ?? [];
  const cpu = known({
    cores: new Set(siblings).size || undefined,
    threads: siblings.length || undefined,
    model: modelOf(report),
    flags: flagsOf(report)?.sort(),
  });
  return Object.keys(cpu).length > 0 ? cpu : undefined;
}

function kernelIsAtLeast(report: Entry, major: number, minor: number): boolean {
  const [a = 0, b = 0] = report.raw("proc/sys/kernel/osrelease").split(/\D/, 2).map(Number);
  return a > major || (a === major && b >= minor);
}

export function virtualizationOf(report: Entry, x86Flags: readonly string[] | undefined): boolean | undefined {
  if (report.has("sys/class/misc/kvm")) return true;
  if (!x86Flags) return undefined;
  const intel = x86Flags.includes("vmx");
  if (!intel && !x86Flags.includes("svm")) return false;
  // Older kernels show the flag even when the firmware has switched the feature off.
  if (intel ? kernelIsAtLeast(report, 5, 6) : kernelIsAtLeast(report, 6, 7)) return true;
  // On an older kernel, KVM's core without its device means that the vendor's module was tried, and refused.
  return report.has("sys/module/kvm") ? false : undefined;
}
