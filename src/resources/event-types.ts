import { z } from "zod";
import { time } from "./fields.js";

// prettier-ignore
export const EVENT_TYPES = [
  // Addresses.
  "leased", "released", "declined", "offered", "nak", "unanswered", "overloaded", "pool-full",
  "address-in-use", "address-taken", "other-server", "next-server", "options-left-out",
  // Netboots.
  "registered", "netboot", "unbootable", "file", "not-found", "script", "script-refused", "menu", "kernel",
  "config", "stalled", "not-ready", "occupied", "root-failed",
  "inventory", "inventory-changed", "hardware", "nic-joined", "nic-shared",
  "run-opened", "run-succeeded", "run-failed", "run-cancelled", "step-started", "step-taken", "step-warning", "step-failed",
  "disk", "written",
  // What people ask for.
  "applied", "deleted", "edited", "approve", "retry", "reprovision", "cancel", "unquarantine", "reloaded",
  // Power.
  "power-asked", "power", "power-failed",
  // Claims.
  "claimed", "unclaimed", "claim-bound", "claim-released", "provider", "config-ready", "config-failed",
  // Downloads and builds.
  "asset-download", "asset-progress", "asset-ready", "asset-mismatch", "asset-failed",
  "system-progress", "system-ready", "system-removed", "system-failed",
  "loader-download", "loader-failed", "loader-ready", "initrd-build", "initrd-failed", "initrd-ready",
  "discovery-build", "discovery-cancelled", "discovery-failed", "discovery-ready",
  // The daemon.
  "fault", "recovered", "error", "limit", "clock", "daemon", "elected", "webhook-failed",
] as const;

export type EventType = (typeof EVENT_TYPES)[number];

/** A pattern is a type, or the start of one and a star. */
export const fitsType = (pattern: string, type: string): boolean =>
  pattern.endsWith("*") ? type.startsWith(pattern.slice(0, -1)) : pattern === type;

export const Event = z.object({
  id: z.int(),
  time,
  level: z.enum(["info", "warn"]),
  type: z.string(),
  message: z.string(),
  machine: z.string().optional(),
  mac: z.string().optional(),
  run: z.string().optional(),
});
export type Event = z.output<typeof Event>;

export const Changes = z.object({
  next: z.string().describe("Give it as `after` in the next call"),
  all: z.boolean().describe("Anything may have changed"),
  macs: z.array(z.string()).describe("Of the machines and leases that changed"),
  types: z.array(z.string()).describe("Of the events, and `claim` or `lease` if one of those changed"),
});
export type Changes = z.output<typeof Changes>;
