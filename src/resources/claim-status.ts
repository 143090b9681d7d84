import { z } from "zod";
import { RunState } from "./run-status.js";

export const Readiness = z.enum(["Pending", "Ready", "Failed"]);
export type Readiness = z.output<typeof Readiness>;

export const ClaimStatus = z.object({
  phase: z.enum(["Pending", "Bound", "Released"]).describe("`Pending` while it lacks machines"),
  reasons: z.array(z.string()).describe("Why it has fewer machines than its count"),
  machines: z
    .array(
      z.object({
        name: z.string().describe("The machine's name"),
        index: z.int().describe("Its index in the claim, which never changes"),
        ip: z.string().optional().describe("Its address"),
        binding: z
          .string()
          .describe("The id that a provider's webhook is given. It changes whenever the values are asked for again"),
        ignition: Readiness.describe("Whether its config has been rendered and frozen"),
        run: RunState.optional().describe("The state of the claim's workflow on it, if there is one"),
        message: z.string().optional().describe("What it waits for, or what failed"),
        failure: z.string().optional().describe("What has stopped the machine, until `retry`"),
        providers: z
          .array(z.object({ name: z.string(), state: Readiness, message: z.string().optional() }))
          .describe("The state of each provider"),
      }),
    )
    .describe("The machines that it has"),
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
