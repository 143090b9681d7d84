// What an apply did, or would do.
import { z } from "zod";
import { Problem } from "../documents/problems.js";
import { FieldChange } from "./team.js";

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
