// A machine's status.
import { z } from "zod";
import { ARCHITECTURES, FIRMWARES } from "../net/client.js";
import { Inventory } from "./inventory.js";
import { PowerStatus } from "./power-status.js";
import { SystemVersion } from "./run-status.js";

const time = z.iso.datetime();

export const Mismatches = z.array(z.object({ fact: z.string(), expected: z.string(), found: z.string().optional() }));

export const HardwareStatus = z
  .object({
    profile: z.string(),
    state: z.enum(["Unknown", "Passed", "Warning", "Failed"]).describe("Unknown until there is inventory to judge"),
    mismatches: Mismatches,
  })
  .describe("Its latest inventory against its hardware profile as that is now");
export type HardwareStatus = z.output<typeof HardwareStatus>;

export const Stage = z.enum([
  "offer",
  "lease",
  "loader",
  "script",
  "kernel",
  "config",
  "agent",
  "done",
  "failed",
  "waiting",
  "disk",
]);
export type Stage = z.output<typeof Stage>;

export const Progress = z
  .object({
    stage: Stage,
    since: time,
    stall: z.string().optional().describe("If the next stage is overdue: what is missing, and the likely cause"),
  })
  .describe("How far its latest boot has come, as the daemon that answers has seen it since it started");
export type Progress = z.output<typeof Progress>;

export const DiskState = z
  .enum(["unknown", "blank", "occupied", "touched", "probablyInstalled", "installed", "leftByClaim"])
  .describe("What is known of its disks. touched: an install began. probablyInstalled: it only never called back");
export type DiskState = z.output<typeof DiskState>;

export const STATES = [
  "Idle",
  "Unapproved",
  "Held",
  "Pending",
  "Running",
  "Failed",
  "Occupied",
  "Diskless",
  "Provisioned",
  "Claimed",
  "Released",
] as const;

export const MachineStatus = z.object({
  state: z.enum(STATES),
  nextBoot: z
    .object({
      action: z.enum(["run", "wait", "disk"]),
      reason: z.string(),
    })
    .describe("What the machine would do if it netbooted now, and why"),
  available: z.boolean().describe("Whether a claim could have it"),
  reasons: z.array(z.string()).describe("Why it isn't available"),
  claim: z.string().optional(),
  declared: z.boolean(),
  approved: z.boolean(),
  provisioned: z.boolean(),
  disk: DiskState,
  consent: z
    .enum(["reprovision", "retry", "force"])
    .optional()
    .describe("What lets its disk be overwritten without a look. `cancel` takes it back"),
  system: SystemVersion.extend({
    user: z.string().optional(),
    address: z.string().optional().describe("From which it called back"),
    hostKeys: z.array(z.object({ type: z.string(), fingerprint: z.string(), key: z.string() })),
  })
    .optional()
    .describe("What an `install` step has put on it, or what it runs without a disk"),
  root: SystemVersion.extend({ size: z.int(), used: z.int().describe("Bytes on the server's disk") })
    .optional()
    .describe("Its persistent root"),
  simulated: z.boolean().optional().describe("`bootsmith simulate` made it up"),
  netbooted: z.boolean(),
  labels: z.record(z.string(), z.string()).describe("Its own labels, over those that rules give it"),
  macs: z.array(z.string()).describe("Its own, then those that inventory found"),
  ip: z.string().optional(),
  vendor: z.string().optional(),
  reportedHostname: z.string().optional().describe("What it last called itself in a DHCP request"),
  arch: z.enum(ARCHITECTURES).optional(),
  firmware: z.enum(FIRMWARES).optional(),
  uuid: z.string().optional(),
  model: z.string().optional(),
  serial: z.string().optional(),
  subnet: z.string().optional(),
  circuitId: z.string().optional(),
  run: z.string().optional().describe("The name of its latest Run"),
  progress: Progress.optional(),
  power: PowerStatus.optional(),
  firstSeen: time.optional(),
  lastSeen: time.optional(),
  hardware: HardwareStatus.optional(),
  inventoried: time.optional(),
  inventory: Inventory.optional(),
});
export type MachineStatus = z.output<typeof MachineStatus>;

export const MachineSummary = MachineStatus.pick({
  state: true,
  macs: true,
  ip: true,
  vendor: true,
  model: true,
  reportedHostname: true,
  simulated: true,
  arch: true,
  labels: true,
  claim: true,
  progress: true,
  power: true,
  consent: true,
}).extend({
  name: z.string(),
  hostname: z.string().optional().describe("The one that it is declared with"),
  hold: z.boolean().optional(),
  site: z.string().optional().describe("The site whose files declare it"),
  problem: z.string().optional().describe("Why it has failed, or what its Run, its power or its boot is stuck on"),
  addresses: z.array(
    z.object({
      ip: z.string(),
      mac: z.string(),
      state: z
        .enum(["leased", "fixed", "observed", "ended"])
        .describe("observed: another DHCP server gave it. ended: its lease expired or was released"),
      expires: time.optional(),
    }),
  ),
  hardware: HardwareStatus.shape.state.optional(),
  run: z.object({ workflow: z.string(), step: z.int(), steps: z.int(), name: z.string() }).optional(),
});
export type MachineSummary = z.output<typeof MachineSummary>;
