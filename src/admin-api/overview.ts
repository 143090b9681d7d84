import type { FastifyInstance } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import type { Leases } from "../fleet/leases/leases.js";
import { sitesOfMachines } from "../fleet/views/site-machines.js";
import { summaryOf } from "../fleet/views/summary.js";
import { machines } from "../fleet/records/index.js";
import { findMachine, type Registry } from "../fleet/registry.js";
import { inSlices, mapping } from "../net/slices.js";
import { PoolUse } from "../resources/address-status.js";
import { MachineSummary } from "../resources/status.js";
import { FAILURES, Page } from "./routes.js";

const FleetQuery = Page.extend({
  machines: z.string().optional().describe("Only these names or MACs, separated by commas"),
});

export function addOverviewRoutes(app: FastifyInstance, registry: Registry, leases: Leases): void {
  const { db } = registry;
  const api = app.withTypeProvider<ZodTypeProvider>();
  const fleet = {
    tags: ["machines"],
    operationId: "listFleet",
    summary: "List a summary of each machine, with its addresses, its progress and any problem",
    querystring: FleetQuery,
    response: { 200: z.object({ items: z.array(MachineSummary), next: z.string().optional() }), ...FAILURES },
  };
  api.get("/fleet", { schema: fleet }, async ({ query: { after, limit, machines: named } }) => {
    const found = named?.split(",", limit).flatMap((name) => findMachine(db, name) ?? []) ?? [
      ...db.list(machines, { index: "name", after, limit: limit + 1 }),
    ];
    const sites = sitesOfMachines(registry);
    const items = await inSlices(mapping(found.slice(0, limit), (machine) => summaryOf(registry, machine, sites)));
    return { items, next: found.length > limit ? items.at(-1)?.name : undefined };
  });

  const pools = {
    operationId: "listPools",
    summary: "Each network, and how much of its range is in use",
    response: { 200: z.object({ items: z.array(PoolUse) }), ...FAILURES },
  };
  api.get("/pools", { schema: pools }, () => ({ items: leases.use() }));
}
