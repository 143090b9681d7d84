import { Refusal } from "../../documents/problems.js";
import { catalogue } from "../../resources/catalogue.js";
import { titleOf, type Resource } from "../../resources/kinds.js";
import { referencesOf } from "../../resources/references.js";
import type { Identified, Table } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { requireClaim } from "../claims/values.js";
import { claims, configuration, definitionId, definitions, machines, macsOf, powers } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { deleteMachine } from "../runs/nics.js";
import { release } from "../runs/release.js";
import { retire } from "../runs/retired.js";
import type { ApplyOptions } from "./apply.js";
import { audit } from "./audit.js";
import { disown } from "./sites.js";

const USERS_SHOWN = 20;

type Named = Pick<Resource, "kind" | "name">;

export interface RemoveOptions extends Pick<ApplyOptions, "guard" | "by"> {
  /** Also forget that a machine has a system, so that the rules may install it when it returns. */
  readonly forget?: boolean;
}

function removeMachine(
  registry: Registry,
  tx: Transaction,
  name: string,
  forget: boolean,
  told: string,
): string | undefined {
  const machine = requireMachine(tx, name);
  const claim = machine.lifecycle.claim && tx.get(claims, machine.lifecycle.claim.id)?.spec.name;
  if (claim !== undefined) {
    const way = `\`bootsmith release ${claim} --machine ${machine.spec.name}\``;
    throw new Refusal("conflict", `${titleOf(machine.spec)} is claimed by "${claim}": ${way} first`);
  }
  const status = forget ? undefined : retire(tx, machine, macsOf(machine));
  deleteMachine(tx, machine);
  registry.announce(tx, machine, { type: "deleted", message: told });
  return (
    status &&
    `${status === "held" ? "it is held" : "it may have a system"}, so if it returns it is registered as ${status}`
  );
}

function removeClaim(registry: Registry, tx: Transaction, name: string, told: string): string | undefined {
  const claim = requireClaim(tx, name);
  release(registry, tx, claim);
  tx.delete(claims, claim.id);
  tx.put(configuration, { id: "claims" });
  tx.afterCommit(() => registry.events.emit({ type: "deleted", message: `${titleOf(claim.spec)} ${told}` }));
  return claim.members.length > 0 ? "its machines are released" : undefined;
}

const isBuiltIn = ({ kind, name }: Named): boolean => kind === "OperatingSystem" && catalogue().has(name);

/** Throws if a claim or a machine uses it, as `tx` leaves those, or if there are `definers` that do. */
export function deleteDefinition(tx: Transaction, target: Named, definers: readonly Resource[]): void {
  const id = definitionId(target);
  // A claim, or a release, that comes to name it meanwhile changes this record.
  tx.revision(configuration, "claims");
  const users = [...definers];
  for (const table of [claims, machines] as Table<Identified & { spec: Resource }, "uses">[])
    for (const holder of tx.list(table, { index: "uses", prefix: `${id}/` })) {
      if (tx.owner(table, "uses", `${id}/${holder.id}`) !== undefined) users.push(holder.spec);
      if (users.length >= USERS_SHOWN) break;
    }
  for (const holder of tx.list(powers, { index: "uses", prefix: `${id}/` })) {
    const machine = tx.owner(powers, "uses", `${id}/${holder.id}`) && tx.get(machines, holder.id);
    if (machine && users.push(machine.spec) >= USERS_SHOWN) break;
  }
  // The users of a built-in system go back to the catalogue's entry.
  if (users.length > 0 && !isBuiltIn(target))
    throw new Refusal("conflict", `${titleOf(target)} is used by ${users.map(titleOf).join(", ")}`);
  tx.delete(definitions, id);
  tx.put(configuration, { id: "revision" });
}

function removeDefinition(registry: Registry, tx: Transaction, target: Named, told: string): void {
  const id = definitionId(target);
  if (!tx.get(definitions, id))
    throw isBuiltIn(target)
      ? new Refusal("conflict", `${titleOf(target)} comes with Bootsmith, so it can't be deleted`)
      : new Refusal("missing", `${titleOf(target)} doesn't exist`);
  const uses = (user: Resource): boolean =>
    definitionId(user) !== id && referencesOf(user).some((used) => definitionId(used) === id);
  deleteDefinition(tx, target, registry.catalog(tx).definitions.filter(uses));
  tx.afterCommit(() => registry.events.emit({ type: "deleted", message: `${titleOf(target)} ${told}` }));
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
    const { by, forget = false } = options;
    const told = `deleted${by ? ` by ${by.name}` : ""}`;
    const changes = [{ kind, name: kind === "Machine" ? requireMachine(tx, name).spec.name : name }];
    audit(registry, tx, by, { action: "delete", detail: forget ? "forget" : undefined, changes });
    disown(tx, { kind, name });
    if (kind === "Claim") return removeClaim(registry, tx, name, told);
    if (kind === "Machine") return removeMachine(registry, tx, name, forget, told);
    removeDefinition(registry, tx, { kind, name }, told);
    return undefined;
  };
  return kind === "Claim" ? registry.changeClaims(work) : registry.db.transact(work);
}
