import { z } from "zod";
import { ARCHITECTURES, FIRMWARES } from "../net/client.js";
import { Event } from "./event-types.js";
import { PowerStatus } from "./power-status.js";
import { HardwareStatus, MachineStatus, Mismatches, Progress } from "./status.js";

export const Assumptions = z.strictObject({
  firmware: z.enum(FIRMWARES).optional().describe("Suppose that it boots with this firmware"),
  arch: z.enum(ARCHITECTURES).optional().describe("Suppose that it has this architecture"),
  subnet: z.string().optional().describe("Suppose that it is on this network"),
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
  overwrittenBy: z
    .string()
    .optional()
    .describe("The workflow that would write its disks without a look, were it approved, retried and not held"),
  plan: z.object({ workflow: z.string(), steps: z.array(z.string()), loader: z.string().optional() }).optional(),
  progress: Progress.optional(),
  power: PowerStatus.optional(),
  available: MachineStatus.shape.available,
  reasons: MachineStatus.shape.reasons,
  hardware: HardwareStatus.optional(),
  checks: z
    .array(Mismatches.element.extend({ holds: z.boolean() }))
    .optional()
    .describe("Each condition of its hardware profile"),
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

export const EditPreview = z.object({
  overwrittenBy: z
    .string()
    .optional()
    .describe("The workflow that, because of this edit, may write the machine's disks without a look"),
});
export type EditPreview = z.output<typeof EditPreview>;
