// A machine's status.
import { z } from "zod";
import { ARCHITECTURES, FIRMWARES } from "../net/client.js";
import { time } from "./fields.js";
import { Inventory } from "./inventory.js";
import { PowerStatus } from "./power-status.js";
import { SystemVersion } from "./run-status.js";

export const Mismatches = z.array(z.object({ fact: z.string(), expected: z.string(), found: z.string().optional() }));

export const HardwareStatus = z
  .object({
    profile: z.string().describe("The HardwareProfile's name"),
    state: z.enum(["Unknown", "Passed", "Warning", "Failed"]).describe("`Unknown` until it has an inventory"),
    mismatches: Mismatches.describe("The conditions that fail"),
  })
  .describe("How its latest inventory compares with its current hardware profile");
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
    stage: Stage.describe("The stage that it has reached"),
    since: time.describe("When it reached that stage"),
    stall: z.string().optional().describe("If the next stage is overdue: what is missing, and the likely cause"),
  })
  .describe("How far its latest boot has come, as this daemon has seen since it started");
export type Progress = z.output<typeof Progress>;

export const DiskState = z
  .enum(["unknown", "blank", "occupied", "touched", "probablyInstalled", "installed", "leftByClaim"])
  .describe(
    "What is known of its disks. `touched`: an install began. `probablyInstalled`: only the callback is missing",
  );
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
  state: z.enum(STATES).describe("Its state"),
  nextBoot: z
    .object({
      action: z.enum(["run", "wait", "disk"]).describe("Run a workflow, poll, or boot its disk"),
      reason: z.string().describe("Why, as `explain` says it"),
    })
    .describe("What the machine would do if it netbooted now"),
  available: z.boolean().describe("Whether a claim could have it"),
  reasons: z.array(z.string()).describe("Why it isn't available"),
  claim: z.string().optional().describe("The claim that has it"),
  declared: z.boolean().describe("Whether you declared it"),
  approved: z.boolean().describe("Whether rules may run on it"),
  provisioned: z.boolean().describe("Whether it has a system"),
  disk: DiskState,
  consent: z
    .enum(["reprovision", "retry", "force"])
    .optional()
    .describe("What lets its disk be overwritten without a look. `cancel` takes it back"),
  system: SystemVersion.extend({
    user: z.string().optional().describe("The user who can log in"),
    address: z.string().optional().describe("The address from which it called back"),
    hostKeys: z
      .array(z.object({ type: z.string(), fingerprint: z.string(), key: z.string() }))
      .describe("Its SSH host keys"),
  })
    .optional()
    .describe("The system that an `install` step put on it, or that it runs without a disk"),
  root: SystemVersion.extend({
    size: z.int().describe("Its size, in bytes"),
    used: z.int().describe("The bytes that it takes on the server"),
  })
    .optional()
    .describe("Its persistent root"),
  simulated: z.boolean().optional().describe("`bootsmith simulate` made it up"),
  netbooted: z.boolean().describe("Whether it has ever netbooted"),
  labels: z.record(z.string(), z.string()).describe("Its own labels, over those that rules give it"),
  macs: z.array(z.string()).describe("Its own, then those that inventory found"),
  ip: z.string().optional().describe("Its address"),
  vendor: z.string().optional().describe("The vendor of its MAC"),
  reportedHostname: z.string().optional().describe("What it last called itself in a DHCP request"),
  arch: z.enum(ARCHITECTURES).optional().describe("Its architecture"),
  firmware: z.enum(FIRMWARES).optional().describe("The firmware that it netbooted with"),
  uuid: z.string().optional().describe("Its UUID"),
  model: z.string().optional().describe("Its model"),
  serial: z.string().optional().describe("Its serial number"),
  subnet: z.string().optional().describe("The network on which it was seen"),
  circuitId: z.string().optional().describe("The circuit id from its DHCP relay"),
  run: z.string().optional().describe("The name of its latest Run"),
  progress: Progress.optional(),
  power: PowerStatus.optional(),
  firstSeen: time.optional().describe("When it was first seen"),
  lastSeen: time.optional().describe("When it was last seen"),
  hardware: HardwareStatus.optional(),
  inventoried: time.optional().describe("When its latest inventory was taken"),
  inventory: Inventory.optional().describe("Its latest inventory"),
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
  awaitsSystem: z.boolean().optional().describe("Its Run waits for a system that the daemon is still preparing"),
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
