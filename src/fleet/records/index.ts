import { toNumber } from "../../net/address.js";
import { hexByte } from "../../net/mac.js";
import type { Definition } from "../../resources/kinds.js";
import type { Table } from "../../store/table.js";

export * from "../../cluster/records.js";
export * from "./claims.js";
export { definitionId } from "./keys.js";
export * from "./machines.js";
export * from "./power.js";
export * from "./runs.js";
export * from "./state.js";
export * from "./team.js";
export { timelines } from "../../telemetry/timelines.js";

/** Raise it, with a migration, when a change in this folder would leave stored records unreadable. */
export const FORMAT = 2;

/** A lease's record stays after it ends, so that its holder gets the same address again. */
export interface LeaseRecord {
  readonly id: string;
  readonly ip: string;
  readonly mac: string;
  readonly subnet: string;
  readonly state: "Active" | "Released" | "Declined";
  readonly expires: number;
  /** Its holder was no stranger when it was granted. */
  readonly known?: true;
  /** It was granted to firmware or a boot loader, which won't keep it once a system is up. */
  readonly netboot?: true;
}

export function leaseId(address: string): string {
  const value = toNumber(address);
  return hexByte(value >>> 24) + hexByte((value >>> 16) & 255) + hexByte((value >>> 8) & 255) + hexByte(value & 255);
}

export const holderKey = (mac: string, subnet: string): string => `${mac}/${subnet}`;

export const leases: Table<LeaseRecord, "holder"> = {
  name: "lease",
  indexes: { holder: ({ mac, subnet, state }) => (state === "Declined" ? [] : [holderKey(mac, subnet)]) },
};

export const definitions: Table<{ readonly id: string; readonly resource: Definition }> = {
  name: "definition",
  indexes: {},
};

/**
 * `revision` is rewritten with every change to the definitions, `claims` to the claims and `sites` to the sites: reading it guards them all.
 * `retired` is there once any MAC has been retired, which spares a netboot the search. `quarantine` is there from a
 * restore until it is lifted.
 */
export const configuration: Table<{ readonly id: "revision" | "claims" | "retired" | "quarantine" | "sites" }> = {
  name: "configuration",
  indexes: {},
};
