import swagger from "@fastify/swagger";
import type { FastifyInstance } from "fastify";
import { createJsonSchemaTransform, createJsonSchemaTransformObject } from "fastify-type-provider-zod";
import { z } from "zod";
import { SCHEMAS } from "../resources/kinds.js";
import { Problem } from "../documents/problems.js";
import { Applied } from "../resources/applied.js";
import { Explanation } from "../resources/explanation.js";
import { ServerView } from "../resources/server-status.js";
import { MachineStatus } from "../resources/status.js";
import { API, FAILURES, SHOWN } from "./routes.js";

/** Named schemas become named types in a generated client. */
const NAMED = {
  ...SHOWN,
  DeclaredMachine: SCHEMAS.Machine,
  DeclaredClaim: SCHEMAS.Claim,
  MachineStatus,
  Applied,
  Explanation,
  ServerInfo: ServerView,
  Problem,
  Failure: FAILURES["4xx"],
};

/** The converter reads metadata only from the registry of names, and `.describe()` writes to zod's global one. */
function addDescription({
  zodSchema,
  jsonSchema,
}: {
  zodSchema: z.core.$ZodType;
  jsonSchema: { description?: string };
}): void {
  const description = z.globalRegistry.get(zodSchema)?.description;
  if (description) jsonSchema.description = description;
}

/** Describes the routes that are added after it. */
export async function addOpenApi(app: FastifyInstance, version: string): Promise<void> {
  const schemaRegistry = z.registry<{ id: string }>();
  for (const [id, schema] of Object.entries(NAMED)) schemaRegistry.add(schema, { id });
  const options = { schemaRegistry, zodToJsonConfig: { override: addDescription } };
  await app.register(swagger, {
    transform: createJsonSchemaTransform(options),
    transformObject: createJsonSchemaTransformObject(options),
    openapi: {
      openapi: "3.1.0",
      info: { title: "Bootsmith admin API", version },
      components: {
        securitySchemes: {
          token: { type: "http", scheme: "bearer", description: "From admin.token, or one of the admin role" },
          operator: {
            type: "http",
            scheme: "bearer",
            description: "Of the operator role. Secrets are shown as (hidden)",
          },
          viewer: {
            type: "http",
            scheme: "bearer",
            description: "From viewer.token, or of that role. Secrets are shown as (hidden)",
          },
        },
      },
      security: [{ token: [] }],
    },
  });
  for (const url of ["/openapi.json", `${API}/openapi.json`])
    app.get(url, { schema: { hide: true } }, () => app.swagger());
}
