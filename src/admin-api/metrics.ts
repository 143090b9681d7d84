import type { FastifyInstance } from "fastify";
import { z } from "zod";
import type { Leases } from "../fleet/leases/leases.js";
import type { Registry } from "../fleet/registry.js";

export function addMetricsRoute(app: FastifyInstance, registry: Registry, leases: Leases): void {
  const { metrics, health } = registry;
  metrics.gauge("healthy", "1 if /healthz reports no fault", [], (gauge) =>
    gauge.set(Number(health.faults.length === 0)),
  );
  metrics.gauge("machines", "Machines in the registry", [], (gauge) => gauge.set(registry.size));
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
