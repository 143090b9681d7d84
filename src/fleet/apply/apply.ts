import { isDeepStrictEqual } from "node:util";
import { located, locateProblems, type Source } from "../../resources/documents.js";
import type { Definition, Machine } from "../../resources/kinds.js";
import { Refusal } from "../../resources/problems.js";
import type { Applied } from "../../resources/status.js";
import { validate, type Given } from "../../resources/validate.js";
import type { Transaction } from "../../store/transaction.js";
import { configuration, definitionId, definitions, machines } from "../registry/records.js";
import type { Registry } from "../registry/registry.js";
import { checkMachines, declareMachines, type Result } from "./machines.js";

export interface ApplyOptions {
  readonly dryRun?: boolean;
  /** Runs first in the same transaction, and throws to stop it. */
  readonly guard?: (tx: Transaction) => void;
}

function putDefinition(tx: Transaction, resource: Definition): Result {
  const id = definitionId(resource);
  const stored = tx.get(definitions, id)?.resource;
  if (isDeepStrictEqual(stored, JSON.parse(JSON.stringify(resource)))) return "unchanged";
  tx.put(definitions, { id, resource });
  tx.put(configuration, { id: "revision" });
  return stored ? "updated" : "created";
}

/** Declared machines take the places of passers-by, and past that are refused. */
function makeRoom(registry: Registry, tx: Transaction, added: number): void {
  let lacking = added > 0 ? added - registry.room : 0;
  for (const { id } of tx.list(machines, { index: "transient" })) {
    if (lacking <= 0) return;
    // The list doesn't know of those that this transaction has adopted.
    if (!tx.find(machines, "transient", id)) continue;
    tx.delete(machines, id);
    lacking--;
  }
  if (lacking > 0)
    throw new Refusal(
      "conflict",
      `that is over the limit of ${registry.settings.maxMachines} machines (limits.machines)`,
    );
}

function applyIn(
  registry: Registry,
  tx: Transaction,
  documents: readonly unknown[],
  guard: ApplyOptions["guard"],
): Applied {
  guard?.(tx);
  const { resources, problems, warnings } = validate(documents, registry.catalog(tx).definitions);
  const declared = resources.filter((given): given is Given<Machine> => given.resource.kind === "Machine");
  checkMachines(registry, tx, declared, problems, warnings);
  if (problems.length > 0) throw Refusal.of(problems);

  const { results: machineResults, added } = declareMachines(registry, tx, declared);
  makeRoom(registry, tx, added);
  const inOrder = machineResults.values();
  const results = resources.map(({ resource }) => ({
    kind: resource.kind,
    name: resource.name,
    result: resource.kind === "Machine" ? (inOrder.next().value ?? "unchanged") : putDefinition(tx, resource),
  }));
  const changed = results.filter(({ result }) => result !== "unchanged").length;
  if (changed > 0)
    tx.afterCommit(() =>
      registry.events.emit({ type: "applied", message: `${changed} of ${results.length} resources changed` }),
    );
  return { results, warnings };
}

/** Makes all the changes in one commit, or throws a Refusal that lists every problem with its place. */
export async function applySources(
  registry: Registry,
  sources: readonly Source[],
  options: ApplyOptions = {},
): Promise<Applied> {
  const documents = sources.map(({ value }) => value);
  const work = (tx: Transaction): Applied => applyIn(registry, tx, documents, options.guard);
  const { results, warnings } = await located(sources, async () =>
    options.dryRun ? registry.db.preview(work) : await registry.db.transact(work),
  );
  return { results, warnings: locateProblems(warnings, sources) };
}
