import { z } from "zod";
import * as field from "./fields.js";

const fromCommand = (what: string): z.ZodOptional<z.ZodNever> =>
  z.never(`is read by \`bootsmith apply\`; over HTTP, send ${what} as value`).optional();

export const Secret = z
  .strictObject({
    kind: z.literal("Secret"),
    name: field.name,
    // No error quotes it. A number would lose its leading zeros, and a shorter text couldn't be found in a log.
    value: z
      .string("must be text, in quotes if it looks like a number. In a file, valueFile or valueEnv can give it")
      .min(4)
      .max(2 ** 16)
      .describe("Never shown. In a file, `valueFile` or `valueEnv` can name where the command reads it."),
    valueFile: fromCommand("the file's text"),
    valueEnv: fromCommand("the variable's text"),
  })
  .describe("A value that templates see as .secrets.NAME, and that nothing shows");
export type Secret = z.output<typeof Secret>;
