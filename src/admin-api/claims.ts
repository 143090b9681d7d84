import type { FastifyInstance } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import { audit, auditAlone, type AuditedAction } from "../fleet/apply/audit.js";
import type { ClaimKeeper } from "../fleet/claims/keeper.js";
import { getValues, putValues, type ProviderRef } from "../fleet/claims/values.js";
import { ClaimViews } from "../fleet/claims/views.js";
import { claims } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { releaseClaim } from "../fleet/runs/release.js";
import { Values } from "../resources/claim.js";
import * as field from "../resources/fields.js";
import { ProviderValues } from "../resources/claim-status.js";
import { callerOf } from "./access.js";
import { BODY_TYPES, parseBody } from "./body.js";
import { FAILURES, SHOWN } from "./routes.js";

const Release = z
  .strictObject({
    machine: field.text.optional().describe("Release only this machine, by name or MAC"),
    replace: field.boolean.optional().describe("The claim takes another machine in its place"),
  })
  .refine(({ machine, replace }) => machine !== undefined || !replace, { path: ["replace"], error: "needs machine" });

const Given = z.strictObject({
  values: Values.describe("The values, as a map"),
  binding: z
    .string()
    .optional()
    .describe("The id that the webhook was given. The values are refused if that binding has ended"),
});

const ClaimNamed = z.object({ name: z.string() });
const ForAll = ClaimNamed.extend({ provider: z.string() });
const ForOne = ForAll.extend({ machine: z.string() });

const deedOn = ({ claim, provider, machine }: ProviderRef, action: string): AuditedAction => ({
  action,
  detail: `provider ${provider}${machine === undefined ? "" : ` of machine ${machine}`}`,
  changes: [{ kind: "Claim", name: claim }],
});

export function addClaimRoutes(app: FastifyInstance, registry: Registry, keeper: ClaimKeeper): void {
  const api = app.withTypeProvider<ZodTypeProvider>();
  const tags = ["claims"];
  api.post(
    "/claims/:name/release",
    {
      schema: {
        tags,
        operationId: "releaseClaim",
        summary: "Release a claim's machines, or one of them",
        params: ClaimNamed,
        consumes: BODY_TYPES,
        body: Release.optional(),
        response: { 200: SHOWN.Claim, ...FAILURES },
      },
    },
    async (request) => {
      const { params, body } = request;
      const { machine, replace } = Buffer.isBuffer(body) && body.length > 0 ? parseBody(Release, body) : {};
      const leaver = machine === undefined ? undefined : { machine, replace };
      const detail = machine && `machine ${machine}${replace ? ", to be replaced" : ""}`;
      const deed = { action: "release", detail, changes: [{ kind: "Claim", name: params.name }] };
      const claim = await releaseClaim(registry, params.name, leaver, (tx) =>
        audit(registry, tx, callerOf(request), deed),
      );
      await keeper.settled();
      return new ClaimViews(registry).show(registry.db.get(claims, claim.id) ?? claim);
    },
  );

  const variants = [
    { url: "/claims/:name/providers/:provider", params: ForAll, id: "ClaimValues", whom: "all of a claim's machines" },
    {
      url: "/claims/:name/machines/:machine/providers/:provider",
      params: ForOne,
      id: "MachineValues",
      whom: "one machine",
    },
  ];
  for (const { url, params, id, whom } of variants) {
    const one = params === ForOne;
    const response = { 200: one ? ProviderValues : z.object({ items: z.array(ProviderValues) }), ...FAILURES };
    const slotOf = ({ name, ...rest }: z.output<typeof ForAll>): ProviderRef => ({ claim: name, ...rest });
    const shown = (slot: ProviderRef, withValues: boolean): unknown => {
      const items = getValues(registry, slot).map((item) => (withValues ? item : { ...item, values: undefined }));
      return one ? items[0] : { items };
    };
    app.get<{ Params: z.output<typeof ForAll> }>(
      url,
      { schema: { tags, params, response, operationId: `get${id}`, summary: `A provider's values for ${whom}` } },
      async (request) => {
        const slot = slotOf(request.params);
        const values = shown(slot, true);
        await auditAlone(registry, callerOf(request), { ...deedOn(slot, "get values"), class: "read" });
        return values;
      },
    );
    const put = { operationId: `put${id}`, summary: `Give a provider's values to ${whom}`, consumes: BODY_TYPES };
    app.put<{ Params: z.output<typeof ForAll> }>(
      url,
      { schema: { tags, params, response, body: Given, ...put } },
      async (request) => {
        const slot = slotOf(request.params);
        const { values, binding } = parseBody(Given, request.body);
        await putValues(registry, slot, values, binding, (tx) =>
          audit(registry, tx, callerOf(request), deedOn(slot, "put values")),
        );
        return shown(slot, false);
      },
    );
  }
}
