import type { FastifyInstance } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import { act, ACTION_NAMES, type ActionName } from "../fleet/lifecycle/actions.js";
import { explain, machineView, previewIgnition } from "../fleet/lifecycle/views.js";
import { requireMachine, type Registry } from "../fleet/registry/registry.js";
import { Explanation } from "../resources/status.js";
import { FAILURES, Named, SHOWN } from "./routes.js";

const IgnitionConfig = z.looseObject({ ignition: z.looseObject({ version: z.string() }) });

const SUMMARIES: Record<ActionName, string> = {
  approve: "Let the rules run on a machine",
  retry: "Clear a machine's failure",
  reprovision: "Hand a machine back to the rules, which may overwrite its disk",
};

export function addMachineRoutes(app: FastifyInstance, registry: Registry, machineServer: string): void {
  const api = app.withTypeProvider<ZodTypeProvider>();
  const common = { tags: ["machines"], params: Named };
  for (const action of ACTION_NAMES) {
    const schema = {
      ...common,
      operationId: `${action}Machine`,
      summary: SUMMARIES[action],
      response: { 200: SHOWN.Machine, ...FAILURES },
    };
    api.post(`/machines/:name/${action}`, { schema }, async ({ params }) =>
      machineView(registry, await act(registry, action, params.name)),
    );
  }
  api.get(
    "/machines/:name/explain",
    {
      schema: {
        ...common,
        operationId: "explainMachine",
        summary: "What a machine would boot, and why",
        response: { 200: Explanation, ...FAILURES },
      },
    },
    ({ params }) => explain(registry, requireMachine(registry.db, params.name)),
  );
  app.get<{ Params: z.output<typeof Named> }>(
    "/machines/:name/ignition",
    {
      schema: {
        ...common,
        operationId: "previewIgnition",
        summary: "The Ignition config that a machine would be served",
        response: { 200: IgnitionConfig, ...FAILURES },
      },
    },
    ({ params }, reply) =>
      reply
        .type("application/json")
        .send(previewIgnition(registry, requireMachine(registry.db, params.name), machineServer)),
  );
}
