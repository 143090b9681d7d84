import { isDeepStrictEqual } from "node:util";
import { located, locateProblems, type Source } from "../../documents/documents.js";
import { Refusal } from "../../documents/problems.js";
import { isMap } from "../../match/condition.js";
import { inSlices, mapping, type Interruptible } from "../../net/slices.js";
import { HIDDEN, type Claim } from "../../resources/claim.js";
import { parseKind, type Definition, type Machine } from "../../resources/kinds.js";
import type { Applied } from "../../resources/status.js";
import { problemIn, validating, type Given } from "../../resources/validate.js";
import type { Transaction } from "../../store/transaction.js";
import { configuration, definitionId, definitions } from "../records/index.js";
import { evict, strangers } from "../records/strangers.js";
import type { Registry } from "../registry.js";
import { withKnownMacs } from "../runs/serials.js";
import { checkClaims, declareClaim } from "./claims.js";
import { provisionsAfter } from "./dry-run.js";
import { checkMachines, declareMachines, isSettled, type Result } from "./machines.js";
import { readinessWarnings } from "./readiness.js";

export interface ApplyOptions {
  readonly dryRun?: boolean;
  /** Runs first in the same transaction, and throws to stop it. */
  readonly guard?: (tx: Transaction) => void;
}

const isMachine = (given: Given): given is Given<Machine> => given.resource.kind === "Machine";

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

type Worked = Applied & { resources: readonly Given[] };

function* applyIn(
  registry: Registry,
  tx: Transaction,
  documents: readonly unknown[],
  guard: ApplyOptions["guard"],
): Interruptible<Worked> {
  guard?.(tx);
  const { resources, problems, warnings } = yield* validating(documents, registry.catalog(tx).definitions);
  const settled = new Set<Given>();
  const declared = yield* mapping(resources.filter(isMachine), (given) => {
    const entry = { ...given, resource: withKnownMacs(registry.db, given.resource) };
    if (!isSettled(registry.db, entry.resource)) return { ...given, resource: withKnownMacs(tx, given.resource) };
    settled.add(entry);
    return entry;
  });
  yield* checkMachines(registry, tx, declared, settled, { problems, warnings });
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

  const changing = declared.filter((given) => !settled.has(given));
  const { results: machineResults, added } = yield* declareMachines(registry, tx, changing);
  const byDocument = new Map(changing.map(({ document }, index) => [document, machineResults[index]]));
  const write = ({ resource, document }: Given): Result => {
    if (resource.kind === "Machine") return byDocument.get(document) ?? "unchanged";
    return resource.kind === "Claim" ? declareClaim(tx, { resource, document }, warnings) : putDefinition(tx, resource);
  };
  const results = yield* mapping(resources, (given) => ({
    kind: given.resource.kind,
    name: given.resource.name,
    result: write(given),
  }));
  // Last, since machines go on registering themselves meanwhile.
  makeRoom(registry, tx, added);
  const changed = results.filter(({ result }) => result !== "unchanged").length;
  if (changed > 0)
    tx.afterCommit(() =>
      registry.events.emit({ type: "applied", message: `${changed} of ${results.length} resources changed` }),
    );
  return { results, warnings, resources };
}

/** Makes all the changes in one commit, or throws a Refusal that lists every problem. */
export async function applyDocuments(
  registry: Registry,
  documents: readonly unknown[],
  { dryRun, guard }: ApplyOptions = {},
): Promise<Applied> {
  const { db, hasAsset } = registry;
  const work = (tx: Transaction): Interruptible<Worked> => applyIn(registry, tx, documents, guard);
  const hasClaims = documents.some((value) => isMap(value) && parseKind(String(value.kind)) === "Claim");
  const commit = (): Promise<Worked> => db.transactInSlices(work);
  const rehearse = async (tx: Transaction): Promise<Worked> => {
    const applied = await inSlices(work(tx));
    const given = applied.resources.map(({ resource }) => resource);
    return { ...applied, provisions: await provisionsAfter(registry, tx, given) };
  };
  const { results, warnings, provisions, resources } = await (dryRun
    ? db.preview(rehearse)
    : hasClaims
      ? registry.inClaimsTurn(commit)
      : commit());
  const existing = { reader: db, definitions: registry.catalog(db).definitions, hasAsset };
  return { results, warnings: [...warnings, ...(await readinessWarnings(resources, existing))], provisions };
}

/** The same, with each problem's place. */
export async function applySources(
  registry: Registry,
  sources: readonly Source[],
  options?: ApplyOptions,
): Promise<Applied> {
  const documents = sources.map(({ value }) => value);
  const applied = await located(sources, () => applyDocuments(registry, documents, options));
  return { ...applied, warnings: locateProblems(applied.warnings, sources) };
}
