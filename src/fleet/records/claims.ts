import { typeOf, type Claim, type Provider } from "../../resources/claim.js";
import type { Template } from "../../resources/kinds.js";
import type { ClaimStatus, Readiness } from "../../resources/claim-status.js";
import type { Table } from "../../store/table.js";
import { byTime, using } from "./keys.js";

export interface ClaimRecord {
  readonly id: string;
  /** New at each write. */
  readonly version: string;
  readonly spec: Claim;
  readonly phase: ClaimStatus["phase"];
  readonly members: readonly { readonly machine: string; readonly index: number }[];
  /** No index is given twice, so that a template's "first machine" is never a later one. */
  readonly nextIndex: number;
  /** The machines that were released one by one since `count` last changed. They aren't replaced, or taken back. */
  readonly vacated: readonly string[];
  /** How often a member has been given another name, hostname or MAC, which its peers' configs must follow. */
  readonly edits?: number;
  /** The machines that were released to be replaced. They aren't taken back either. */
  readonly replaced?: readonly string[];
  /** Why the store refused to bind this version of it. */
  readonly obstacle?: string;
  /** The seed of the secrets that its machines share. */
  readonly seed: string;
}

export const claims: Table<ClaimRecord, "name" | "pending" | "uses"> = {
  name: "claim",
  indexes: {
    name: ({ spec }) => [spec.name],
    pending: ({ id, phase }) => (phase === "Pending" ? [id] : []),
    uses: ({ id, spec: { workflow, onRelease, ignition, providers = [] } }) =>
      using(
        id,
        ["Workflow", workflow],
        ["Workflow", onRelease],
        ["Template", ignition],
        ...providers.map((use) => ["Provider", typeOf(use)] as const),
      ),
  },
};

/** What one provider has given one binding. */
export interface Supply {
  readonly name: string;
  /** A hash of the type and the spec that the values were asked with. */
  readonly key: string;
  readonly state: Readiness;
  readonly message?: string;
  readonly values?: Readonly<Record<string, unknown>>;
  /** The rest is for a webhook: which Provider is asked, when next, and how often that has failed in a row. */
  readonly via?: string;
  readonly due?: number;
  readonly failures?: number;
}

/** All that a config was rendered from, but for the values beside it and the URLs of the Run that will serve it. */
export interface Frozen {
  readonly key: string;
  readonly ignition?: string;
  readonly templates: readonly Template[];
  readonly machine: Readonly<Record<string, unknown>>;
  readonly vars: Readonly<Record<string, unknown>>;
  /** The machines of each claim that a template read. */
  readonly peers: readonly (readonly [claim: string, machines: readonly object[]])[];
  /** For each of those claims, a text that changes whenever its members do. */
  readonly memberships?: Readonly<Record<string, string>>;
}

/** The secret half of a machine's place in a claim, under the machine's id. */
export interface BindingRecord {
  readonly id: string;
  /** The public id, by which a Provider's late answer is recognised. */
  readonly binding: string;
  readonly seed: string;
  readonly supplies: readonly Supply[];
  readonly config: { readonly state: Readiness; readonly message?: string };
  readonly frozen?: Frozen;
}

export const bindings: Table<BindingRecord, "unfrozen" | "peered" | "due"> = {
  name: "binding",
  indexes: {
    unfrozen: ({ id, frozen }) => (frozen ? [] : [id]),
    peered: ({ id, frozen }) => (frozen?.peers.length ? [id] : []),
    due: ({ id, supplies }) => byTime(Math.min(...supplies.map(({ due }) => due ?? Infinity)), id),
  },
};

/** A Provider has yet to hear that a binding which it was asked about has been released. */
export interface ReleaseNotice {
  readonly id: string;
  /** As it was then, in case it is deleted together with the claim. */
  readonly provider: Provider;
  readonly body: { readonly binding: string };
  readonly due: number;
  readonly failures: number;
}

export const releaseNotices: Table<ReleaseNotice, "due"> = {
  name: "farewell",
  indexes: { due: ({ id, due }) => byTime(due, id) },
};
