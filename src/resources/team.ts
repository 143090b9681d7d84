// Roles, named tokens and the audit trail.
import { z } from "zod";
import { time } from "./fields.js";

/** Each may do all that those before it may. */
export const ROLES = ["viewer", "operator", "admin"] as const;
export const Role = z.enum(ROLES);
export type Role = z.output<typeof Role>;

export const Token = z.object({ name: z.string(), role: Role, created: time, createdBy: z.string() });
export type Token = z.output<typeof Token>;

export const FieldChange = z.object({
  path: z.array(z.union([z.string(), z.int()])),
  before: z.unknown().optional().describe("Absent if it is added"),
  after: z.unknown().optional().describe("Absent if it is removed"),
});
export type FieldChange = z.output<typeof FieldChange>;

export const AuditChange = z.object({
  kind: z.string(),
  name: z.string(),
  result: z.string().optional(),
  fields: z.array(FieldChange).optional(),
});
export type AuditChange = z.output<typeof AuditChange>;

export const AuditEntry = z.object({
  id: z.string(),
  time,
  caller: z.string().describe("A token's name"),
  role: Role.optional(),
  address: z.string().optional(),
  action: z.string().describe("Such as apply, reprovision, backup or refused"),
  detail: z.string().optional(),
  changes: z.array(AuditChange),
});
export type AuditEntry = z.output<typeof AuditEntry>;
