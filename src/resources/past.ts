// The `past` field, in which `export` writes what a daemon has learned by itself. It is applied once, and not stored.
import { z } from "zod";
import { ARCHITECTURES, FIRMWARES } from "../net/client.js";
import * as field from "./fields.js";
import { Inventory } from "./inventory.js";

const fact = field.textual(z.string().regex(/^[^\p{Cc}]{1,255}$/u, "must be one line of up to 255 characters"));

export const MachinePast = z
  .strictObject({
    declared: field.boolean
      .optional()
      .describe("False if it registered itself, so that your own files can still adopt it"),
    approved: field.boolean.optional().describe("Whether it is approved. Default: whether it is declared"),
    separate: field.boolean.optional().describe("It was approved although another machine has its UUID"),
    uuids: field
      .list(z.guid().toLowerCase())
      .check(z.maxLength(64))
      .optional()
      .describe("Other UUIDs that it has shown"),
    netbooted: z
      .strictObject({
        firmware: z.enum(FIRMWARES).optional(),
        arch: z.enum(ARCHITECTURES).optional(),
        uuid: z.guid().toLowerCase().optional(),
        model: fact.optional(),
        serial: fact.optional(),
      })
      .optional()
      .describe("What its firmware reported"),
    nics: field
      .list(field.mac)
      .check(z.maxLength(64))
      .optional()
      .describe("NICs that it reported, and that aren't trusted yet"),
    inventory: Inventory.optional().describe("An inventory that was PUT"),
    failure: field.text.optional().describe("Why it is stopped until `retry`"),
    failureKind: z
      .enum(["occupied", "look"])
      .optional()
      .describe("`occupied`: a disk held something. `look`: its disks couldn't be checked"),
    chosen: field.boolean
      .optional()
      .describe("A rule or a claim has chosen it, so it polls when it has nothing to run"),
    heldByHand: field.boolean
      .optional()
      .describe("Its `hold` is from `bootsmith hold`, and stays when a file doesn't mention one"),
    diskless: field.boolean.optional().describe("It is `Diskless`"),
    writer: field.name.optional().describe("The `always` workflow whose scratch disk a diskless machine has"),
    released: field.boolean.optional().describe("It is `Released`"),
    rulesRun: field.list(field.text).optional().describe("The rules whose `once` workflow has succeeded on it"),
  })
  .describe("What another server knew of the machine, as `export` writes it");
export type MachinePast = z.output<typeof MachinePast>;

const Member = z.strictObject({
  name: field.name.describe("The machine's name"),
  index: z.int().min(0).describe("Its index in the claim"),
  address: z.strictObject({ ip: field.address, mac: field.mac }).optional().describe("The address that is kept for it"),
  done: field.name.optional().describe("The claim's workflow, if that has succeeded on it"),
  ownsSystem: field.boolean
    .optional()
    .describe(
      "Its system is the claim's, so a release gives that up and runs `onRelease`. Default: whether `done` is given",
    ),
});

export const ClaimPast = z
  .strictObject({
    released: field.boolean.optional().describe("The claim is `Released`"),
    machines: z.array(Member).optional().describe("The machines that it has"),
    vacated: field.list(field.name).optional().describe("Machines that were released one by one"),
    replaced: field.list(field.name).optional().describe("Machines that were released with `--replace`"),
    nextIndex: z.int().min(0).optional().describe("The first index that was never given"),
  })
  .superRefine(({ released, machines = [] }, context) => {
    if (released && machines.length > 0)
      context.addIssue({ code: "custom", path: ["machines"], message: "a released claim has none" });
    const indexes = new Set<number>();
    machines.forEach(({ index }, at) => {
      if (indexes.has(index))
        context.addIssue({ code: "custom", path: ["machines", at, "index"], message: `${index} is given twice` });
      indexes.add(index);
    });
  })
  .describe("What the claim held on another server, as `export` writes it");
export type ClaimPast = z.output<typeof ClaimPast>;
