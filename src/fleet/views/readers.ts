import { compileMatch } from "../../match/matcher.js";
import { isAddress } from "../../net/address.js";
import { inSlices, mapping, slices } from "../../net/slices.js";
import type { Definition, Kind } from "../../resources/kinds.js";
import type { OperatingSystem } from "../../resources/operating-system.js";
import { withoutCredentials } from "../../resources/hidden-fields.js";
import type { MachineStatus } from "../../resources/status.js";
import type { Reader } from "../../store/table.js";
import { availabilityOf } from "../claims/availability.js";
import { ClaimViews } from "../claims/views.js";
import { MachineContext } from "../machine/context.js";
import { claims, definitionId, definitions, holderKey, leaseId, leases, machines, runs } from "../records/index.js";
import type { MachineRecord } from "../records/index.js";
import { findMachine, requireMachine, type Registry } from "../registry.js";
import { matchRules } from "../rules/matches.js";
import type { BootFiles } from "./forecast.js";
import { leaseView, machineView, runView, stateOf } from "./status.js";

export interface Shown {
  readonly kind: Kind;
  readonly name: string;
}

export interface PageQuery {
  /** The name of the last item of the page before. */
  readonly after?: string;
  readonly limit: number;
  /** Runs only: those of this machine. */
  readonly machine?: string;
  /** Leases only: those that these MACs hold or last held. */
  readonly macs?: readonly string[];
  /** Machines only: those of the page that fit this match. */
  readonly match?: Record<string, unknown>;
  /** Machines only: those of the page that are available, or that aren't. */
  readonly available?: boolean;
  /** Machines only: those of the page that are in one of these. */
  readonly state?: readonly MachineStatus["state"][];
}

export interface Page {
  readonly items: Shown[];
  readonly next?: string;
}

/** Makes a page without yielding. `records` holds one more than the limit if there is another page. */
function pageOf<T>(records: Iterable<T>, limit: number, show: (record: T) => Shown): Promise<Page> {
  const found = [...records];
  const items = found.slice(0, limit).map((record) => show(record));
  return Promise.resolve({ items, next: found.length > limit ? items.at(-1)?.name : undefined });
}

/** How the resources of one kind are read back. */
export interface ResourceReader {
  find(reader: Reader, name: string): { show: () => Shown | Promise<Shown>; revision: number | undefined } | undefined;
  list(query: PageQuery): Promise<Page>;
}

function machineReader(registry: Registry, files: BootFiles): ResourceReader {
  return {
    find(reader, name) {
      const machine = findMachine(reader, name);
      return (
        machine && {
          show: () => machineView(registry, machine, files),
          revision: reader.revision(machines, machine.id),
        }
      );
    },
    async list({ after, limit, match, available, state }) {
      const { db } = registry;
      const matcher = match && compileMatch(match);
      const fits = (machine: MachineRecord): boolean =>
        (matcher?.matches(matchRules(db, machine, registry.catalog(db)).facts) ?? true) &&
        (state?.includes(stateOf(machine, new MachineContext(registry, db, machine))) ?? true) &&
        (available === undefined || available === (availabilityOf(registry, db, machine).reasons.length === 0));
      const found = [...db.list(machines, { index: available ? "free" : "name", after, limit: limit + 1 })];
      const items: Shown[] = [];
      // Each takes a forecast of its boot, so packets go in between, and each is read again at its turn.
      const pause = slices();
      for (const { id } of found.slice(0, limit)) {
        const machine = db.get(machines, id);
        if (machine && fits(machine)) items.push(await machineView(registry, machine, files));
        await pause();
      }
      return { items, next: found.length > limit ? found[limit - 1]?.spec.name : undefined };
    },
  };
}

function claimReader(registry: Registry): ResourceReader {
  return {
    find(reader, name) {
      const claim = reader.find(claims, "name", name);
      return claim && { show: () => new ClaimViews(registry).show(claim), revision: reader.revision(claims, claim.id) };
    },
    list({ after, limit }) {
      const views = new ClaimViews(registry);
      return pageOf(registry.db.list(claims, { index: "name", after, limit: limit + 1 }), limit, (claim) =>
        views.show(claim),
      );
    },
  };
}

function runReader(registry: Registry): ResourceReader {
  const { db } = registry;
  return {
    find(reader, name) {
      const run = reader.get(runs, name);
      return run && { show: () => runView(registry, run), revision: reader.revision(runs, name) };
    },
    list({ after, limit, machine }) {
      const own =
        machine === undefined ? undefined : (requireMachine(db, machine).runs ?? []).filter((id) => id > (after ?? ""));
      const records = own?.flatMap((id) => db.get(runs, id) ?? []) ?? db.list(runs, { after, limit: limit + 1 });
      return pageOf(records, limit, (run) => runView(registry, run));
    },
  };
}

function leaseReader(registry: Registry): ResourceReader {
  const idOf = (name: string | undefined): string | undefined => (name && isAddress(name) ? leaseId(name) : undefined);
  return {
    find(reader, name) {
      const lease = reader.get(leases, idOf(name) ?? "");
      return lease && { show: () => leaseView(registry, lease), revision: reader.revision(leases, lease.id) };
    },
    async list({ after, limit, macs }) {
      const { db } = registry;
      const own = macs
        ?.flatMap((mac) => [...db.list(leases, { index: "holder", prefix: holderKey(mac, "") })])
        .filter(({ id }) => id > (idOf(after) ?? ""))
        .sort((a, b) => (a.id < b.id ? -1 : 1));
      const found = own ?? [...db.list(leases, { after: idOf(after), limit: limit + 1 })];
      return pageOf(await inSlices(mapping(found, (lease) => leaseView(registry, lease))), limit, (shown) => shown);
    },
  };
}

function definitionReader(registry: Registry, kind: Kind): ResourceReader {
  const { db } = registry;
  const show = ({ resource }: { resource: Definition }): Shown & { status?: unknown } => {
    return resource.kind === "Asset"
      ? { ...resource, status: registry.assetStatuses.get(resource.name) }
      : withoutCredentials(resource);
  };
  const idOf = (name: string): string => definitionId({ kind, name });
  return {
    find(reader, name) {
      const record = reader.get(definitions, idOf(name));
      return record && { show: () => show(record), revision: reader.revision(definitions, record.id) };
    },
    list: ({ after, limit }) =>
      pageOf(db.list(definitions, { prefix: idOf(""), after: after && idOf(after), limit: limit + 1 }), limit, show),
  };
}

/** The catalogue's entries are listed with the site's own. */
function systemReader(registry: Registry): ResourceReader {
  const show = (os: OperatingSystem): Shown & { status: unknown } => ({
    ...os,
    status: registry.releases.describe(os),
  });
  return {
    find(reader, name) {
      const os = registry.catalog(reader).system(name);
      return os && { show: () => show(os), revision: reader.revision(definitions, definitionId(os)) };
    },
    list({ after = "", limit }) {
      const systems = registry
        .catalog(registry.db)
        .systems()
        .filter(({ name }) => name > after);
      return pageOf(systems, limit, show);
    },
  };
}

export function resourceReader(registry: Registry, files: BootFiles, kind: Kind): ResourceReader {
  if (kind === "Machine") return machineReader(registry, files);
  if (kind === "Claim") return claimReader(registry);
  if (kind === "OperatingSystem") return systemReader(registry);
  if (kind === "Run") return runReader(registry);
  return kind === "Lease" ? leaseReader(registry) : definitionReader(registry, kind);
}
