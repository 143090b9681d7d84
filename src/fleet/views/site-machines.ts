import { configuration, definitionId, sites } from "../records/index.js";
import type { Registry } from "../registry.js";

const PREFIX = definitionId({ kind: "Machine", name: "" });

const cache = new WeakMap<Registry, { revision: unknown; byMachine: ReadonlyMap<string, string> }>();

/** By a machine's name, the site whose files have it. Of several, the one that was applied last. */
export function sitesOfMachines(registry: Registry): ReadonlyMap<string, string> {
  const { db } = registry;
  const revision = db.revision(configuration, "sites");
  const cached = cache.get(registry);
  if (cached && cached.revision === revision) return cached.byMachine;
  const byMachine = new Map<string, string>();
  for (const { name, made } of [...db.list(sites)].sort((a, b) => a.changed - b.changed))
    for (const id of made) if (id.startsWith(PREFIX)) byMachine.set(id.slice(PREFIX.length), name);
  cache.set(registry, { revision, byMachine });
  return byMachine;
}
