import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply } from "fastify";
import type { Logger } from "pino";
import { z } from "zod";
import type { BootService } from "../boot/boot-service.js";
import { bootFiles } from "../boot/forecast.js";
import { check, Refusal, type Problem } from "../documents/problems.js";
import type { ClaimKeeper } from "../fleet/claims/keeper.js";
import type { Leases } from "../fleet/leases/leases.js";
import { NO_COMPILERS } from "../resources/no-compilers.js";
import { ServerView, type ServerInfo } from "../resources/server-status.js";
import { StoreError, TooLarge } from "../store/contract.js";
import { callerOf, requireToken, type Tokens } from "./access.js";
import { addBackupRoutes } from "./backup.js";
import { addChangesRoute } from "./changes.js";
import { addClaimRoutes } from "./claims.js";
import { addDashboard } from "./dashboard.js";
import { addEventRoutes } from "./events.js";
import { addChecksRoute, addHealthRoute } from "./health.js";
import { addInstallRoutes } from "./installs.js";
import { addMachineRoutes } from "./machines.js";
import { addMetricsRoute } from "./metrics.js";
import { addOpenApi } from "./openapi.js";
import { addOverviewRoutes } from "./overview.js";
import { addResourceRoutes } from "./resources.js";
import { API, FAILURES, MAX_BODY_BYTES } from "./routes.js";
import { createAdminServer, type KeyPair } from "./server.js";
import { addSurveyRoutes } from "./surveys.js";
import { addTeamRoutes } from "./team.js";

export interface AdminOptions {
  readonly boot: BootService;
  readonly leases: Leases;
  readonly keeper: ClaimKeeper;
  readonly tokens: Tokens;
  readonly tls?: KeyPair;
  readonly info: ServerInfo;
  readonly log: Logger;
}

const STATUS: Record<Refusal["reason"], number> = {
  invalid: 400,
  missing: 404,
  conflict: 409,
  stale: 412,
  forbidden: 403,
};

function sendError(error: FastifyError | Refusal, reply: FastifyReply, log: Logger): FastifyReply {
  const send = (status: number, message: string, problems: readonly Problem[] = []): FastifyReply =>
    reply.code(status).send({ message, problems });
  if (error instanceof Refusal) return send(STATUS[error.reason], error.message, error.problems);
  if (error.statusCode === 413) return send(413, `the request is over the limit of ${MAX_BODY_BYTES / 2 ** 20} MiB`);
  if (error.statusCode !== undefined && error.statusCode < 500) return send(error.statusCode, error.message);
  if (error instanceof TooLarge) return send(413, error.message);
  if (error instanceof StoreError) return send(503, error.message);
  log.error({ err: error }, "an admin request failed");
  return send(500, "an internal error; the daemon's log has it");
}

export async function buildAdminApi({
  boot,
  leases,
  keeper,
  tokens,
  tls,
  info,
  log,
}: AdminOptions): Promise<FastifyInstance> {
  const { registry } = boot;
  const app = Fastify({
    ...NO_COMPILERS,
    bodyLimit: MAX_BODY_BYTES,
    serverFactory: (handler) => createAdminServer(handler, registry.events, tls),
    routerOptions: { maxParamLength: 512 },
    frameworkErrors: (error, _request, reply) => void sendError(error, reply, log),
  });

  // Bodies stay bytes until the one reader of YAML and JSON has them, which knows their lines.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body, done) => done(null, body));
  app.setValidatorCompiler<z.ZodType>(({ schema, httpPart }) => (input: unknown) => {
    const problems: Problem[] = [];
    const value = httpPart === "body" ? input : check(schema, input, problems);
    return problems.length > 0 ? { error: Refusal.of(problems) } : { value };
  });
  app.setSerializerCompiler(() => (data) => JSON.stringify(data));
  app.setErrorHandler((error: FastifyError, _request, reply) => sendError(error, reply, log));
  // A not-found handler would run only once the body had been read, and that for anybody.
  app.addHook("onRequest", (request, reply, next) => {
    if (!request.is404) return next();
    void reply.code(404).send({ message: `no route for ${request.method}; see ${API}/openapi.json`, problems: [] });
  });

  await addOpenApi(app, info.version);

  addHealthRoute(app, registry);
  addMetricsRoute(app, registry, leases);
  addDashboard(app);

  await app.register(
    (api, _options, done) => {
      requireToken(api, registry, tokens);
      // On etcd, a request first catches up with other daemons' commits. These four don't, since they must work while
      // etcd is down.
      if (registry.db.shared)
        api.addHook("preHandler", async ({ routeOptions: { schema } }) => {
          if (!["getServer", "listChecks", "followEvents", "listChanges"].includes(schema?.operationId ?? ""))
            await registry.db.sync();
        });
      // A route that passed over `?dryRun=true` would do for real what its caller meant to try.
      api.addHook("onRoute", (route) => {
        route.schema = { querystring: z.strictObject({}), ...route.schema };
      });
      // A reply to a change waits until the claims have reacted to that change.
      api.addHook("preSerialization", async ({ method }, _reply, payload) => {
        if (method !== "GET") await keeper.settled();
        return payload;
      });
      const files = bootFiles(boot, () => `http://${registry.settings.addresses[0] ?? ""}:${info.ports.http}`);
      addResourceRoutes(api, registry, files, keeper);
      addClaimRoutes(api, registry, keeper);
      api.get(
        "/server",
        {
          schema: {
            operationId: "getServer",
            summary:
              "The daemon's version, interfaces, ports and faults, the daemons that share its etcd, and the caller's role",
            response: { 200: ServerView, ...FAILURES },
          },
        },
        (request) => ({
          ...info,
          access: callerOf(request).role,
          faults: registry.health.faults,
          daemons: registry.election.daemons,
        }),
      );
      addMachineRoutes(api, registry, files, leases);
      addInstallRoutes(api, boot, files);
      addOverviewRoutes(api, registry, leases);
      addSurveyRoutes(api, registry, leases);
      addChecksRoute(api, boot);
      addEventRoutes(api, registry);
      addChangesRoute(api, registry);
      addBackupRoutes(api, registry);
      addTeamRoutes(api, registry);
      done();
    },
    { prefix: API },
  );
  return app;
}
