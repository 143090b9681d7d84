import { located, locateProblems, type Source } from "../../documents/documents.js";
import { Refusal } from "../../documents/problems.js";
import { isMap } from "../../match/condition.js";
import { abridge } from "../../match/devices.js";
import { atOnce, inSlices, mapping, type Interruptible } from "../../net/slices.js";
import type { Claim } from "../../resources/claim.js";
import { differences, type Visibility } from "../../resources/differences.js";
import { parseKind, titleOf, type Definition, type Machine, type Resource } from "../../resources/kinds.js";
import { hiddenCredential, withStoredCredential } from "../../resources/hidden-fields.js";
import type { Applied } from "../../resources/applied.js";
import { problemIn, validating, type Given } from "../../resources/validate.js";
import { equalsStored, type Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { claims, configuration, definitionId, definitions, machines } from "../records/index.js";
import { evict, strangers } from "../records/strangers.js";
import type { Registry } from "../registry.js";
import { withKnownMacs } from "../runs/serials.js";
import { audit, type Caller } from "./audit.js";
import { checkClaims, declareClaim } from "./claims.js";
import { provisionsAfter } from "./dry-run.js";
import { withHandHold } from "./edit.js";
import { checkMachines, declareMachines, isSettled, type Result } from "./machines.js";
import { notePowerChanges } from "./power.js";
import { readinessWarnings } from "./readiness.js";
import { deleteDefinition } from "./remove.js";
import { planSite } from "./sites.js";

/** Up to this many documents are applied without yielding, and share a sync with other commits. */
const FEW = 100;
/** How many resources the `applied` event names. */
const NAMED = 10;

export interface ApplyOptions {
  readonly dryRun?: boolean;
  /** The name of the site, if the documents are all of its resources. */
  readonly site?: string;
  readonly prune?: boolean;
  readonly by?: Caller;
  /** Leaves out the readiness warnings, which can take a render for each of 1,000 machines. */
  readonly quiet?: boolean;
  /** Runs first in the same transaction, and throws to stop it. */
  readonly guard?: (tx: Transaction) => void;
}

const isMachine = (given: Given): given is Given<Machine> => given.resource.kind === "Machine";

function storedAs(reader: Reader, { kind, name }: Pick<Resource, "kind" | "name">): Resource | undefined {
  if (kind === "Machine") return reader.find(machines, "name", name)?.spec;
  if (kind === "Claim") return reader.find(claims, "name", name)?.spec;
  return reader.get(definitions, definitionId({ kind, name }))?.resource;
}

function putDefinition(tx: Transaction, given: Definition): Result {
  const id = definitionId(given);
  const stored = tx.get(definitions, id)?.resource;
  const resource = withStoredCredential(given, stored);
  if (equalsStored(stored, resource)) return "unchanged";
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

function checkRole(documents: readonly unknown[], { by, dryRun, prune }: ApplyOptions): void {
  if (by?.role !== "operator" || dryRun) return;
  const kinds = documents.map((value) => (isMap(value) ? parseKind(String(value.kind)) : undefined));
  const other = kinds.find((kind) => kind !== undefined && kind !== "Machine" && kind !== "Claim");
  const what = prune ? "prune" : other && `apply a ${other}`;
  if (what)
    throw new Refusal("forbidden", `the operator token can't ${what} but as a dry run: that needs the admin role`);
}

interface AppliedWithResources extends Applied {
  readonly resources: readonly Given[];
  /** The definitions that were there, and aren't pruned. */
  readonly remaining: readonly Definition[];
  /** Pis that are declared by their serials, and whose MACs weren't known. */
  readonly unseen: readonly Machine[];
}

function* applyIn(
  registry: Registry,
  tx: Transaction,
  documents: readonly unknown[],
  { guard, site, prune = false, by, dryRun }: ApplyOptions,
): Interruptible<AppliedWithResources> {
  guard?.(tx);
  const idOf = (value: unknown): string =>
    isMap(value) ? definitionId({ kind: parseKind(String(value.kind)) ?? "", name: String(value.name) }) : "";
  const plan =
    site === undefined ? undefined : planSite(registry, tx, site, new Set(yield* mapping(documents, idOf)), prune);
  const pruned = plan?.pruned ?? [];
  const prunedIds = new Set(pruned.map(definitionId));
  const remaining = registry.catalog(tx).definitions.filter((one) => !prunedIds.has(definitionId(one)));
  const { resources, problems, warnings } = yield* validating(documents, remaining, new Set(pruned.map(titleOf)));
  warnings.push(...(plan?.warnings ?? []).map((message) => ({ path: [], message })));

  const settled = new Set<Given>();
  const declared = yield* mapping(resources.filter(isMachine), (given) => {
    const completed = (reader: Reader): Given<Machine> => ({
      ...given,
      resource: withHandHold(reader, withKnownMacs(reader, given.resource)),
    });
    const entry = completed(registry.db);
    if (!isSettled(registry.db, entry.resource)) return completed(tx);
    settled.add(entry);
    return entry;
  });
  yield* checkMachines(registry, tx, declared, settled, { problems, warnings });
  const claimed = resources.filter((given): given is Given<Claim> => given.resource.kind === "Claim");
  const names = new Set(
    claimed.length > 0 ? declared.flatMap(({ resource }) => [resource.name, ...resource.macs]) : [],
  );
  checkClaims(registry, tx, claimed, names, { problems, warnings });
  for (const given of resources) {
    // A job that only checks the files needn't have the secrets.
    const isUnknown = dryRun && given.resource.kind === "Secret";
    const field = isUnknown ? undefined : hiddenCredential(given.resource, () => storedAs(tx, given.resource));
    if (field) problems.push(problemIn(given, [field], `was hidden when it was listed: give the ${field} itself`));
  }
  if (problems.length > 0) throw Refusal.of(problems);

  const changing = declared.filter((given) => !settled.has(given));
  const { results: machineResults, before, added } = yield* declareMachines(registry, tx, changing);
  notePowerChanges(tx, changing, before, dryRun === true || by?.role !== "operator");
  const byDocument = new Map(changing.map(({ document }, index) => [document, index]));
  const write = ({ resource, document }: Given): [Result, Resource | undefined] => {
    const index = byDocument.get(document) ?? -1;
    if (resource.kind === "Machine") return [machineResults[index] ?? "unchanged", before[index]];
    const stored = storedAs(tx, resource);
    if (resource.kind === "Claim") return [declareClaim(tx, { resource, document }, warnings), stored];
    return [putDefinition(tx, resource), stored];
  };
  // Viewers can read the audit trail, so only an admin's dry run shows more than they may see.
  const visibility: Visibility = dryRun && (by?.role ?? "admin") === "admin" ? "admin" : "viewer";
  const changes = yield* mapping(resources, (given): Applied["results"][number] => {
    const { kind, name } = given.resource;
    const [result, stored] = write(given);
    if (result === "unchanged") return { kind, name, result };
    return { kind, name, result, fields: differences(stored, storedAs(tx, given.resource), visibility) };
  });
  for (const { kind, name } of pruned) {
    changes.push({
      kind,
      name,
      result: "pruned",
      fields: differences(storedAs(tx, { kind, name }), undefined, visibility),
    });
    deleteDefinition(tx, { kind, name }, []);
  }
  // A site's list of resources decides what is pruned, so an operator may not change it.
  if (by?.role !== "operator") plan?.save();
  // Last, since machines go on registering themselves meanwhile.
  makeRoom(registry, tx, added);

  const made = changes.filter(({ result }) => result !== "unchanged");
  if (made.length > 0) {
    audit(registry, tx, by, { action: "apply", detail: site && `site ${site}`, changes: made });
    const which = made.map((change) => `${titleOf(change)} ${change.result}`);
    const message = `${made.length} of ${changes.length} resources changed${by ? ` by ${by.name}` : ""}: ${abridge(which, NAMED)}`;
    tx.afterCommit(() => registry.events.emit({ type: "applied", message }));
  }
  const results = dryRun ? changes : changes.map(({ kind, name, result }) => ({ kind, name, result }));
  const unseen = changing.map(({ resource }) => resource).filter(({ macs }) => macs.length === 0);
  return { results, warnings, leftovers: plan?.leftovers, resources, remaining, unseen };
}

/** Makes all the changes in one commit, or throws a Refusal that lists every problem. */
export async function applyDocuments(
  registry: Registry,
  documents: readonly unknown[],
  options: ApplyOptions = {},
): Promise<Applied> {
  const { db, hasAsset } = registry;
  if (options.prune && options.site === undefined) throw new Refusal("invalid", "prune: needs the name of a site");
  checkRole(documents, options);
  const work = (tx: Transaction): Interruptible<AppliedWithResources> => applyIn(registry, tx, documents, options);
  const hasClaims = documents.some((value) => isMap(value) && parseKind(String(value.kind)) === "Claim");
  const commit = (): Promise<AppliedWithResources> =>
    documents.length > FEW ? db.transactInSlices(work) : db.transact((tx) => atOnce(work(tx)));
  const tryOut = async (tx: Transaction): Promise<AppliedWithResources> => {
    const applied = await inSlices(work(tx));
    const given = applied.resources.map(({ resource }) => resource);
    return { ...applied, provisions: await provisionsAfter(registry, tx, applied.remaining, given) };
  };
  const { resources, remaining, unseen, warnings, ...applied } = await (options.dryRun
    ? db.preview(tryOut)
    : hasClaims
      ? registry.inClaimsTurn(commit)
      : commit());
  // A Pi that first netbooted during the commit got a record of its own, which the commit missed. Apply it again.
  const arrived = options.dryRun ? [] : unseen.filter((spec) => withKnownMacs(db, spec).macs.length > 0);
  if (arrived.length > 0) await db.transactInSlices((tx) => applyIn(registry, tx, arrived, { by: options.by }));
  if (options.quiet) return { ...applied, warnings };
  const existing = { reader: db, definitions: remaining, hasAsset };
  return { ...applied, warnings: [...warnings, ...(await readinessWarnings(resources, existing))] };
}

/** Like `applyDocuments`, and gives each problem its file and line. */
export async function applySources(
  registry: Registry,
  sources: readonly Source[],
  options?: ApplyOptions,
): Promise<Applied> {
  const documents = sources.map(({ value }) => value);
  const applied = await located(sources, () => applyDocuments(registry, documents, options));
  return { ...applied, warnings: locateProblems(applied.warnings, sources) };
}
