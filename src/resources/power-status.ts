import { z } from "zod";
import { time } from "./fields.js";
import { WAYS } from "./power.js";

/** What people can ask for by name. */
export const POWER_VERBS = ["on", "off", "cycle", "status"] as const;
export type PowerVerb = (typeof POWER_VERBS)[number];

export const PowerAction = z
  .enum([...POWER_VERBS, "reboot", "netboot"])
  .describe("`reboot` switches on or cycles, to boot from the network. `netboot` only sets the next boot");
export type PowerAction = z.output<typeof PowerAction>;

export const PowerStatus = z
  .object({
    via: z.enum(WAYS).describe("How it is switched"),
    rule: z.string().optional().describe("The Rule that gives the settings"),
    canSwitchOff: z.boolean().describe("If false, `off` and `cycle` are refused, and a reboot only switches it on"),
    state: z.enum(["on", "off", "unknown"]).describe("The state that was last read"),
    since: time.optional().describe("When it was first found in that state"),
    pending: z
      .object({
        action: PowerAction,
        since: time.describe("When it was asked for"),
        by: z.string().optional().describe("Who asked for it"),
        waits: z.boolean().optional().describe("It has failed, and is tried again once the state can be read"),
      })
      .optional()
      .describe("The action that has yet to be carried out"),
    failure: z
      .object({
        action: PowerAction,
        kind: z.enum(["credentials", "unreachable", "refused", "settings"]).describe("The kind of failure"),
        message: z.string().describe("Its cause"),
        time: time.describe("When it failed"),
      })
      .optional()
      .describe("Why the latest attempt failed"),
  })
  .describe("Its power state. Absent if neither the machine nor a Rule gives `power`");
export type PowerStatus = z.output<typeof PowerStatus>;

/** Each action as a participle, to follow "being" or "can't be". */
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
