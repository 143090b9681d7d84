import { z } from "zod";
import { RunState } from "./run-status.js";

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
      failure: z.string().optional().describe("What has stopped the machine, until `retry`"),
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
