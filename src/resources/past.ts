// What `export` writes for the state that a daemon gathers by itself. It is acted on once, and not kept as written.
import { z } from "zod";
import { ARCHITECTURES, FIRMWARES } from "../net/client.js";
import * as field from "./fields.js";
import { Inventory } from "./inventory.js";

const fact = field.textual(z.string().regex(/^[^\p{Cc}]{1,255}$/u, "must be one line of up to 255 characters"));

export const MachinePast = z
  .strictObject({
    declared: field.boolean.optional().describe("False for one that registered itself"),
    approved: field.boolean.optional().describe("Default: whether it is declared"),
    separate: field.boolean.optional().describe("It was approved although another machine has its UUID"),
    uuids: field.list(z.guid().toLowerCase()).check(z.maxLength(64)).optional().describe("Others that it has shown"),
    netbooted: z
      .strictObject({
        firmware: z.enum(FIRMWARES).optional(),
        arch: z.enum(ARCHITECTURES).optional(),
        uuid: z.guid().toLowerCase().optional(),
        model: fact.optional(),
        serial: fact.optional(),
      })
      .optional()
      .describe("What its firmware said"),
    nics: field.list(field.mac).check(z.maxLength(64)).optional().describe("NICs that it reported, not yet trusted"),
    inventory: Inventory.optional().describe("One that was PUT"),
    failure: field.text.optional().describe("It is stopped until `retry`"),
    failureKind: z.enum(["occupied", "look"]).optional().describe("Its look found something, or proved nothing"),
    chosen: field.boolean.optional().describe("With nothing to do, it waits rather than boots its disk"),
    heldByHand: field.boolean.optional().describe("Its hold stays when a file doesn't mention one"),
    diskless: field.boolean.optional(),
    writer: field.name.optional().describe("The `always` workflow whose scratch disk a diskless machine has"),
    released: field.boolean.optional(),
    rulesRun: field.list(field.text).optional().describe("Rules whose `once` workflow has succeeded on it"),
  })
  .describe("What another server knew of the machine, as `export` writes it");
export type MachinePast = z.output<typeof MachinePast>;

const Member = z.strictObject({
  name: field.name,
  index: z.int().min(0),
  address: z.strictObject({ ip: field.address, mac: field.mac }).optional(),
  done: field.name.optional().describe("The claim's workflow, if it has succeeded on this machine"),
  ownsSystem: field.boolean.optional().describe("Its system is the claim's, so onRelease runs. Default: `done`"),
});

export const ClaimPast = z
  .strictObject({
    released: field.boolean.optional(),
    machines: z.array(Member).optional(),
    vacated: field.list(field.name).optional().describe("Machines that were released one by one"),
    replaced: field.list(field.name).optional().describe("Machines that were released with --replace"),
    nextIndex: z.int().min(0).optional(),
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
