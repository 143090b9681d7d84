import Fastify, { type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import type { Logger } from "pino";
import type { BootService } from "../boot/boot-service.js";
import type { Asker, Delivery } from "../boot/delivery.js";
import { parseMac } from "../facts/mac.js";
import {
  accessOf,
  failAttempt,
  fileFetched,
  kernelFinished,
  report,
  type Access,
} from "../fleet/lifecycle/progress.js";
import { IGNITION } from "../fleet/render/urls.js";
import { isNewerSpec, newestAcceptedSpec } from "../ignition/index.js";
import { StoreError } from "../store/contract.js";
import { sendContent } from "./send-content.js";

const TEXT = "text/plain; charset=utf-8";
const NO_TOKEN = "this token is unknown, or has ended";

type Request = FastifyRequest<{ Params: Record<string, string | undefined>; Body: Buffer | undefined }>;
type Handler = (boot: BootService, request: Request, reply: FastifyReply) => Promise<unknown>;
type RunHandler = (boot: BootService, request: Request, reply: FastifyReply, access: Access) => Promise<unknown>;

const say = (reply: FastifyReply, status: number, message: string): FastifyReply =>
  reply.code(status).type(TEXT).send(`${message}\n`);

/** Ignition tries again after a 503, and iPXE if it has Retry-After. A 4xx would end the boot. */
const notYet = (reply: FastifyReply, message: string): FastifyReply =>
  say(reply.header("retry-after", "5"), 503, message);

/** From the socket, since a Host header is the client's to choose. */
function askerOf({ socket }: Request): Asker {
  return {
    address: socket.remoteAddress ?? "",
    server: `http://${socket.localAddress ?? ""}:${socket.localPort ?? ""}`,
  };
}

async function deliver(request: Request, reply: FastifyReply, delivery: Delivery, type?: string): Promise<unknown> {
  if (delivery.kind === "missing") return say(reply, 404, delivery.reason);
  const counts = request.method === "GET";
  try {
    if (counts) await delivery.starting?.();
  } catch (error) {
    await delivery.content.close();
    throw error;
  }
  const whole = await sendContent(request, reply, delivery.content, { type });
  if (counts) delivery.finished?.(whole);
  return undefined;
}

const withToken =
  (handler: RunHandler): Handler =>
  async (boot, request, reply) => {
    const access = accessOf(boot.registry, request.params.token ?? "");
    return access
      ? handler(boot, request, reply.header("cache-control", "no-store"), access)
      : say(reply, 404, NO_TOKEN);
  };

const asset: Handler = async (boot, request, reply) => {
  const name = request.params["*"] ?? "";
  // UEFI HTTP boot tells an executable by its type or its name.
  return deliver(
    request,
    reply,
    await boot.file(name, askerOf(request)),
    name.endsWith(".efi") ? "application/efi" : undefined,
  );
};

const script: Handler = async (boot, request, reply) => {
  const mac = parseMac(request.params.mac ?? "");
  if (mac === undefined) return say(reply, 404, "that isn't a MAC");
  reply.header("cache-control", "no-store");
  // Fetching the script starts a step, which a HEAD must not.
  if (request.method === "HEAD") return reply.type(TEXT).send();
  const delivery = await boot.ipxeScript(mac, askerOf(request));
  return delivery.kind === "missing" ? say(reply, 403, delivery.reason) : deliver(request, reply, delivery, TEXT);
};

const kernel = withToken(async (boot, request, reply, access) => {
  const delivery = await boot.kernel(access);
  // It was there when the step started, so it is being replaced.
  return delivery.kind === "missing"
    ? notYet(reply, "the kernel isn't in the assets folder just now")
    : deliver(request, reply, delivery);
});

const kernelLoaded = withToken(async ({ registry }, request, reply, access) => {
  if (request.method === "GET") await kernelFinished(registry, access, true);
  return say(reply, 200, "ok");
});

const renderedFile = withToken(async ({ registry }, request, reply, access) => {
  const path = request.params["*"] ?? "";
  const { files } = access.grant.handout;
  const file = Object.hasOwn(files, path) ? files[path] : undefined;
  if (!file) return say(reply, 404, "this Run has no such file");
  const newest = path === IGNITION ? newestAcceptedSpec(request.headers.accept) : undefined;
  if (file.spec && newest && isNewerSpec(file.spec, newest)) {
    const why = `its config is Ignition spec ${file.spec}, and its Ignition reads up to ${newest}: lower the template's version`;
    if (request.method === "GET") await failAttempt(registry, access, why);
    return say(reply, 406, why);
  }
  if (request.method === "GET") await fileFetched(registry, access, path);
  return reply.type(file.spec ? "application/json" : TEXT).send(file.body);
});

const outcome =
  (succeeded: boolean): Handler =>
  async ({ registry }, { params, body }, reply) => {
    const given = {
      step: Number(params.step) - 1,
      attempt: Number(params.attempt),
      succeeded,
      message: body?.toString() ?? "",
    };
    const result = await report(registry, params.token ?? "", given);
    if (result === "unknown") return say(reply, 404, NO_TOKEN);
    return result === "late"
      ? say(reply, 409, "that attempt isn't under way; nothing changed")
      : say(reply, 200, result);
  };

const ROUTES: [methods: string[], url: string, handler: Handler][] = [
  [["GET", "HEAD"], "/assets/*", asset],
  [["GET", "HEAD"], "/boot/:mac/script.ipxe", script],
  [["GET", "HEAD"], "/run/:token/kernel/:name", kernel],
  [["GET", "HEAD"], "/run/:token/kernel-loaded", kernelLoaded],
  [["GET", "HEAD"], "/run/:token/*", renderedFile],
  [["POST"], "/run/:token/steps/:step/attempts/:attempt/done", outcome(true)],
  [["POST"], "/run/:token/steps/:step/attempts/:attempt/fail", outcome(false)],
];

/** What machines talk to. Its URLs hold tokens, so no request is logged. */
export function buildMachineApi(boot: BootService, log: Logger): FastifyInstance {
  const app = Fastify({
    bodyLimit: 65_536,
    connectionTimeout: 120_000,
    requestTimeout: 60_000,
    return503OnClosing: false,
    // UEFI HTTP boot may double a slash.
    routerOptions: { ignoreDuplicateSlashes: true, maxParamLength: 256 },
  });
  // curl and wget label a report's text as they please.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body, done) => done(null, body));
  app.setNotFoundHandler((_request, reply) => say(reply, 404, "not found"));
  app.setErrorHandler((error: Error & { statusCode?: number }, request, reply) => {
    if (error.statusCode !== undefined && error.statusCode < 500) return say(reply, error.statusCode, error.message);
    log.error(
      { route: request.routeOptions.url, ...(!(error instanceof StoreError) && { err: error }) },
      "%s",
      error.message,
    );
    return notYet(reply, "the server can't answer just now");
  });
  for (const [method, url, handler] of ROUTES) {
    app.route<{ Params: Request["params"]; Body: Request["body"] }>({
      method,
      url,
      handler: (request, reply) => handler(boot, request, reply),
    });
  }
  return app;
}
