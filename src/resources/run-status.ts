// Runs, with what their steps are served and what they print.
import { z } from "zod";
import { time } from "./fields.js";

export const RunState = z.enum(["Pending", "Running", "Succeeded", "Failed", "Cancelled"]);
export type RunState = z.output<typeof RunState>;

export const SystemVersion = z.object({
  os: z.string().describe("The OperatingSystem's name"),
  version: z.string().describe("Its version"),
});

export const Cause = z
  .enum(["rule", "default", "asked", "inventory", "claim", "release"])
  .describe(
    "What opened it. `asked`: a person. `inventory`: a rule, a claim or a hardware profile needed that. `release`: `onRelease`",
  );
export type Cause = z.output<typeof Cause>;

export const Run = z
  .object({
    kind: z.literal("Run"),
    name: z.string(),
    machine: z.string().describe("The machine's name"),
    workflow: z.string().describe("The Workflow's name"),
    cause: Cause,
    rule: z.string().optional().describe("The Rule that opened it"),
    claim: z.string().optional().describe("The Claim that opened it"),
    status: z.object({
      state: RunState.describe("Its state"),
      message: z.string().optional().describe("What it waits for, or why it ended"),
      opened: time.describe("When it was opened"),
      started: time.optional().describe("When it started"),
      ended: time.optional().describe("When it ended"),
      system: SystemVersion.optional().describe("The latest system that one of its steps began to install or boot"),
      steps: z
        .array(
          z.object({
            name: z.string().describe("The step's name"),
            state: RunState.describe("Its state"),
            attempts: z.int().describe("How many attempts it has had"),
            message: z.string().optional().describe("What it waits for, or why it failed"),
            stage: z
              .enum(["arriving", "looking", "writing", "installing", "booting"])
              .optional()
              .describe("How far a running inventory or install has come"),
            progress: z
              .object({ bytes: z.int(), size: z.int() })
              .optional()
              .describe("How much of an image is written"),
            exitCode: z.int().optional().describe("The exit code that the agent reported"),
          }),
        )
        .describe("Its steps, in order"),
    }),
  })
  .describe("One execution of a workflow on one machine");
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
