import Fastify, { type FastifyInstance, type FastifyReply } from "fastify";
import type { Logger } from "pino";
import type { BootService } from "../boot/boot-service.js";
import type { Delivery } from "../boot/delivery.js";
import { noteMissingFile, noteRefusal } from "../boot/transfers.js";
import { accessOf, failAttempt, fileFetched, kernelFinished, type RunAccess } from "../fleet/netboot/downloads.js";
import { UNKNOWN } from "../fleet/netboot/reports.js";
import { IGNITION } from "../fleet/render/urls.js";
import { isNewerSpec, newestAcceptedSpec } from "../ignition/index.js";
import { MAX_REPORT_BYTES } from "../inventory/parse.js";
import { parseMac } from "../net/mac.js";
import { pace } from "../net/pace.js";
import { NO_COMPILERS } from "../resources/no-compilers.js";
import { StoreError } from "../store/contract.js";
import * as agent from "./agent.js";
import { limitConnections, TIMEOUTS } from "./connections.js";
import * as diskless from "./diskless.js";
import { clientOf, say, TEXT, type Handler, type Parts, type Request } from "./handler.js";
import * as install from "./install.js";
import { sendContent } from "./send-content.js";

const ENDED = "that attempt has ended";

type RunHandler = (boot: BootService, request: Request, reply: FastifyReply, access: RunAccess) => Promise<unknown>;

/** Ignition tries again after a 503, and iPXE if it has Retry-After. A 4xx would end the boot. */
const notYet = (reply: FastifyReply, message: string): FastifyReply =>
  say(reply.header("retry-after", "5"), 503, message);

async function deliver(request: Request, reply: FastifyReply, delivery: Delivery, type?: string): Promise<unknown> {
  if (delivery.kind === "missing") return say(reply, 404, delivery.reason);
  const counts = request.method === "GET";
  let allowed = false;
  try {
    allowed = !counts || (await delivery.starting?.()) !== false;
  } finally {
    if (!allowed) await delivery.content.close();
  }
  if (!allowed) return say(reply, 404, ENDED);
  const whole = await sendContent(request, reply, delivery.content, { type });
  if (counts) delivery.finished?.(whole);
  return undefined;
}

/** Makes a handler wait for its turn in `pace`. It is skipped if the client hangs up meanwhile, so no step starts. */
const inTurn =
  (handler: Handler): Handler =>
  async (boot, request, reply) => {
    await pace.turn();
    return request.socket.destroyed ? reply.hijack() : handler(boot, request, reply);
  };

const withToken =
  (handler: RunHandler): Handler =>
  async (boot, request, reply) => {
    const access = accessOf(boot.registry, request.params.token ?? "");
    if (access) return handler(boot, request, reply.header("cache-control", "no-store"), access);
    noteRefusal(boot.registry, clientOf(request), "a Run's file", UNKNOWN.text);
    return say(reply, 404, UNKNOWN.text);
  };

const asset: Handler = async (boot, request, reply) => {
  const name = request.params["*"] ?? "";
  // UEFI HTTP boot tells an executable by its type or its name.
  return deliver(
    request,
    reply,
    await boot.httpFile(name, clientOf(request)),
    name.endsWith(".efi") ? "application/efi" : undefined,
  );
};

const script: Handler = async (boot, request, reply) => {
  const mac = parseMac(request.params.mac ?? "");
  if (mac === undefined) return say(reply, 404, "that isn't a MAC");
  reply.header("cache-control", "no-store");
  // Fetching the script starts a step, which a HEAD must not.
  if (request.method === "HEAD") return reply.type(TEXT).send();
  const { menu } = request.query;
  const delivery = await boot.ipxeScript(mac, clientOf(request), typeof menu === "string" ? menu : undefined);
  return delivery.kind === "missing" ? say(reply, 403, delivery.reason) : deliver(request, reply, delivery, TEXT);
};

const kernel = withToken(async (boot, request, reply, access) => {
  const delivery = await boot.httpKernel(access, clientOf(request));
  // It was there when the step started, so it is being replaced.
  return delivery.kind === "missing"
    ? notYet(reply, "the kernel isn't in the assets folder just now")
    : deliver(request, reply, delivery);
});

const initrd = withToken(async (boot, request, reply, access) =>
  deliver(request, reply, await boot.httpInitrd(access, Number(request.params.index), clientOf(request))),
);

const kernelLoaded = withToken(async ({ registry }, request, reply, access) => {
  // iPXE boots the kernel that it has from elsewhere only if this succeeds.
  const allowed =
    access.run.state !== "Failed" && (request.method !== "GET" || (await kernelFinished(registry, access, true)));
  return allowed ? say(reply, 200, "ok") : say(reply, 404, ENDED);
});

