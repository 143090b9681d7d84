// Tracks the resources in each site's files, so that those removed from the files can be reported and pruned.
import { createHash } from "node:crypto";
import { abridge } from "../../match/devices.js";
import { titleOf, type Resource } from "../../resources/kinds.js";
import type { Leftover } from "../../resources/applied.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { claims, configuration, definitionId, definitions, machines, sites } from "../records/index.js";
import type { Registry } from "../registry.js";

/** A job that applies from a new folder each time makes a new site each time. */
const MAX_SITES = 100;
const NEVER_PRUNED = ["Machine", "Claim", "Secret"];
const NAMED = 5;

type Named = Pick<Resource, "kind" | "name">;

function namedBy(id: string): Named {
  const [kind, name] = id.split("/");
  return { kind, name } as Named;
}

function exists(reader: Reader, id: string): boolean {
  const { kind, name } = namedBy(id);
  if (kind === "Machine") return reader.owner(machines, "name", name) !== undefined;
  return (kind === "Claim" ? reader.owner(claims, "name", name) : reader.revision(definitions, id)) !== undefined;
}

/** Every write of a site's record also writes this one, so reading it guards a list of the sites. */
const GUARD = "sites";

export interface SitePlan {
  readonly leftovers: Leftover[];
  /** The leftovers that are deleted now. */
  readonly pruned: Named[];
  readonly warnings: string[];
  save(): void;
}

/** `given` are the ids of all that the site's files have now. */
export function planSite(
  { clock }: Registry,
  tx: Transaction,
  name: string,
  given: ReadonlySet<string>,
  prune: boolean,
): SitePlan {
  tx.revision(configuration, GUARD);
  const id = createHash("sha256").update(name).digest("hex").slice(0, 32);
  const own = tx.get(sites, id);
  const others = [...tx.list(sites)].filter((site) => site.id !== id).sort((a, b) => b.changed - a.changed);
  const lostFrom = (made: readonly string[]): string[] => made.filter((one) => !given.has(one) && exists(tx, one));
  const lost = lostFrom(own?.made ?? []);
  const kept = lost.length > 0 ? others.map((site) => ({ site, made: new Set(site.made) })) : [];
  const leftovers = lost.map((one): Leftover => {
    const resource = namedBy(one);
    if (NEVER_PRUNED.includes(resource.kind)) return { ...resource, stays: `a ${resource.kind} is never pruned` };
    const rival = kept.find(({ made }) => made.has(one))?.site;
    return { ...resource, stays: rival && `site "${rival.name}" has it too` };
  });

  // Warn if a new site looks like one that has moved, whose leftovers would otherwise go unreported.
  const twin = own
    ? undefined
    : others.find((site) => !name.startsWith(`${site.name}/`) && site.made.some((one) => given.has(one)));
  const stray = twin ? lostFrom(twin.made).map(namedBy).map(titleOf) : [];
  const also = stray.length > 0 ? `, which also made ${abridge(stray, NAMED)}` : "";
  const warnings = twin
    ? [`some of these resources were applied as site "${twin.name}"${also}. If this is that site, name it with --site`]
    : [];

  const save = (): void => {
    // Applying a folder inside a site's mustn't keep that site from pruning.
    const enclosed = new Set(others.flatMap((site) => (name.startsWith(`${site.name}/`) ? site.made : [])));
    const made = [...given, ...(prune ? [] : lost)].filter((one) => !enclosed.has(one)).sort();
    const gone = others.slice(MAX_SITES - 1);
    if ((own?.made ?? []).join() === made.join()) return;
    tx.put(sites, { id, name, changed: clock(), made });
    for (const site of gone) tx.delete(sites, site.id);
    tx.put(configuration, { id: GUARD });
  };
  const pruned = prune ? (leftovers.filter(({ stays }) => !stays) as Named[]) : [];
  return { leftovers: prune ? leftovers.filter(({ stays }) => stays) : leftovers, pruned, warnings, save };
}

/** Takes a deleted resource out of every site, so that a later one of that name isn't pruned. */
export function disown(tx: Transaction, resource: Named): void {
  // Machines are never pruned, and a site may have thousands.
  if (resource.kind === "Machine") return;
  const id = definitionId(resource);
  tx.revision(configuration, GUARD);
  for (const site of [...tx.list(sites)].filter(({ made }) => made.includes(id))) {
    const made = site.made.filter((one) => one !== id);
    if (made.length > 0) tx.put(sites, { ...site, made });
    else tx.delete(sites, site.id);
    tx.put(configuration, { id: GUARD });
  }
}
