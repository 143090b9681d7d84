import type { SystemStatus } from "../../resources/catalogue.js";
import type { Claim } from "../../resources/claim.js";
import type { Asset, Machine, Resource } from "../../resources/kinds.js";
import type { OperatingSystem } from "../../resources/operating-system.js";
import type { Lease } from "../../resources/address-status.js";
import type { ClaimStatus } from "../../resources/claim-status.js";
import type { Run } from "../../resources/run-status.js";
import type { AssetStatus } from "../../resources/server-status.js";
import type { MachineStatus } from "../../resources/status.js";
import type { PowerStatus } from "../../resources/power-status.js";
import { stepName } from "../../resources/steps.js";

export type ShownMachine = Machine & { status: MachineStatus };
type ShownAsset = Asset & { status: AssetStatus };
export type ShownClaim = Claim & { status: ClaimStatus };
type ShownSystem = OperatingSystem & { status: SystemStatus };
export type Shown =
  | Exclude<Resource, Machine | Claim | Asset | OperatingSystem>
  | ShownSystem
  | ShownMachine
  | ShownClaim
  | ShownAsset
  | Run
  | Lease;

type Row = Record<string, string | number | undefined>;

function powerCell({ state, pending, failure }: PowerStatus): string {
  const note = failure ? "failed" : pending && `${pending.action} pending`;
  return note ? `${state} (${note})` : state;
}

function rowOf(item: Shown, withPower: boolean): Row {
  const { name } = item;
  switch (item.kind) {
    case "Machine": {
      const { state, claim, ip, arch, firmware, hardware, vendor, progress, simulated, power } = item.status;
      const stage = progress && `${progress.stage}${progress.stall ? " (stalled)" : ""}`;
      return {
        name,
        state,
        stage,
        ...(withPower && { power: power && powerCell(power) }),
        claim,
        mac: item.macs.join(","),
        ip,
        arch,
        firmware,
        hardware: hardware?.state,
        vendor: simulated ? "(pretend)" : vendor,
      };
    }
    case "Claim": {
      const { phase, machines, reasons } = item.status;
      const ready = machines.filter(({ ignition }) => ignition === "Ready").length;
      const message = reasons[0] ?? machines.find((machine) => machine.message)?.message;
      return { name, phase, machines: `${machines.length}/${item.count}`, ready, workflow: item.workflow, message };
    }
    case "Provider":
      // A query may hold a key.
      return { name, url: item.url.replace(/\?.*/s, "?..."), timeout: item.timeout };
    case "Webhook":
      return { name, host: URL.parse(item.url)?.host, events: item.events.join(",") };
    case "Secret":
      return { name, value: item.value };
    case "Run":
      return {
        name,
        machine: item.machine,
        workflow: item.workflow,
        state: item.status.state,
        opened: item.status.opened,
        message: item.status.message,
      };
    case "Lease":
      return {
        ip: item.ip,
        mac: item.mac,
        machine: item.status.machine,
        hostname: item.status.hostname,
        state: item.status.state,
        expires: item.status.expires,
      };
    case "Rule":
      return {
        name,
        priority: item.priority,
        enabled: String(item.enabled),
        workflow: item.workflow,
        match: JSON.stringify(item.match),
      };
    case "Workflow":
      return {
        name,
        repeat: item.repeat,
        steps: item.steps.map(stepName).join(", "),
      };
    case "HardwareProfile":
      return { name, enforce: item.enforce, expect: JSON.stringify(item.expect) };
    case "BootProfile":
      return {
        name,
        kernel: item.kernel,
        ignition: item.ignition,
        arch: item.arch && Object.keys(item.arch).join(","),
      };
    case "Asset": {
      const { state, bytes, size, message } = item.status;
      return { name, path: item.path, state, bytes, size, message };
    }
    case "OperatingSystem": {
      const { architectures, installs, verifiedBy, builtIn, tested, testedWith, downloads } = item.status;
      const here = downloads.map(({ arch, version, state }) => [arch, version, state].filter(Boolean).join(" "));
      const proof =
        tested === "booted"
          ? `booted${testedWith ? `: ${testedWith}` : ""}`
          : "never booted: only its formats are checked";
      return {
        name,
        arch: architectures.join(","),
        installs,
        verified: verifiedBy,
        downloads: here.join(", ") || undefined,
        tested: builtIn || tested ? proof : undefined,
      };
    }
    case "Template":
      return { name, format: item.format, lines: item.body.trimEnd().split("\n").length };
  }
}

export function aligned(rows: readonly (readonly string[])[]): string {
  const widths = (rows[0] ?? []).map((_, column) =>
    rows.reduce((widest, row) => Math.max(widest, row[column]?.length ?? 0), 0),
  );
  const padded = (row: readonly string[]): string[] =>
    row.map((cell, column) => (column === row.length - 1 ? cell : cell.padEnd(widths[column] ?? 0)));
  return rows.map((row) => padded(row).join("  ").trimEnd()).join("\n");
}

/** Aligned columns under a header. */
export function tableOf(items: readonly Shown[]): string {
  const withPower = items.some((item) => item.kind === "Machine" && item.status.power);
  const rows = items.map((item) => rowOf(item, withPower));
  const header = Object.keys(rows[0] ?? {}).map((key) => key.toUpperCase());
  return aligned([header, ...rows.map((row) => Object.values(row).map((cell) => String(cell ?? "-")))]);
}
