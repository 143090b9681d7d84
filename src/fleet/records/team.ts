import type { AuditEntry, Token } from "../../resources/team.js";
import type { Table } from "../../store/table.js";

/** Under its name. `hash` is the token's SHA-256. */
export type TokenRecord = Omit<Token, "name"> & { readonly id: string; readonly hash: string };

export const tokens: Table<TokenRecord, "hash"> = { name: "token", indexes: { hash: ({ hash }) => [hash] } };

/** Each class has its own limit, so that reads and refused requests can't push changes out of the trail. */
export type AuditClass = "change" | "read" | "refusal";

export const audits: Table<AuditEntry & { readonly class: AuditClass }, "class"> = {
  name: "audit",
  indexes: { class: (entry) => [`${entry.class}/${entry.id}`] },
};

/** What a site's files had at its latest apply, and what they have lost since and hasn't been pruned. */
export interface SiteRecord {
  /** A digest of the name, which may be too long for a key. */
  readonly id: string;
  readonly name: string;
  readonly changed: number;
  /** As KIND/NAME. */
  readonly made: readonly string[];
}

export const sites: Table<SiteRecord> = { name: "site", indexes: {} };