const renderedFile = withToken(async ({ registry }, request, reply, access) => {
  const path = request.params["*"] ?? "";
  const { files } = access.secrets.rendered;
  const file = Object.hasOwn(files, path) ? files[path] : undefined;
  if (!file && !access.secrets.plan.settled && access.run.ended === undefined)
    return notYet(reply, "that isn't ready yet");
  if (!file) {
    noteMissingFile(registry, access, path);
    return say(reply, 404, "this Run has no such file");
  }
  const newest = path === IGNITION ? newestAcceptedSpec(request.headers.accept) : undefined;
  if (file.spec && newest && isNewerSpec(file.spec, newest)) {
    const why = `its config is Ignition spec ${file.spec}, and its Ignition reads up to ${newest}: lower the template's version`;
    if (request.method === "GET") await failAttempt(registry, access, why);
    return say(reply, 406, why);
  }
  if (request.method === "GET" && !(await fileFetched(registry, access, path))) return say(reply, 404, ENDED);
  // Sent as Fastify would, without its hooks and its waiting for the response to end.
  const type = file.spec ? "application/json; charset=utf-8" : TEXT;
  const headers = { "cache-control": "no-store", "content-type": type, "content-length": Buffer.byteLength(file.body) };
  reply.hijack().raw.writeHead(200, headers).end(file.body);
  return undefined;
});

const ATTEMPT = "/run/:token/steps/:step/attempts/:attempt";
const BODY_BYTES = 65_536;

const ROUTES: [methods: string[], url: string, handler: Handler, bodyLimit?: number][] = [
  [["GET", "HEAD"], "/assets/*", asset],
  [["GET", "HEAD"], "/boot/:mac/script.ipxe", script],
  [["GET", "HEAD"], "/run/:token/kernel/:name", kernel],
  [["GET", "HEAD"], "/run/:token/initrd/:index", initrd],
  [["GET", "HEAD"], "/run/:token/kernel-loaded", kernelLoaded],
  [["GET", "HEAD"], "/run/:token/*", renderedFile],
  [["GET", "HEAD"], "/agent.sh", agent.script],
  [["POST"], "/boot/:mac/agent", agent.poll],
  [["POST"], `${ATTEMPT}/done`, agent.done],
  [["POST"], `${ATTEMPT}/fail`, agent.fail],
  [["POST"], `${ATTEMPT}/log`, agent.log],
  [["POST"], `${ATTEMPT}/inventory`, agent.inventory, MAX_REPORT_BYTES],
  [["POST"], `${ATTEMPT}/disks`, agent.disks, MAX_REPORT_BYTES],
  [["GET"], `${ATTEMPT}/plan`, install.plan],
  [["GET"], `${ATTEMPT}/bytes/:offset`, install.bytes],
  [["POST"], `${ATTEMPT}/written`, agent.written],
  [["POST"], `${ATTEMPT}/root`, diskless.root],
];

/** What machines talk to. Its URLs hold tokens, so no request is logged. */
export function buildMachineApi(boot: BootService, log: Logger): FastifyInstance {
  const app = Fastify({
    bodyLimit: BODY_BYTES,
    ...TIMEOUTS,
    ...NO_COMPILERS,
    return503OnClosing: false,
    // UEFI HTTP boot may double a slash.
    routerOptions: { ignoreDuplicateSlashes: true, maxParamLength: 256 },
  });
  limitConnections(app.server, boot.registry);
  // curl and wget label a report's text as they please.
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, (_request, body, done) => done(null, body));
  app.setNotFoundHandler((_request, reply) => say(reply, 404, "not found"));
  app.setErrorHandler((error: Error & { statusCode?: number }, request, reply) => {
    if (error.statusCode === 413)
      return say(reply, 413, `that is over the limit of ${request.routeOptions.bodyLimit} bytes; nothing changed`);
    if (error.statusCode !== undefined && error.statusCode < 500) return say(reply, error.statusCode, error.message);
    const about = { route: request.routeOptions.url, ...(!(error instanceof StoreError) && { err: error }) };
    if (boot.registry.events.quota.admits("http-error", boot.registry.clock())) log.error(about, "%s", error.message);
    return notYet(reply, "the server can't answer just now");
  });
  const { db } = boot.registry;
  // A token that another daemon has just given out must not get a 404 here, and nor must any while this one is cut off.
  if (db.shared)
    app.addHook("onRequest", async ({ routeOptions: { url = "" } }) =>
      /^\/(run|boot)\//.test(url) ? db.sync() : undefined,
    );
  for (const [method, url, handler, bodyLimit] of ROUTES) {
    const isAboutAttempt = url.startsWith(ATTEMPT);
    // A report takes no turn: if it waited, the DISCOVER from its machine's reboot could be decided before it.
    const handle = isAboutAttempt ? handler : inTurn(handler);
    app.route<Parts>({
      method,
      url,
      bodyLimit,
      onRequest: isAboutAttempt ? agent.requireToken(boot.registry) : [],
      handler: (request, reply) => handle(boot, request, reply),
    });
  }
  return app;
}
