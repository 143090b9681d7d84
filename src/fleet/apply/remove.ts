import { Refusal } from "../../documents/problems.js";
import { catalogue } from "../../resources/catalogue.js";
import { titleOf, type Resource } from "../../resources/kinds.js";
import { referencesOf } from "../../resources/references.js";
import type { Transaction } from "../../store/transaction.js";
import { requireClaim } from "../claims/values.js";
import { claims, configuration, definitionId, definitions, machines, macsOf } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { deleteMachine } from "../runs/nics.js";
import { release } from "../runs/release.js";
import { retire } from "../runs/retired.js";
import type { ApplyOptions } from "./apply.js";

const USERS_SHOWN = 20;

export interface RemoveOptions extends Pick<ApplyOptions, "guard"> {
  /** Also forget that a machine has a system, so that the rules may install it when it returns. */
  readonly forget?: boolean;
}

function removeMachine(registry: Registry, tx: Transaction, name: string, forget: boolean): string | undefined {
  const machine = requireMachine(tx, name);
  const claim = machine.lifecycle.claim && tx.get(claims, machine.lifecycle.claim.id)?.spec.name;
  if (claim !== undefined) {
    const way = `\`bootsmith release ${claim} --machine ${machine.spec.name}\``;
    throw new Refusal("conflict", `${titleOf(machine.spec)} is claimed by "${claim}": ${way} first`);
  }
  const status = forget ? undefined : retire(tx, machine, macsOf(machine));
  deleteMachine(tx, machine);
  registry.announce(tx, machine, { type: "deleted", message: "deleted" });
  return (
    status &&
    `${status === "held" ? "it is held" : "it may have a system"}, so if it returns it is registered as ${status}`
  );
}

function removeClaim(registry: Registry, tx: Transaction, name: string): string | undefined {
  const claim = requireClaim(tx, name);
  release(registry, tx, claim);
  tx.delete(claims, claim.id);
  tx.put(configuration, { id: "claims" });
  tx.afterCommit(() => registry.events.emit({ type: "deleted", message: `${titleOf(claim.spec)} deleted` }));
  return claim.members.length > 0 ? "its machines are released" : undefined;
}

function removeDefinition(registry: Registry, tx: Transaction, target: { kind: string; name: string }): void {
  const id = definitionId(target);
  const isBuiltIn = target.kind === "OperatingSystem" && catalogue().has(target.name);
  if (!tx.get(definitions, id))
    throw isBuiltIn
      ? new Refusal("conflict", `${titleOf(target)} comes with Bootsmith, so it can't be deleted`)
      : new Refusal("missing", `${titleOf(target)} doesn't exist`);
  const definers: Resource[] = registry
    .catalog(tx)
    .definitions.filter(
      (user) => definitionId(user) !== id && referencesOf(user).some((used) => definitionId(used) === id),
    );
  // A claim, or a release, that comes to name it meanwhile changes this record.
  tx.revision(configuration, "claims");
  const naming = { index: "uses", prefix: `${id}/`, limit: USERS_SHOWN } as const;
  const holders = [...tx.list(claims, naming), ...tx.list(machines, naming)];
  const users = [...definers, ...holders.map(({ spec }) => spec)];
  // They go back to the catalogue's entry.
  if (users.length > 0 && !isBuiltIn)
    throw new Refusal("conflict", `${titleOf(target)} is used by ${users.map(titleOf).join(", ")}`);
  tx.delete(definitions, id);
  tx.put(configuration, { id: "revision" });
  tx.afterCommit(() => registry.events.emit({ type: "deleted", message: `${titleOf(target)} deleted` }));
}

/** Resolves to a note for the user, if there is something to know. */
export function remove(
  registry: Registry,
  kind: Resource["kind"],
  name: string,
  options: RemoveOptions = {},
): Promise<string | undefined> {
  const work = (tx: Transaction): string | undefined => {
    options.guard?.(tx);
    if (kind === "Claim") return removeClaim(registry, tx, name);
    if (kind === "Machine") return removeMachine(registry, tx, name, options.forget ?? false);
    removeDefinition(registry, tx, { kind, name });
    return undefined;
  };
  return kind === "Claim" ? registry.changeClaims(work) : registry.db.transact(work);
}
