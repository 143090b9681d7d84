// Runs, with what their steps are served and what they print.
import { z } from "zod";

const time = z.iso.datetime();

export const RunState = z.enum(["Pending", "Running", "Succeeded", "Failed", "Cancelled"]);
export type RunState = z.output<typeof RunState>;

export const SystemVersion = z.object({ os: z.string(), version: z.string() });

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

export const Preview = z.object({
  kernel: z.string().optional(),
  initrd: z.array(z.string()),
  args: z.string(),
  files: z.record(z.string(), z.string()).describe("By their paths under the Run's URL"),
});
export type Preview = z.output<typeof Preview>;
