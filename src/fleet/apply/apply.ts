import { isDeepStrictEqual } from "node:util";
import { located, locateProblems, type Source } from "../../documents/documents.js";
import { Refusal } from "../../documents/problems.js";
import { isMap } from "../../match/condition.js";
import { HIDDEN, type Claim } from "../../resources/claim.js";
import { parseKind, type Definition, type Machine } from "../../resources/kinds.js";
import type { Applied } from "../../resources/status.js";
import { problemIn, validate, type Given } from "../../resources/validate.js";
import type { Transaction } from "../../store/transaction.js";
import { configuration, definitionId, definitions } from "../records/index.js";
import { evict, strangers } from "../records/strangers.js";
import type { Registry } from "../registry.js";
import { withKnownMacs } from "../runs/serials.js";
import { checkClaims, declareClaim } from "./claims.js";
import { provisionsAfter } from "./dry-run.js";
import { checkMachines, declareMachines, type Result } from "./machines.js";
import { readinessWarnings } from "./readiness.js";

export interface ApplyOptions {
  readonly dryRun?: boolean;
  /** Runs first in the same transaction, and throws to stop it. */
  readonly guard?: (tx: Transaction) => void;
}

function putDefinition(tx: Transaction, given: Definition): Result {
  const id = definitionId(given);
  const stored = tx.get(definitions, id)?.resource;
  const keepsToken = given.kind === "Provider" && given.token === HIDDEN && stored?.kind === "Provider";
  const resource = keepsToken ? { ...given, token: stored.token } : given;
  if (isDeepStrictEqual(stored, JSON.parse(JSON.stringify(resource)))) return "unchanged";
  tx.put(definitions, { id, resource });
  tx.put(configuration, { id: "revision" });
  return stored ? "updated" : "created";
}

/** Declared machines take the places of strangers, and past that are refused. */
export function makeRoom(registry: Registry, tx: Transaction, added: number): void {
  let lacking = added > 0 ? added - registry.room : 0;
  for (const stranger of lacking > 0 ? strangers(tx) : []) {
    evict(tx, stranger);
    if (--lacking === 0) break;
  }
  if (lacking > 0)
    throw new Refusal(
      "conflict",
      `that is over the limit of ${registry.settings.limits.machines} machines (limits.machines)`,
    );
}

function applyIn(
  registry: Registry,
  tx: Transaction,
  documents: readonly unknown[],
  guard: ApplyOptions["guard"],
): Applied & { resources: readonly Given[] } {
  guard?.(tx);
  const { resources, problems, warnings } = validate(documents, registry.catalog(tx).definitions);
  const declared = resources
    .filter((given): given is Given<Machine> => given.resource.kind === "Machine")
    .map((given) => ({ ...given, resource: withKnownMacs(tx, given.resource) }));
  checkMachines(registry, tx, declared, problems, warnings);
  const claimed = resources.filter((given): given is Given<Claim> => given.resource.kind === "Claim");
  const names = new Set(
    claimed.length > 0 ? declared.flatMap(({ resource }) => [resource.name, ...resource.macs]) : [],
  );
  checkClaims(registry, tx, claimed, names, { problems, warnings });
  const { providers } = registry.catalog(tx);
  for (const given of resources) {
    const { resource } = given;
    if (resource.kind === "Provider" && resource.token === HIDDEN && providers.get(resource.name)?.token === undefined)
      problems.push(problemIn(given, ["token"], "was hidden when it was listed: give the token itself"));
  }
  if (problems.length > 0) throw Refusal.of(problems);

  const { results: machineResults, added } = declareMachines(registry, tx, declared);
  makeRoom(registry, tx, added);
  const inOrder = machineResults.values();
  const write = ({ resource, document }: Given): Result => {
    if (resource.kind === "Machine") return inOrder.next().value ?? "unchanged";
    return resource.kind === "Claim" ? declareClaim(tx, { resource, document }, warnings) : putDefinition(tx, resource);
  };
  const results = resources.map((given) => ({
    kind: given.resource.kind,
    name: given.resource.name,
    result: write(given),
  }));
  const changed = results.filter(({ result }) => result !== "unchanged").length;
  if (changed > 0)
    tx.afterCommit(() =>
      registry.events.emit({ type: "applied", message: `${changed} of ${results.length} resources changed` }),
    );
  return { results, warnings, resources };
}

/** Makes all the changes in one commit, or throws a Refusal that lists every problem with its place. */
export async function applySources(
  registry: Registry,
  sources: readonly Source[],
  options: ApplyOptions = {},
): Promise<Applied> {
  const documents = sources.map(({ value }) => value);
  const work = (tx: Transaction): ReturnType<typeof applyIn> => applyIn(registry, tx, documents, options.guard);
  const hasClaims = documents.some((value) => isMap(value) && parseKind(String(value.kind)) === "Claim");
  type Worked = ReturnType<typeof work>;
  const commit = (): Promise<Worked> => (hasClaims ? registry.changeClaims(work) : registry.db.transact(work));
  const rehearse = async (tx: Transaction): Promise<Worked> => {
    const applied = work(tx);
    const given = applied.resources.map(({ resource }) => resource);
    return { ...applied, provisions: await provisionsAfter(registry, tx, given) };
  };
  const { results, warnings, provisions, resources } = await located(sources, () =>
    options.dryRun ? registry.db.preview(rehearse) : commit(),
  );
  const { db, hasAsset } = registry;
  const unready = await readinessWarnings(resources, {
    reader: db,
    definitions: registry.catalog(db).definitions,
    hasAsset,
  });
  return { results, warnings: locateProblems([...warnings, ...unready], sources), provisions };
}
