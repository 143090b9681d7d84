import { z } from "zod";
import * as field from "./fields.js";

export const Secret = z
  .strictObject({
    kind: z.literal("Secret"),
    name: field.name,
    // No error quotes it. A number would lose its leading zeros, and a shorter text couldn't be found in a log.
    value: z
      .string("must be text, in quotes if it looks like a number. In a file, valueFile or valueEnv can give it")
      .min(4)
      .max(2 ** 16)
      .describe("The secret, of 4 to 65,536 characters"),
    valueFile: field
      .onlyInFile("the file's text as value")
      .describe("In place of `value`: a file that the command reads, relative to the resource's file"),
    valueEnv: field
      .onlyInFile("the variable's text as value")
      .describe("In place of `value`: an environment variable that the command reads"),
  })
  .describe("A value that templates see as `.secrets.NAME`, and that listings hide");
export type Secret = z.output<typeof Secret>;
