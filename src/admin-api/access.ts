import { createHash, timingSafeEqual } from "node:crypto";
import type { ServerResponse } from "node:http";
import type { FastifyInstance, FastifyRequest, FastifySchema } from "fastify";
import { auditAlone, type Caller } from "../fleet/apply/audit.js";
import { findToken, TOKEN_PREFIX } from "../fleet/apply/tokens.js";
import { tokens as namedTokens } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { KINDS } from "../resources/kinds.js";
import { ROLES, type Role } from "../resources/team.js";
import { withoutSecrets } from "./secrets.js";

/** The tokens in admin.token and viewer.token. */
export type Tokens = Readonly<Record<"admin" | "viewer", string>>;

/**
 * The operations that each role may call. Any other is for admins. One that writes its own reply must use `shownTo`.
 */
const OPEN_TO: Record<"viewer" | "operator", readonly string[]> = {
  viewer: [
    ...KINDS.flatMap((kind) => [`list${kind}s`, `get${kind}`]),
    ...["getServer", "listFleet", "listPools", "getInventory", "explainMachine", "followEvents", "listChanges"],
    ...["getAddress", "surveyRules"],
  ],
  operator: [
    ...["approve", "retry", "reprovision", "cancel", "install", "power", "edit", "put", "delete"].map(
      (verb) => `${verb}Machine`,
    ),
    ...["runWorkflow", "prepareInstall", "watchOffers", "getLogs", "putInventory", "listAudit"],
    ...["putClaim", "deleteClaim", "releaseClaim", "putClaimValues", "putMachineValues"],
    ...["previewEdit", "previewClaim", "previewRelease", "downloadSystem"],
    // `apply` refuses an operator any kind but Machine and Claim, unless it is a dry run.
    "apply",
  ],
};

/** At most this many refusals are recorded in a minute, one for each caller and address. */
const REFUSALS_RECORDED = 10;
const REFUSALS_MS = 60_000;

const roleFor = (schema: FastifySchema | undefined): Role =>
  (["viewer", "operator"] as const).find((role) => OPEN_TO[role].includes(schema?.operationId ?? "")) ?? "admin";

const digest = (text: string): Buffer => createHash("sha256").update(text).digest();

const callers = new WeakMap<FastifyRequest, Required<Caller>>();

export const callerOf = (request: FastifyRequest): Required<Caller> =>
  callers.get(request) ?? { name: "nobody", role: "viewer", address: request.ip };

export function shownTo(request: FastifyRequest, value: unknown): unknown {
  const { role } = callerOf(request);
  return role === "admin" ? value : withoutSecrets(value, role);
}

function refusalRecorder(registry: Registry): (by: Caller, detail: string) => void {
  let since = -Infinity;
  let unrecorded = 0;
  const recorded = new Set<string>();
  return (by, what) => {
    if (registry.clock() - since >= REFUSALS_MS) {
      since = registry.clock();
      recorded.clear();
    }
    const key = `${by.name} ${by.address ?? ""}`;
    if (recorded.has(key) || recorded.size >= REFUSALS_RECORDED) {
      unrecorded++;
      return;
    }
    recorded.add(key);
    const detail = unrecorded > 0 ? `${what}; ${unrecorded} earlier refusals weren't recorded` : what;
    unrecorded = 0;
    void auditAlone(registry, by, { action: "refused", detail, class: "refusal" });
  };
}

/** Guards every route of `api`, before any body is read. */
export function requireToken(api: FastifyInstance, registry: Registry, files: Tokens): void {
  const { db } = registry;
  const recordRefusal = refusalRecorder(registry);
  /** The replies under way, each with its token's name, so that revoking a token can end them. */
  const open = new Map<ServerResponse, string>();
  db.watch(namedTokens, (name, _record, existed) => {
    if (existed) for (const [response, caller] of open) if (caller === name) response.destroy();
  });

  async function identify(given: string): Promise<{ name: string; role: Role } | undefined> {
    const role = (["admin", "viewer"] as const).find((one) => timingSafeEqual(digest(given), digest(files[one])));
    if (role) return { name: `${role}.token`, role };
    if (!given.startsWith(TOKEN_PREFIX)) return undefined;
    // Another daemon may just have made it, or revoked it.
    await db.sync();
    const record = findToken(db, given);
    return record && { name: record.id, role: record.role };
  }

  api.addHook("onRequest", async (request, reply) => {
    const { method, ip: address, routeOptions } = request;
    const { schema, url = "" } = routeOptions;
    const given = /^Bearer +(\S+)$/i.exec(request.headers.authorization ?? "")?.[1];
    const known = await identify(given ?? "");
    if (!known) {
      if (given !== undefined) recordRefusal({ name: "(unknown token)", address }, `${method} ${url}`);
      const message =
        "this needs a token, from admin.token or viewer.token in the data folder or from `bootsmith token create`, as `Authorization: Bearer TOKEN`";
      return reply.code(401).header("www-authenticate", "Bearer").send({ message, problems: [] });
    }
    const caller = { ...known, address };
    callers.set(request, caller);
    const needed = roleFor(schema);
    if (ROLES.indexOf(caller.role) < ROLES.indexOf(needed)) {
      recordRefusal(caller, `${method} ${url}`);
      const why = ["GET", "HEAD"].includes(method) ? "may show secrets" : "changes things";
      const message = `the ${caller.role} token can't ${method} ${url}, which ${why}: that needs the admin ${needed === "operator" ? "or operator " : ""}role`;
      return reply.code(403).send({ message, problems: [] });
    }
    // A token that revokes itself still hears that it has.
    if (schema?.operationId === "revokeToken") return;
    open.set(reply.raw, caller.name);
    reply.raw.once("close", () => open.delete(reply.raw));
  });
  api.addHook("preSerialization", (request, _reply, payload, done) => done(null, shownTo(request, payload)));
  api.addHook("onRoute", (route) => {
    const others = (["operator", "viewer"] as const).slice(0, 2 - ROLES.indexOf(roleFor(route.schema)));
    if (others.length > 0)
      route.schema = { ...route.schema, security: [{ token: [] }, ...others.map((role) => ({ [role]: [] }))] };
  });
}
