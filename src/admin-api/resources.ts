import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import type { Source } from "../documents/documents.js";
import { Refusal } from "../documents/problems.js";
import { readOnThread } from "../documents/reading-thread.js";
import { applyDocuments, applySources, type ApplyOptions } from "../fleet/apply/apply.js";
import { remove } from "../fleet/apply/remove.js";
import type { ClaimKeeper } from "../fleet/claims/keeper.js";
import { notFound, findMachine, requireMachine, type Registry } from "../fleet/registry.js";
import type { BootFiles } from "../fleet/views/forecast.js";
import { resourceReader, type PageQuery, type ResourceReader, type Shown } from "../fleet/views/readers.js";
import { isMap } from "../match/condition.js";
import { mac, match, word } from "../resources/fields.js";
import { isWritable, KINDS, parseKind, pluralOf, SCHEMAS, type Kind, type Resource } from "../resources/kinds.js";
import { Applied } from "../resources/applied.js";
import { STATES } from "../resources/status.js";
import { KeyedQueue } from "../store/keyed-queue.js";
import { callerOf } from "./access.js";
import { BODY_TYPES, sourcesOf } from "./body.js";
import { FAILURES, flag, Named, Page, SHOWN } from "./routes.js";

const matchText = z.string().transform((text, context): unknown => {
  try {
    return JSON.parse(text);
  } catch {
    context.addIssue("must be a match as JSON");
    return z.NEVER;
  }
});

const FILTERED: Partial<Record<Kind, z.ZodType<PageQuery>>> = {
  Run: Page.extend({ machine: z.string().optional().describe("Only the Runs of this machine, by name or MAC") }),
  Lease: Page.extend({
    macs: z
      .string()
      .transform((text): unknown[] => text.split(","))
      .pipe(z.array(mac).transform((macs) => [...new Set(macs)]))
      .optional()
      .describe("Only leases that these MACs hold or last held, separated by commas"),
  }),
  Machine: Page.extend({
    match: matchText.pipe(match).optional().describe("Only machines that fit this match, given as JSON"),
    state: z
      .string()
      .transform((text): unknown[] => text.split(","))
      .pipe(z.array(word(...STATES)))
      .optional()
      .describe("Only machines in these states, separated by commas"),
    available: flag("Only machines that a claim could have, or if false only the others"),
  }),
};

/** `If-Match` and `If-None-Match: *`, checked in the transaction that writes. */
function guardOf({ headers }: FastifyRequest, resources: ResourceReader, name: string): ApplyOptions["guard"] {
  const tags = headers["if-match"]?.split(",").map((tag) => tag.trim());
  const mustBeNew = headers["if-none-match"] === "*";
  if (!tags && !mustBeNew) return undefined;
  return (tx) => {
    const revision = resources.find(tx, name)?.revision;
    if (mustBeNew && revision !== undefined) throw new Refusal("stale", `"${name}" exists already`);
    if (tags && (revision === undefined || !(tags.includes("*") || tags.includes(`"${revision}"`)))) {
      throw new Refusal("stale", `"${name}" has changed since it was read: get it again`);
    }
  };
}

async function show(
  registry: Registry,
  files: BootFiles,
  kind: Kind,
  name: string,
  reply: FastifyReply,
): Promise<Shown> {
  if (kind === "Machine") requireMachine(registry.db, name);
  const resources = resourceReader(registry, files, kind);
  const found = resources.find(registry.db, name);
  if (!found) {
    const others = isWritable(kind) ? (await resources.list({ limit: 200 })).items : [];
    throw notFound(
      kind,
      name,
      others.map((item) => item.name),
    );
  }
  void reply.header("etag", `"${found.revision ?? 0}"`);
  return found.show();
}

function addReadRoutes(app: FastifyInstance, registry: Registry, files: BootFiles, kind: Kind): void {
  const api = app.withTypeProvider<ZodTypeProvider>();
  const plural = pluralOf(kind);
  const querystring = FILTERED[kind] ?? Page;
  const page = z.object({
    items: z.array(SHOWN[kind]),
    next: z
      .string()
      .optional()
      .describe("Absent on the last page. With a filter, an earlier page may be short or empty"),
  });
  api.get(
    `/${plural}`,
    {
      schema: {
        tags: [plural],
        operationId: `list${kind}s`,
        summary: `List ${plural}`,
        querystring,
        response: { 200: page, ...FAILURES },
      },
    },
    ({ query }) => resourceReader(registry, files, kind).list(query),
  );
  const schema = {
    tags: [plural],
    operationId: `get${kind}`,
    summary: `Read a ${kind}`,
    params: Named,
    response: { 200: SHOWN[kind], ...FAILURES },
  };
  api.get(`/${plural}/:name`, { schema }, ({ params }, reply) => show(registry, files, kind, params.name, reply));
}

/** The document of a PUT, whose route gives the kind and name that it leaves out. */
function documentAt(
  kind: Kind,
  sources: readonly Source[],
  name: string,
  isNamed: (given: string) => boolean,
): Source & { name: string } {
  const [source] = sources;
  if (sources.length > 1 || !source || !isMap(source.value))
    throw new Refusal("invalid", "the body must be one resource");
  const value = { kind, name, ...source.value } as Record<string, unknown>;
  if (parseKind(String(value.kind)) !== kind) throw new Refusal("invalid", `kind: must be ${kind}, as in the URL`);
  if (!isNamed(String(value.name))) throw new Refusal("invalid", `name: must be "${name}", as in the URL`);
  return { ...source, value, name: String(value.name) };
}

