import type { FastifyReply } from "fastify";
import { agentScript } from "../boot/agent-script.js";
import type { BootService } from "../boot/boot-service.js";
import { imageCheckOf } from "../boot/install-disk.js";
import { InventoryError, parseInventory } from "../inventory/parse.js";
import { isUnicast, parseMac } from "../net/mac.js";
import { runWithToken } from "../fleet/netboot/downloads.js";
import { reportWritten } from "../fleet/netboot/installs.js";
import * as reports from "../fleet/netboot/reports.js";
import type { Registry } from "../fleet/registry.js";
import { parseSshKey } from "../resources/ssh-keys.js";
import { clientOf, say, TEXT, type Handler, type Request } from "./handler.js";

export const STATUS = { accepted: 200, duplicate: 200, refused: 409, unknown: 404 };

class Malformed extends Error {}

function wholeNumber({ query }: Request, name: string, max: number): number | undefined {
  const text = query[name];
  if (text === undefined) return undefined;
  if (typeof text === "string" && /^\d+$/.test(text) && Number(text) <= max) return Number(text);
  throw new Malformed(`${name} must be a whole number up to ${max}`);
}

/** Runs before a report's body is read, so that none is held or parsed without a token. */
export const requireToken =
  (registry: Registry) =>
  (request: Request, reply: FastifyReply, next: () => void): void => {
    if (runWithToken(registry, request.params.token ?? "", registry.db)) next();
    else void say(reply, 404, reports.UNKNOWN.text);
  };

export const attemptRefOf = ({ params: { token = "", step, attempt } }: Request): reports.AttemptRef => ({
  token,
  step: Number(step) - 1,
  attempt: Number(attempt),
});

type Report = (
  registry: Registry,
  to: reports.AttemptRef,
  request: Request,
  boot: BootService,
) => Promise<reports.ReportResult>;

const reporting =
  (report: Report): Handler =>
  async (boot, request, reply) => {
    try {
      const { result, text } = await report(boot.registry, attemptRefOf(request), request, boot);
      return await say(reply, STATUS[result], text);
    } catch (error) {
      if (!(error instanceof Malformed || error instanceof InventoryError)) throw error;
      return say(reply, 400, `${error.message}; nothing changed`);
    }
  };

const textOf = ({ body }: Request): string => body?.toString() ?? "";

const MAX_HOST_KEYS = 8;

/** From cloud-init's phone_home form, or from the keys' own files. */
function hostKeysIn(body: string): string[] {
  const text = /(^|&)pub_key_/.test(body) ? [...new URLSearchParams(body).values()].join("\n") : body;
  const keys = text.split("\n").map(parseSshKey);
  return keys.flatMap((key) => (typeof key === "string" ? [] : `${key.type} ${key.base64}`)).slice(0, MAX_HOST_KEYS);
}

export const done = reporting((registry, to, request) =>
  reports.reportDone(registry, to, { address: clientOf(request).address, hostKeys: hostKeysIn(textOf(request)) }),
);

export const written = reporting(reportWritten);

export const fail = reporting((registry, to, request) =>
  reports.reportFailure(registry, to, textOf(request), wholeNumber(request, "exit", 255)),
);

export const log = reporting((registry, to, request) => {
  const offset = wholeNumber(request, "offset", 2 ** 50);
  if (offset === undefined) throw new Malformed("offset is required");
  return reports.reportLog(registry, to, offset, request.body ?? Buffer.alloc(0));
});

export const inventory = reporting((registry, to, request) =>
  reports.reportInventory(registry, to, parseInventory(textOf(request))),
);

export const disks = reporting((registry, to, request, { images }) =>
  reports.chooseDisks(registry, to, parseInventory(textOf(request)), imageCheckOf(images)),
);

export const script: Handler = async (_boot, request, reply) =>
  reply
    .type(TEXT)
    .header("cache-control", "no-store")
    .send(agentScript(clientOf(request).server));

export const poll: Handler = async (boot, request, reply) => {
  const mac = parseMac(request.params.mac ?? "");
  const { session } = request.query;
  if (mac === undefined || !isUnicast(mac)) return say(reply, 404, "that isn't a NIC's MAC");
  if (typeof session !== "string" || !/^[\da-f-]{8,64}$/.test(session))
    return say(reply, 400, "session must be 8 to 64 hex digits and dashes");
  const answer = await boot.agentStep(mac, session, clientOf(request));
  return reply.type(TEXT).header("cache-control", "no-store").send(answer);
};
