// Questions about the whole site. Their code is loaded when one is first asked.
import type { FastifyInstance, FastifyReply } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import { Refusal } from "../documents/problems.js";
import type { Leases } from "../fleet/leases/leases.js";
import { notFound, type Registry } from "../fleet/registry.js";
import { inSlices, type Interruptible } from "../net/slices.js";
import { Claim } from "../resources/claim.js";
import * as field from "../resources/fields.js";
import { AddressUse, ClaimPreview, ReleasePreview, RuleSurvey } from "../resources/surveys.js";
import { BODY_TYPES, parseBody } from "./body.js";
import { FAILURES } from "./routes.js";

const { count, candidates, match, workflow } = Claim.shape;
const Wanted = z.strictObject({ count, candidates, match, workflow });

/** A page that asks at every keystroke gives up its earlier questions, and so does the daemon. */
function* whileWanted<R>({ raw }: FastifyReply, work: Interruptible<R>): Interruptible<R> {
  for (let step = work.next(); ; step = work.next()) {
    if (step.done) return step.value;
    if (raw.destroyed) throw new Refusal("conflict", "the caller has gone");
    yield;
  }
}

export function addSurveyRoutes(app: FastifyInstance, registry: Registry, leases: Leases): void {
  const api = app.withTypeProvider<ZodTypeProvider>();

  const claim = {
    tags: ["claims"],
    operationId: "previewClaim",
    consumes: BODY_TYPES,
    body: Wanted,
    summary: "Count the machines that would fit a claim, and tell which it would take",
    response: { 200: ClaimPreview, ...FAILURES },
  };
  api.post("/claims/preview", { schema: claim }, async ({ body }, reply) => {
    const spec = { kind: "Claim", name: "", ...parseBody(Wanted, body) } as const;
    const { previewClaim } = await import("../fleet/views/claim-previews.js");
    return inSlices(whileWanted(reply, previewClaim(registry, spec)));
  });

  const release = {
    tags: ["claims"],
    operationId: "previewRelease",
    params: z.object({ name: z.string() }),
    summary: "What releasing a claim would do to each machine and its disk",
    querystring: z.strictObject({ machine: z.string().optional().describe("Only this machine, by name or MAC") }),
    response: { 200: ReleasePreview, ...FAILURES },
  };
  api.get("/claims/:name/release", { schema: release }, async ({ params, query }) => {
    const { previewRelease } = await import("../fleet/views/claim-previews.js");
    return inSlices(previewRelease(registry, params.name, query.machine));
  });

  const address = {
    tags: ["leases"],
    operationId: "getAddress",
    summary: "Who has an address, or why nobody does",
    params: z.object({ address: field.address }),
    response: { 200: AddressUse, ...FAILURES },
  };
  api.get("/addresses/:address", { schema: address }, async ({ params }, reply) => {
    const { addressUse } = await import("../fleet/views/address-use.js");
    return inSlices(whileWanted(reply, addressUse(registry, leases, params.address)));
  });

  const rules = {
    tags: ["rules"],
    operationId: "surveyRules",
    summary: "The rules in their order, with the machines that each matches, and those that no rule gives a workflow",
    querystring: z.strictObject({
      rule: z.string().optional().describe("Only this rule, with all its machines named"),
      limit: z.coerce.number().int().min(0).max(1000).default(10).describe("How many machines to name for each"),
    }),
    response: { 200: RuleSurvey, ...FAILURES },
  };
  api.get("/matches", { schema: rules }, async ({ query: { rule, limit } }, reply) => {
    const names = registry.catalog(registry.db).rules.map(({ name }) => name);
    if (rule !== undefined && !names.includes(rule)) throw notFound("Rule", rule, names);
    const { surveyRules } = await import("../fleet/views/rule-survey.js");
    return inSlices(whileWanted(reply, surveyRules(registry, limit, rule)));
  });
}
