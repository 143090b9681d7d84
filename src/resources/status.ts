import { z } from "zod";
import { Problem } from "../documents/problems.js";
import { ARCHITECTURES, FIRMWARES } from "../net/client.js";
import { Inventory } from "./inventory.js";
import { FieldChange, Role } from "./team.js";

const time = z.iso.datetime();

export const RunState = z.enum(["Pending", "Running", "Succeeded", "Failed", "Cancelled"]);
export type RunState = z.output<typeof RunState>;

const Mismatches = z.array(z.object({ fact: z.string(), expected: z.string(), found: z.string().optional() }));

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

const SystemVersion = z.object({ os: z.string(), version: z.string() });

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
}).extend({
  name: z.string(),
  hardware: HardwareStatus.shape.state.optional(),
  run: z.object({ workflow: z.string(), step: z.int(), steps: z.int(), name: z.string() }).optional(),
});
export type MachineSummary = z.output<typeof MachineSummary>;

export const PoolUse = z.object({
  subnet: z.string(),
  interface: z.string().optional(),
  mode: z.enum(["authoritative", "proxy", "waiting"]),
  range: z.string().optional(),
  addresses: z
    .object({ leased: z.int(), offered: z.int(), reserved: z.int(), free: z.int() })
    .optional()
    .describe("Of the range. offered: or set aside. reserved: fixed addresses, and routers' and servers'"),
});
export type PoolUse = z.output<typeof PoolUse>;

export const Cause = z
  .enum(["rule", "default", "asked", "inventory", "claim", "release"])
  .describe("asked: by `run`. inventory: a rule, a claim or a hardware profile needed it. release: by onRelease");
export type Cause = z.output<typeof Cause>;

export const Run = z
  .object({
    kind: z.literal("Run"),
    name: z.string(),
    machine: z.string(),
    workflow: z.string(),
    cause: Cause,
    rule: z.string().optional(),
    claim: z.string().optional(),
    status: z.object({
      state: RunState,
      message: z.string().optional(),
      opened: time,
      started: time.optional(),
      ended: time.optional(),
      system: SystemVersion.optional().describe("The latest that one of its steps has begun to install or boot"),
      steps: z.array(
        z.object({
          name: z.string(),
          state: RunState,
          attempts: z.int(),
          message: z.string().optional(),
          stage: z
            .enum(["arriving", "looking", "writing", "installing", "booting"])
            .optional()
            .describe("Of an inventory or an install that is running"),
          progress: z.object({ bytes: z.int(), size: z.int() }).optional(),
          exitCode: z.int().optional(),
        }),
      ),
    }),
  })
  .describe("One pass of a machine through a workflow");
export type Run = z.output<typeof Run>;

export const Readiness = z.enum(["Pending", "Ready", "Failed"]);
export type Readiness = z.output<typeof Readiness>;

export const ClaimStatus = z.object({
  phase: z.enum(["Pending", "Bound", "Released"]),
  reasons: z.array(z.string()).describe("Why it has fewer machines than its count"),
  machines: z.array(
    z.object({
      name: z.string(),
      index: z.int(),
      ip: z.string().optional(),
      binding: z.string().describe("Changes whenever the machine's values are asked for afresh"),
      ignition: Readiness,
      run: RunState.optional().describe("Of the claim's workflow, if it has one"),
      message: z.string().optional(),
      providers: z.array(z.object({ name: z.string(), state: Readiness, message: z.string().optional() })),
    }),
  ),
});
export type ClaimStatus = z.output<typeof ClaimStatus>;

export const ProviderValues = z.object({
  machine: z.string(),
  binding: z.string(),
  state: Readiness,
  message: z.string().optional(),
  values: z.record(z.string(), z.unknown()).optional().describe("Only in the answer to a GET"),
});
export type ProviderValues = z.output<typeof ProviderValues>;

export const Logs = z.object({
  items: z.array(
    z.object({
      run: z.string(),
      workflow: z.string(),
      step: z.int().describe("Counted from 1"),
      name: z.string(),
      attempt: z.int(),
      text: z.string().describe("Whole lines of the attempt's output"),
      dropped: z.int().describe("How many bytes before `text` weren't kept"),
      outcome: z.string().optional().describe("Absent while the attempt is under way"),
    }),
  ),
  next: z.string().optional().describe("Give it as `after` to get what follows, now or later"),
});
export type Logs = z.output<typeof Logs>;

export const Lease = z
  .object({
    kind: z.literal("Lease"),
    name: z.string(),
    mac: z.string(),
    ip: z.string(),
    status: z.object({
      state: z.enum(["Active", "Expired", "Released", "Declined"]),
      expires: time,
      subnet: z.string(),
      machine: z.string().optional(),
      hostname: z.string().optional().describe("What its holder last called itself in a DHCP request"),
    }),
  })
  .describe("An address and its latest holder");
export type Lease = z.output<typeof Lease>;

export const AssetStatus = z
  .object({
    state: z.enum(["Pending", "Verifying", "Downloading", "Ready", "Failed"]),
    bytes: z.int().describe("How much of the file is here"),
    size: z.int().optional().describe("Absent until it is known"),
    message: z.string().optional(),
  })
  .describe("The file as the daemon that answers has it");
