import { z } from "zod";
import { WAYS } from "./power.js";

const time = z.iso.datetime();

/** What people can ask for by name. */
export const POWER_VERBS = ["on", "off", "cycle", "status"] as const;
export type PowerVerb = (typeof POWER_VERBS)[number];

export const PowerAction = z
  .enum([...POWER_VERBS, "reboot", "netboot"])
  .describe("reboot: switch on or cycle, and boot from the network. netboot: only set the next boot to the network");
export type PowerAction = z.output<typeof PowerAction>;

export const PowerStatus = z
  .object({
    via: z.enum(WAYS),
    rule: z.string().optional().describe("The Rule that gives the settings"),
    canSwitchOff: z.boolean().describe("If not, `off` and `cycle` are refused, and a reboot only switches it on"),
    state: z.enum(["on", "off", "unknown"]),
    since: time.optional().describe("When it was first found in that state"),
    pending: z
      .object({
        action: PowerAction,
        since: time,
        by: z.string().optional(),
        waits: z.boolean().optional().describe("It has failed, and is tried again once the state can be read"),
      })
      .optional(),
    failure: z
      .object({
        action: PowerAction,
        kind: z.enum(["credentials", "unreachable", "refused", "settings"]),
        message: z.string(),
        time,
      })
      .optional()
      .describe("Of the latest attempt"),
  })
  .describe("Absent if neither the machine nor a Rule gives `power`");
export type PowerStatus = z.output<typeof PowerStatus>;

/** As what is done to a machine, to follow "being" or "can't be". */
export const POWER_DEEDS: Record<PowerAction, string> = {
  on: "switched on",
  off: "switched off",
  cycle: "power-cycled",
  status: "asked for its power state",
  reboot: "rebooted",
  netboot: "set to boot from the network",
};

export const describePowerFailure = ({ action, message }: { action: PowerAction; message: string }): string =>
  `it can't be ${POWER_DEEDS[action]}: ${message}`;
