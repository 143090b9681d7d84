import type { FastifyInstance } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import { createToken, listTokens, revokeToken } from "../fleet/apply/tokens.js";
import type { Registry } from "../fleet/registry.js";
import { readAudit } from "../fleet/views/audit.js";
import { inSlices } from "../net/slices.js";
import * as field from "../resources/fields.js";
import { AuditEntry, ROLES, Token } from "../resources/team.js";
import { callerOf } from "./access.js";
import { BODY_TYPES, parseBody } from "./body.js";
import { FAILURES, flag, Page } from "./routes.js";

const NewToken = z.strictObject({
  name: field.name.describe("Who or what will use it"),
  role: field.word(...ROLES).describe("What it may do"),
});

export function addTeamRoutes(app: FastifyInstance, registry: Registry): void {
  const api = app.withTypeProvider<ZodTypeProvider>();
  const tags = ["team"];
  const list = {
    tags,
    operationId: "listTokens",
    summary: "List the named tokens",
    response: { 200: z.object({ items: z.array(Token) }), ...FAILURES },
  };
  api.get("/tokens", { schema: list }, () => ({ items: listTokens(registry.db) }));
  const create = {
    tags,
    operationId: "createToken",
    summary: "Make a token, which is shown only in this reply",
    consumes: BODY_TYPES,
    body: NewToken,
    response: { 200: Token.extend({ token: z.string() }), ...FAILURES },
  };
  api.post("/tokens", { schema: create }, (request) =>
    createToken(registry, parseBody(NewToken, request.body), callerOf(request)),
  );
  const revoke = {
    tags,
    operationId: "revokeToken",
    summary: "Revoke a token, and end its requests that are under way",
    params: z.object({ name: z.string() }),
    response: { 200: z.object({ revoked: z.string() }), ...FAILURES },
  };
  api.delete("/tokens/:name", { schema: revoke }, async (request) => {
    await revokeToken(registry, request.params.name, callerOf(request));
    return { revoked: request.params.name };
  });
  const audit = {
    tags,
    operationId: "listAudit",
    summary: "Who changed what, when and from where, oldest first",
    querystring: Page.extend({
      limit: z.coerce.number().int().min(1).max(200).default(200).describe("The most entries on a page"),
      newest: flag("Newest first"),
      search: z
        .string()
        .max(512)
        .optional()
        .describe("Only entries that have each of these words in their caller, address, action, detail or resources"),
    }),
    response: { 200: z.object({ items: z.array(AuditEntry), next: z.string().optional() }), ...FAILURES },
  };
  api.get("/audit", { schema: audit }, ({ query }) => inSlices(readAudit(registry.db, query)));
}
