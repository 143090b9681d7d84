import type { PowerAction, PowerStatus } from "../../resources/power-status.js";
import type { Table } from "../../store/table.js";
import { byTime, using } from "./keys.js";

/** An entry of the outbox: what has yet to be done to a machine's power. */
export interface PowerOrder {
  readonly id: string;
  readonly action: PowerAction;
  readonly asked: number;
  /** Who asked, in words. */
  readonly by?: string;
  /** When a person last asked, which is worth one more try of a password that was turned down. */
  readonly insisted?: number;
  /** The id of the claim that it is for. */
  readonly claim?: string;
  /** It only switches on again what an abandoned cycle may have switched off. */
  readonly restores?: boolean;
  /** Set before `off` is sent for a cycle, since from then on the machine may be off because of it. */
  readonly cut?: boolean;
  /** When `off` was last about to be sent for this order. */
  readonly offSent?: number;
  /** Set before `on` is sent for a cycle. From then on it never sends `off`. */
  readonly starting?: boolean;
  readonly failures?: number;
  /** When it is tried next. Absent while it is parked. */
  readonly due?: number;
  /** Since when it has waited for the state to be read again. */
  readonly parked?: number;
}

export interface PowerFailure extends Omit<NonNullable<PowerStatus["failure"]>, "time"> {
  readonly time: number;
}

/** Under its machine's id. Every machine with `power` of its own has one. */
export interface PowerRecord {
  readonly id: string;
  /** The Secret that the machine's own `power` names. */
  readonly secret?: string;
  readonly state?: "on" | "off";
  readonly since?: number;
  readonly pending?: PowerOrder;
  readonly failure?: PowerFailure;
  /** The point in a Run at which the next boot was last set to the network. */
  readonly armed?: string;
}

/** resume: finishes a cycle. switch: any other change of power. read: changes none. */
export type PowerQueue = "resume" | "switch" | "read";

const queueOf = ({ action, cut }: PowerOrder): PowerQueue =>
  cut ? "resume" : action === "status" || action === "netboot" ? "read" : "switch";

export const powers: Table<PowerRecord, "due" | "uses"> = {
  name: "power",
  indexes: {
    due: ({ id, pending }) =>
      pending ? byTime(pending.due ?? Infinity, id).map((key) => `${queueOf(pending)}/${key}`) : [],
    uses: ({ id, secret }) => using(id, ["Secret", secret]),
  },
};

/** A login that a BMC has turned down, under a hash of its host, user and password. */
export interface RefusedLogin {
  readonly id: string;
  readonly time: number;
  readonly message: string;
  /** The machine that tried it, and a hash of all its settings then. */
  readonly machine: string;
  readonly settings: string;
}

export const refusedLogins: Table<RefusedLogin> = { name: "refused-login", indexes: {} };
