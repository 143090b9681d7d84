import type { FastifyInstance } from "fastify";
import { z } from "zod";
import type { Leases } from "../fleet/leases/leases.js";
import { MachineContext } from "../fleet/machine/context.js";
import { machines } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { stateOf } from "../fleet/views/status.js";
import { inSlices, type Interruptible } from "../net/slices.js";
import { STATES } from "../resources/status.js";

/** Anybody may scrape, so counting takes at most this part of the daemon's time. */
const COUNTING_SHARE = 0.02;
const PAGE = 100;

function* countStates(registry: Registry): Interruptible<Map<string, number>> {
  const { db } = registry;
  const counts = new Map<string, number>(STATES.map((state) => [state, 0]));
  for (let page = [...db.list(machines, { limit: PAGE })]; page.length > 0;) {
    for (const machine of page) {
      const state = stateOf(machine, new MachineContext(registry, db, machine));
      counts.set(state, (counts.get(state) ?? 0) + 1);
    }
    yield;
    page = [...db.list(machines, { after: page.at(-1)?.id, limit: PAGE })];
  }
  return counts;
}

/** A large fleet's count is kept, and renewed after the scrape that finds it old. */
function stateCounter(registry: Registry): () => Promise<ReadonlyMap<string, number>> {
  let latest: ReadonlyMap<string, number> = new Map();
  let due = 0;
  const count = async (): Promise<void> => {
    const start = performance.now();
    due = Infinity;
    latest = await inSlices(countStates(registry)).catch(() => latest);
    due = start + (performance.now() - start) / COUNTING_SHARE;
  };
  return async () => {
    if (registry.size <= PAGE || (latest.size === 0 && due === 0)) await count();
    else if (performance.now() >= due) void count();
    return latest;
  };
}

export function addMetricsRoute(app: FastifyInstance, registry: Registry, leases: Leases): void {
  const { metrics, health } = registry;
  metrics.gauge("healthy", "1 if /healthz reports no fault", [], (gauge) =>
    gauge.set(Number(health.faults.length === 0)),
  );
  metrics.gauge("machines", "Machines in the registry", [], (gauge) => gauge.set(registry.size));
  const states = stateCounter(registry);
  metrics.gauge("machines_by_state", "Machines, by their status.state", ["state"], async (gauge) => {
    for (const [state, count] of await states()) gauge.set({ state }, count);
  });
  metrics.gauge("resident_memory_bytes", "The daemon's memory", [], (gauge) => gauge.set(process.memoryUsage.rss()));
  metrics.gauge("pool_addresses", "The addresses of a range", ["subnet", "state"], (gauge) => {
    gauge.reset();
    for (const { subnet, addresses } of leases.use())
      for (const [state, count] of Object.entries(addresses ?? {})) gauge.set({ subnet, state }, count);
  });
  const schema = {
    operationId: "metrics",
    summary: "Metrics for Prometheus",
    security: [],
    response: { 200: { content: { "text/plain": { schema: z.string() } } } },
  };
  app.get("/metrics", { schema }, async (_request, reply) =>
    reply.type(metrics.collection.contentType).send(await metrics.collection.metrics()),
  );
}