export type AssetStatus = z.output<typeof AssetStatus>;

export const Event = z.object({
  id: z.int(),
  time,
  level: z.enum(["info", "warn"]),
  type: z.string(),
  message: z.string(),
  machine: z.string().optional(),
  mac: z.string().optional(),
  run: z.string().optional(),
});
export type Event = z.output<typeof Event>;

export const Changes = z.object({
  next: z.string().describe("Give it as `after` in the next call"),
  all: z.boolean().describe("Anything may have changed"),
  macs: z.array(z.string()).describe("Of the machines and leases that changed"),
  types: z.array(z.string()).describe("Of the events, and `claim` or `lease` if one of those changed"),
});
export type Changes = z.output<typeof Changes>;

export const Assumptions = z.strictObject({
  firmware: z.enum(FIRMWARES).optional(),
  arch: z.enum(ARCHITECTURES).optional(),
  subnet: z.string().optional(),
});
export type Assumptions = z.output<typeof Assumptions>;

export const Explanation = z.object({
  machine: z.string(),
  known: z.boolean().describe("False for a MAC that has no record"),
  assumed: z.string().optional().describe("The firmware, architecture and subnet, if they had to be supposed"),
  problems: z.array(z.string()).describe("What has stopped its boot, or would stop the next"),
  running: z
    .object({ workflow: z.string(), step: z.string() })
    .optional()
    .describe("Its started Run. `nextBoot` is for a netboot that comes before this has ended"),
  nextBoot: MachineStatus.shape.nextBoot,
  risky: z.array(z.enum(["approve", "retry"])).describe("The actions that could cost it a system that it may have"),
  plan: z.object({ workflow: z.string(), steps: z.array(z.string()), loader: z.string().optional() }).optional(),
  progress: Progress.optional(),
  available: MachineStatus.shape.available,
  reasons: MachineStatus.shape.reasons,
  hardware: HardwareStatus.optional(),
  rules: z.array(
    z.object({
      name: z.string(),
      workflow: z.string().optional(),
      enabled: z.boolean(),
      matches: z.boolean(),
      mismatches: Mismatches,
    }),
  ),
  events: z.array(Event).describe("Its timeline: its latest events"),
});
export type Explanation = z.output<typeof Explanation>;

export const Preview = z.object({
  kernel: z.string().optional(),
  initrd: z.array(z.string()),
  args: z.string(),
  files: z.record(z.string(), z.string()).describe("By their paths under the Run's URL"),
});
export type Preview = z.output<typeof Preview>;

const Provision = z.object({
  machine: z.string(),
  workflow: z.string(),
  reason: z.string(),
  ifBlank: z.boolean().optional().describe("Only if a look finds its disks blank"),
  already: z.boolean().describe("It would be so without these resources too"),
});
export type Provision = z.output<typeof Provision>;

const Leftover = z.object({
  kind: z.string(),
  name: z.string(),
  stays: z.string().optional().describe("Why pruning leaves it"),
});
export type Leftover = z.output<typeof Leftover>;

export const describeLeftover = ({ kind, name, stays }: Leftover): string =>
  `${kind} "${name}" is no longer in the site's files, and still exists: ${stays ?? "`apply --prune` deletes it"}`;

export const Applied = z.object({
  results: z.array(
    z.object({
      kind: z.string(),
      name: z.string(),
      result: z.enum(["created", "updated", "unchanged", "adopted", "pruned"]),
      fields: z.array(FieldChange).optional().describe("After a dry run"),
    }),
  ),
  leftovers: z
    .array(Leftover)
    .optional()
    .describe("What an earlier apply of the site made, and its files no longer have"),
  warnings: z.array(Problem),
  provisions: z.array(Provision).optional().describe("After a dry run: the machines that would be provisioned"),
});
export type Applied = z.output<typeof Applied>;

const AssetsPlace = z.object({
  path: z.string(),
  identity: z.string().optional().describe("Its device, inode and time of birth, if it exists"),
});
export type AssetsPlace = z.output<typeof AssetsPlace>;

export const ServerInfo = z.object({
  assets: AssetsPlace.describe("The public folder, which `backup` and `export` keep out of"),
  version: z.string(),
  interfaces: z.array(z.object({ name: z.string(), address: z.string() })),
  ports: z.object({ dhcp: z.int(), pxe: z.int(), tftp: z.int(), http: z.int(), nbd: z.int() }),
});
export type ServerInfo = z.output<typeof ServerInfo>;

export const Faults = z.array(z.object({ part: z.string(), message: z.string() }));

export const ServerView = ServerInfo.extend({
  access: Role.describe("The role of the caller's token"),
  faults: Faults,
  daemons: z
    .array(z.object({ addresses: z.array(z.string()), leads: z.boolean() }))
    .describe("On etcd: those that share the store, this one first"),
});
export type ServerView = z.output<typeof ServerView>;

export const Finding = z.object({
  check: z.enum([
    "daemon",
    "settings",
    "interface",
    "ports",
    "privileges",
    "data",
    "dhcp",
    "resources",
    "loaders",
    "assets",
    "discovery",
  ]),
  result: z.enum(["ok", "note", "problem"]),
  message: z.string().describe("For a problem, with its remedy"),
});
export type Finding = z.output<typeof Finding>;
