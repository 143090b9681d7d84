import { z } from "zod";

export const Limits = z.strictObject({
  machines: z.int().min(1).default(100_000).describe("The most machines that the registry holds"),
  connections: z.int().min(1).default(8192).describe("The most HTTP connections on each interface"),
  transfers: z.int().min(1).default(4096).describe("The most TFTP transfers on each interface"),
});

export type Limits = z.output<typeof Limits>;