function addWriteRoutes(
  app: FastifyInstance,
  registry: Registry,
  files: BootFiles,
  keeper: ClaimKeeper,
  kind: Resource["kind"],
): void {
  const api = app.withTypeProvider<ZodTypeProvider>();
  const resources = resourceReader(registry, files, kind);
  const url = `/${pluralOf(kind)}/:name`;
  const common = { tags: [pluralOf(kind)], params: Named };

  const written: z.ZodType = (SHOWN[kind] as z.ZodObject).safeExtend({ warnings: Applied.shape.warnings.optional() });
  const response = { 200: written, 201: written, ...FAILURES };
  const put = {
    ...common,
    operationId: `put${kind}`,
    description:
      "The body may leave out `kind` and `name`, and its `status` is ignored. `If-Match` takes the `ETag` of an earlier reply.",
    summary: `Create or replace a ${kind}`,
    consumes: BODY_TYPES,
    querystring: z.strictObject({ warnings: flag("Add `warnings` to the reply, as `apply` gives them") }),
    body: SCHEMAS[kind],
    response,
  };
  api.put(url, { schema: put }, async (request, reply) => {
    const asked = request.params.name;
    const name = (kind === "Machine" ? findMachine(registry.db, asked)?.spec.name : undefined) ?? asked;
    const source = documentAt(kind, sourcesOf(request.body), name, (given) => given === name || given === asked);
    const { results, warnings } = await applySources(registry, [source], {
      guard: guardOf(request, resources, name),
      by: callerOf(request),
      quiet: !request.query.warnings,
    });
    await keeper.settled();
    const shown = await show(
      registry,
      files,
      kind,
      source.name,
      reply.code(results[0]?.result === "created" ? 201 : 200),
    );
    return request.query.warnings ? { ...shown, warnings } : shown;
  });

  const querystring = z.strictObject(
    kind === "Machine" ? { forget: flag("Also forget that the machine has a system") } : {},
  );
  const deleted = z.object({ deleted: z.string(), note: z.string().optional() });
  api.delete(
    url,
    {
      schema: {
        ...common,
        operationId: `delete${kind}`,
        summary: `Delete a ${kind}`,
        querystring,
        response: { 200: deleted, ...FAILURES },
      },
    },
    async (request) => {
      const { name } = request.params;
      const forget = "forget" in request.query && request.query.forget === true;
      return {
        deleted: name,
        note: await remove(registry, kind, name, {
          forget,
          guard: guardOf(request, resources, name),
          by: callerOf(request),
        }),
      };
    },
  );
}

/** A larger body is read on a thread. YAML of this size takes about 20 ms. */
const READ_IN_PLACE_BYTES = 2 ** 15;

/** Large bodies are read one at a time, since each thread has a heap of its own. */
const largeBodies = new KeyedQueue();

function applyBody(registry: Registry, body: unknown, options: ApplyOptions): Promise<Applied> {
  if (!Buffer.isBuffer(body) || body.length <= READ_IN_PLACE_BYTES)
    return applySources(registry, sourcesOf(body), options);
  return largeBodies.take("", () => applyLarge(registry, body, options));
}

async function applyLarge(registry: Registry, body: Buffer, options: ApplyOptions): Promise<Applied> {
  const reading = await readOnThread(body);
  try {
    if (reading.documents.length === 0) throw new Refusal("invalid", "the body holds no resource");
    const applied = await applyDocuments(registry, reading.documents, options);
    return { ...applied, warnings: await reading.locate(applied.warnings) };
  } catch (error) {
    const isPlaced = error instanceof Refusal && error.problems.length > 0;
    throw isPlaced ? Refusal.of(await reading.locate(error.problems)) : error;
  } finally {
    reading.close();
  }
}

export function addResourceRoutes(
  app: FastifyInstance,
  registry: Registry,
  files: BootFiles,
  keeper: ClaimKeeper,
): void {
  const schema = {
    operationId: "apply",
    summary: "Apply resources, all or none",
    description: "The body is YAML with any number of documents, or JSON with one resource or a list.",
    consumes: BODY_TYPES,
    querystring: z.strictObject({
      dryRun: flag("Change nothing, and list the fields that would change and the machines that would be provisioned"),
      site: z
        .string()
        .regex(/^\P{Cc}{1,1024}$/u, "must be a line of up to 1,024 characters")
        .optional()
        .describe("The body is the whole site of this name. The reply then has `leftovers`"),
      prune: flag("Delete what an earlier apply of the site made, and the body no longer has"),
    }),
    body: z.array(z.union(Object.values(SCHEMAS))),
    response: { 200: Applied, ...FAILURES },
  };
  app
    .withTypeProvider<ZodTypeProvider>()
    .post("/apply", { schema }, (request) =>
      applyBody(registry, request.body, { ...request.query, by: callerOf(request) }),
    );
  for (const kind of KINDS) {
    addReadRoutes(app, registry, files, kind);
    if (isWritable(kind)) {
      addWriteRoutes(app, registry, files, keeper, kind);
      continue;
    }
    app.route({
      method: ["PUT", "DELETE"],
      url: `/${pluralOf(kind)}/:name`,
      schema: { hide: true },
      handler: (_request, reply) =>
        reply
          .code(405)
          .header("allow", "GET, HEAD")
          .send({ message: `a ${kind} is read-only`, problems: [] }),
    });
  }
}
