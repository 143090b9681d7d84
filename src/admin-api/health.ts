import type { FastifyInstance } from "fastify";
import { z } from "zod";
import type { BootService } from "../boot/boot-service.js";
import { checkFiles } from "../boot/checks.js";
import type { Registry } from "../fleet/registry.js";
import { Faults, Finding } from "../resources/server-status.js";
import { FAILURES } from "./routes.js";

const Report = z.object({
  status: z.enum(["ok", "failing"]),
  faults: Faults.optional(),
});

export function addHealthRoute(app: FastifyInstance, { health }: Registry): void {
  const schema = {
    operationId: "health",
    summary: "Whether the daemon is serving",
    security: [],
    response: { 200: Report, 503: Report },
  };
  // While the daemon stops, the listener stays open only so that /healthz can say so.
  app.addHook("onRequest", ({ routeOptions }, reply, next) => {
    if (health.phase !== "stopping" || routeOptions.url === "/healthz") return next();
    void reply.code(503).send({ message: "the daemon is stopping", problems: [] });
  });
  app.get("/healthz", { schema }, (_request, reply) => {
    const { faults } = health;
    return faults.length === 0 ? { status: "ok" } : reply.code(503).send({ status: "failing", faults });
  });
}

export function addChecksRoute(app: FastifyInstance, { registry, assets, loaders }: BootService): void {
  const schema = {
    operationId: "listChecks",
    summary: "The daemon's faults, and whether it has the files that its resources need",
    response: { 200: z.object({ items: z.array(Finding) }), ...FAILURES },
  };
  app.get("/checks", { schema }, async () => {
    const faults = registry.health.faults.map(({ message }): Finding => ({
      check: "daemon",
      result: "problem",
      message,
    }));
    const { db, settings, discoveryBuilds } = registry;
    const files = await checkFiles(assets, loaders, registry.catalog(db), settings.networks, discoveryBuilds);
    return { items: [...faults, ...files] };
  });
}
