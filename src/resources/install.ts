// The admin API's side of `bootsmith install`.
import { z } from "zod";
import { unixLines } from "../text/line-ends.js";
import * as field from "./fields.js";
import { Inventory } from "./inventory.js";
import { Install } from "./steps.js";
import { Template } from "./template.js";

export const InstallRequest = Install.pick({ os: true, version: true, disk: true, user: true, sshKeys: true }).extend({
  name: field.name.optional().describe("A name for a machine that isn't declared yet"),
  config: Template.shape.body.overwrite(unixLines).optional().describe("The text of a config, which is a template"),
  force: field.boolean.default(false).describe("Erase whatever the machine holds, without checking its disks"),
});
export type InstallRequest = z.output<typeof InstallRequest>;

export const Installing = z.object({
  machine: z.string(),
  run: z.string().optional().describe("Absent in a dry run"),
  stake: z.string().optional().describe("Why the install needs `force`, as words that follow the machine's name"),
  disk: z
    .union([Inventory.shape.disks.unwrap().out.element, z.string()])
    .optional()
    .describe("In a dry run, by its latest inventory: the disk that the system would go on, or why none would do"),
});
export type Installing = z.output<typeof Installing>;

export const Preparation = z
  .object({
    state: z.enum(["Ready", "Preparing", "Failed"]),
    message: z.string(),
    bytes: z.int().optional(),
    size: z.int().optional(),
  })
  .describe("Whether the daemon has all that an install needs: the system's files, and the discovery OS");
export type Preparation = z.output<typeof Preparation>;
