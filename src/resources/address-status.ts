import { z } from "zod";

const time = z.iso.datetime();

export const PoolUse = z.object({
  subnet: z.string(),
  interface: z.string().optional(),
  mode: z.enum(["authoritative", "proxy", "waiting"]),
  range: z.string().optional(),
  addresses: z
    .object({ leased: z.int(), offered: z.int(), reserved: z.int(), free: z.int() })
    .optional()
    .describe("Of the range. offered: or set aside. reserved: fixed addresses, and routers' and servers'"),
});
export type PoolUse = z.output<typeof PoolUse>;

export const Lease = z
  .object({
    kind: z.literal("Lease"),
    name: z.string(),
    mac: z.string(),
    ip: z.string(),
    status: z.object({
      state: z.enum(["Active", "Expired", "Released", "Declined"]),
      expires: time,
      subnet: z.string(),
      machine: z.string().optional(),
      hostname: z.string().optional().describe("What its holder last called itself in a DHCP request"),
    }),
  })
  .describe("An address and its latest holder");
export type Lease = z.output<typeof Lease>;
