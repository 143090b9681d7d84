import { z } from "zod";
import { time } from "./fields.js";

export const PoolUse = z.object({
  subnet: z.string(),
  interface: z.string().optional(),
  mode: z.enum(["authoritative", "proxy", "waiting"]),
  range: z.string().optional(),
  addresses: z
    .object({ leased: z.int(), offered: z.int(), reserved: z.int(), free: z.int() })
    .optional()
    .describe(
      "The range's addresses. `offered` includes those set aside. `reserved` is fixed addresses, routers and servers",
    ),
});
export type PoolUse = z.output<typeof PoolUse>;

export const Lease = z
  .object({
    kind: z.literal("Lease"),
    name: z.string(),
    mac: z.string().describe("The holder's MAC"),
    ip: z.string().describe("The address, which is also the lease's name"),
    status: z.object({
      state: z.enum(["Active", "Expired", "Released", "Declined"]).describe("Its state"),
      expires: time.describe("When it ends"),
      subnet: z.string().describe("Its network"),
      machine: z.string().optional().describe("The holder's machine"),
      hostname: z.string().optional().describe("What its holder last called itself in a DHCP request"),
    }),
  })
  .describe("An address and its latest holder");
export type Lease = z.output<typeof Lease>;
