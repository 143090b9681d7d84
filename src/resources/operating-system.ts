import { z } from "zod";
import * as field from "./fields.js";

export const OperatingSystem = z
  .strictObject({
    kind: z.literal("OperatingSystem"),
    name: field.name,
    description: field.text.optional(),
    image: z.strictObject({ url: field.text, sha256: field.text.optional() }).optional(),
    configure: field.word("cloud-init", "ignition").optional(),
    boot: z
      .strictObject({
        kernel: field.text,
        initrd: field.list(field.text).optional(),
        args: field.list(field.text).optional(),
      })
      .optional(),
    answers: z.strictObject({ format: field.word("text", "cloud-config", "yaml"), body: z.string() }).optional(),
  })
  .describe("A system that can be installed or booted by name");

export type OperatingSystem = z.output<typeof OperatingSystem>;
