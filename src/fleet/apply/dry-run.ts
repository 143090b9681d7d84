import { slices } from "../../net/slices.js";
import type { Claim } from "../../resources/claim.js";
import { isDefinition, type Definition, type Resource } from "../../resources/kinds.js";
import { linksByValue, referencesOf } from "../../resources/references.js";
import type { Provision } from "../../resources/applied.js";
import type { Transaction } from "../../store/transaction.js";
import { availabilityOf } from "../claims/availability.js";
import { Search } from "../claims/search.js";
import { after } from "../machine/transition.js";
import { claims, definitionId, definitions, isFree, machines, type MachineRecord } from "../records/index.js";
import { findMachine, type Registry } from "../registry.js";
import { Catalog } from "../rules/catalog.js";
import { CompiledClaim } from "../rules/compiled-claim.js";
import { mustExist } from "../runs/run.js";
import { plannedInstallOf, type PlannedInstall } from "../views/planned-install.js";

const isClaim = (resource: Resource): resource is Claim => resource.kind === "Claim";

/** The Pending claims as `tx` leaves them, oldest first. */
function backlogAfter(registry: Registry, tx: Transaction, given: readonly Resource[]): CompiledClaim[] {
  const names = [...registry.backlog(tx).map(({ claim }) => claim.spec), ...given.filter(isClaim)].map(
    ({ name }) => name,
  );
  return Array.from(new Set(names), (name) => mustExist(tx.find(claims, "name", name)))
    .filter(({ phase }) => phase === "Pending")
    .sort((a, b) => (a.id < b.id ? -1 : 1))
    .map((claim) => new CompiledClaim(claim));
}

/** Every machine as `tx` leaves it, by name. */
async function fleetAfter({ db }: Registry, tx: Transaction, given: readonly Resource[]): Promise<MachineRecord[]> {
  const declared = given.flatMap(({ kind, name }) =>
    kind === "Machine" ? (tx.owner(machines, "name", name) ?? []) : [],
  );
  const fleet: MachineRecord[] = [];
  const pause = slices();
  for (const id of new Set([...db.owners(machines, "name"), ...declared])) {
    const machine = tx.get(machines, id);
    if (machine) fleet.push(machine);
    await pause();
  }
  return fleet.sort((a, b) => (a.spec.name < b.spec.name ? -1 : 1));
}

/** Binds in `tx` what `ClaimKeeper` would bind, and returns the claims that would still be Pending. */
async function bindAhead(
  registry: Registry,
  tx: Transaction,
  backlog: readonly CompiledClaim[],
  fleet: readonly MachineRecord[],
): Promise<CompiledClaim[]> {
  const pending: CompiledClaim[] = [];
  const pause = slices();
  for (const compiled of backlog) {
    const search = new Search(compiled, true);
    const { id, spec } = compiled.claim;
    for (const candidate of spec.candidates?.flatMap((name) => findMachine(tx, name) ?? []) ?? fleet) {
      const machine = mustExist(tx.get(machines, candidate.id));
      if (isFree(machine)) search.consider(machine.id, availabilityOf(registry, tx, machine));
      if (search.enough) break;
      await pause();
    }
    if (!search.enough) pending.push(compiled);
    for (const chosen of search.enough ?? [])
      tx.put(machines, after(mustExist(tx.get(machines, chosen)), { type: "claimed", claim: { id, index: 0 } }));
  }
  return pending;
}

/** The workflows that `now` defines otherwise than `before`, or whose boot profiles or templates it does. */
function alteredWorkflows(before: Catalog, now: Catalog): Set<string> {
  const earlier = new Map(before.definitions.map((resource) => [definitionId(resource), JSON.stringify(resource)]));
  const altered = new Set<string>();
  const users = new Map<string, string[]>();
  for (const resource of now.definitions) {
    const id = definitionId(resource);
    if (earlier.get(id) !== JSON.stringify(resource)) altered.add(id);
    const uses = [...referencesOf(resource), ...(linksByValue(resource) ? now.templates.values() : [])];
    for (const used of uses.map(definitionId)) users.set(used, [...(users.get(used) ?? []), id]);
  }
  // A set's loop also visits what is added on the way.
  for (const id of altered) for (const user of users.get(id) ?? []) altered.add(user);
  return new Set([...now.workflows.keys()].filter((name) => altered.has(definitionId({ kind: "Workflow", name }))));
}

/** True if the machine would get the same install with nothing applied. */
function isPlannedAlready(registry: Registry, id: string, planned: PlannedInstall): boolean {
  return registry.db.preview((tx) => {
    const stored = tx.get(machines, id);
    const before = stored && plannedInstallOf(registry, tx, stored);
    return before?.workflow === planned.workflow && (before.certain || before.reason === planned.reason);
  });
}

/**
 * The machines that would be provisioned if `tx` were committed. `tx` has applied `given`, beside the `remaining`
 * definitions.
 */
export async function provisionsAfter(
  registry: Registry,
  tx: Transaction,
  remaining: readonly Definition[],
  given: readonly Resource[],
): Promise<Provision[]> {
  const all = [
    ...remaining,
    ...given.filter(isDefinition).map((one) => mustExist(tx.get(definitions, definitionId(one))).resource),
  ];
  const catalog = new Catalog([...new Map(all.map((resource) => [definitionId(resource), resource])).values()]);
  const altered = alteredWorkflows(registry.catalog(tx), catalog);
  const backlog = backlogAfter(registry, tx, given);
  const fleet = await fleetAfter(registry, tx, given);
  registry.suppose(tx, catalog, backlog);
  registry.suppose(tx, catalog, await bindAhead(registry, tx, backlog, fleet));

  const provisions: Provision[] = [];
  const pause = slices();
  for (const { id } of fleet) {
    await pause();
    const machine = mustExist(tx.get(machines, id));
    // A phone that only ever asked for an address would fit many a rule.
    const planned = machine.declared || machine.boot ? plannedInstallOf(registry, tx, machine) : undefined;
    if (!planned) continue;
    const already = !altered.has(planned.workflow) && isPlannedAlready(registry, id, planned);
    // A diskless machine that goes on as it is has nothing to lose.
    if (already && machine.lifecycle.diskless && catalog.workflows.get(planned.workflow)?.repeat === "always") continue;
    const { certain, ...provision } = planned;
    provisions.push({ ...provision, already });
  }
  return provisions;
}
