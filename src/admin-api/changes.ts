// What changed since a client last asked. Unlike the stream of events it holds no connection, of which a browser has
// only six for all its tabs, and it follows the store, so that it also tells of another daemon's work.
import { randomUUID } from "node:crypto";
import type { FastifyInstance } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import { bindings, claims, configuration, leases, machines, powers, runs } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { Changes } from "../resources/event-types.js";
import { FAILURES } from "./routes.js";

/** A full log is dropped, and nothing more is noted until somebody asks again. */
const MAX_ENTRIES = 20_000;
const MAX_MACS = 1000;

interface Entry {
  readonly all?: boolean;
  readonly type?: string;
  readonly mac?: string;
  /** A machine's id. */
  readonly machine?: string;
}

class ChangeLog {
  #log: { readonly id: string; readonly entries: Entry[] } | undefined;

  constructor(private readonly registry: Registry) {
    const { db, events } = registry;
    const note = (entry: Entry): void => {
      if (this.#log && this.#log.entries.push(entry) > MAX_ENTRIES) this.#log = undefined;
    };
    events.listen(note);
    db.watch(machines, (machine, record) => note({ machine, all: !record }));
    db.watch(powers, (machine) => note({ machine }));
    db.watch(runs, (_id, run) => note({ machine: run?.machine }));
    db.watch(leases, (_id, lease) => note({ type: "lease", mac: lease?.mac }));
    db.watch(claims, () => note({ type: "claim" }));
    db.watch(bindings, () => note({ type: "claim" }));
    db.watch(configuration, () => note({ all: true }));
  }

  since(cursor = ""): Changes {
    const { id, entries } = (this.#log ??= { id: randomUUID(), entries: [] });
    const next = `${id}.${entries.length}`;
    const [given, position] = cursor.split(".");
    if (given !== id) return { next, all: true, macs: [], types: [] };
    const fresh = entries.slice(Number(position));
    const distinct = (key: "type" | "mac" | "machine"): string[] => [
      ...new Set(fresh.flatMap((one) => one[key] ?? [])),
    ];
    const [ids, types] = [distinct("machine"), distinct("type")];
    if (fresh.some(({ all }) => all) || ids.length > MAX_MACS) return { next, all: true, macs: [], types };
    const ofMachines = ids.flatMap((machine) => this.registry.db.get(machines, machine)?.spec.macs[0] ?? []);
    const macs = [...new Set([...distinct("mac"), ...ofMachines])];
    return macs.length > MAX_MACS ? { next, all: true, macs: [], types } : { next, all: false, macs, types };
  }
}

export function addChangesRoute(app: FastifyInstance, registry: Registry): void {
  let log: ChangeLog | undefined;
  const schema = {
    operationId: "listChanges",
    summary: "The MACs and the types of event that have changed since an earlier call. On etcd it covers every daemon",
    querystring: z.strictObject({ after: z.string().max(64).optional().describe("The `next` of that call") }),
    response: { 200: Changes, ...FAILURES },
  };
  app
    .withTypeProvider<ZodTypeProvider>()
    .get("/changes", { schema }, ({ query }) => (log ??= new ChangeLog(registry)).since(query.after));
}
