// Answers to questions about the whole site. Asking one changes nothing.
import { z } from "zod";
import { Lease } from "./address-status.js";
import { DiskState } from "./status.js";

export const ClaimPreview = z.object({
  machines: z.int().describe("How many there are, or with candidates how many of those exist"),
  fit: z.int().describe("How many of them fit"),
  available: z.int().describe("How many of those a claim could have now"),
  undecided: z.int().describe("How many more may fit, once their inventory is taken"),
  takes: z
    .array(z.object({ name: z.string(), disk: DiskState, holds: z.string().optional(), erased: z.boolean() }))
    .describe("The first `count` that are available. erased: the workflow may write its disk without a look"),
  unavailable: z
    .array(z.object({ name: z.string(), reasons: z.array(z.string()) }))
    .describe("The first ten that fit and aren't available"),
  unknown: z.array(z.string()).describe("The candidates that no machine answers to"),
});
export type ClaimPreview = z.output<typeof ClaimPreview>;

export const ReleasePreview = z.object({
  items: z.array(
    z.object({
      name: z.string(),
      holds: z.string().optional().describe("What is known to be on its disks"),
      cancels: z.string().optional().describe("The workflow of its open Run"),
      runs: z.string().optional().describe("The workflow that it runs at its next netboot"),
      disk: z
        .enum(["erased", "erasedIfBlank", "reusable", "kept"])
        .describe(
          "erased: that workflow may write it. erasedIfBlank: after a look. reusable: it stays until another claim overwrites it",
        ),
    }),
  ),
});
export type ReleasePreview = z.output<typeof ReleasePreview>;

export const AddressUse = z.object({
  address: z.string(),
  state: z
    .enum(["Leased", "Fixed", "Declined", "Offered", "Server", "Reserved", "Expired", "Free", "Unmanaged", "Outside"])
    .describe(
      "Expired: free, and its last holder is known. Unmanaged: in a network, but not given out. Outside: in no network",
    ),
  message: z.string(),
  subnet: z.string().optional(),
  machine: z.string().optional().describe("The machine that has it, or had it last"),
  mac: z.string().optional(),
  fixedFor: z.string().optional().describe("The machine whose fixed address it is"),
  lease: Lease.optional().describe("Its latest, in force or not"),
});
export type AddressUse = z.output<typeof AddressUse>;

const Matched = z.object({ count: z.int(), machines: z.array(z.string()).describe("The first `limit`, by name") });
export type Matched = z.output<typeof Matched>;

export const RuleSurvey = z.object({
  machines: z.int(),
  items: z
    .array(Matched.extend({ name: z.string() }))
    .describe("In the order in which rules are tried. One that isn't enabled matches nothing"),
  rest: Matched.describe("The machines that no rule gives a workflow"),
});
export type RuleSurvey = z.output<typeof RuleSurvey>;
