// A Redfish service after DMTF's DSP0266, with the ways in which real BMCs differ. test/lab/redfish.lab.ts checks it
// with other people's clients.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { selfSigned } from "./certificate.js";

export const USER = "admin";
export const PASSWORD = 'c0rrect "horse": $taple';

export type Quirks = {
  /** The Ids of its systems, which are listed two to a page. */
  systems?: string[];
  power?: "On" | "Off";
  resetTypes?: string[];
  /** Where the reset types are listed. */
  listed?: "inline" | "actionInfo" | "nowhere";
  bootTargets?: string[];
  /**
   * `required`: 428 without one. `stripped`: gives a weak one, and takes it only without its W/. `refused`: gives one,
   * and takes none. `racing`: it changes once between a GET and a PATCH. `inBody`: required, and only in @odata.etag.
   */
  etag?: "required" | "weak" | "stripped" | "refused" | "racing" | "inBody";
  /** `unlinked`: the root names none. `refused`: 405. `full`: 503. `unlocated`: no Location header. */
  sessions?: "unlinked" | "refused" | "full" | "unlocated";
  /** For how many reads it says PoweringOn or PoweringOff. It takes no reset meanwhile. */
  slowReads?: number;
  onceAsContinuous?: boolean;
  /** The boot override is changed in a resource of pending settings. */
  settings?: boolean;
  /** The account may only read. */
  readOnly?: boolean;
  certificate?: ReturnType<typeof selfSigned>;
  /** Answers in its place if it returns true. */
  intercept?: (request, response) => unknown;
};

const ROOT = "/redfish/v1";
const SESSIONS = `${ROOT}/SessionService/Sessions`;
const link = (path: string) => ({ "@odata.id": path });

function failure(status: number, id: string, message = id) {
  const info = [{ MessageId: `Base.1.8.${id}`, Message: message }];
  return {
    status,
    body: { error: { code: "Base.1.8.GeneralError", message: "See ExtendedInfo", "@Message.ExtendedInfo": info } },
  };
}

const resource = (path: string, type: string, fields: object) => ({
  ...link(path),
  "@odata.type": type.endsWith("Collection") ? `#${type}.${type}` : `#${type}.v1_5_0.${type}`,
  Id: path.split("/").at(-1),
  Name: type,
  ...fields,
});

class System {
  power: string;
  boot = { BootSourceOverrideEnabled: "Disabled", BootSourceOverrideTarget: "None", BootSourceOverrideMode: "UEFI" };
  /** What it has started from, each time. */
  boots: string[] = [];
  resets: string[] = [];
  #version = 1;
  #raced = false;
  #slowReads = 0;
  readonly #types: string[];
  readonly #targets: string[];

  constructor(
    readonly path: string,
    private readonly quirks: Quirks,
  ) {
    this.power = quirks.power ?? "Off";
    this.#types = quirks.resetTypes ?? ["On", "ForceOff", "GracefulShutdown", "ForceRestart", "PowerCycle", "Nmi"];
    this.#targets = quirks.bootTargets ?? ["None", "Pxe", "Hdd", "UefiHttp"];
  }

  get #etag() {
    return `${["weak", "stripped"].includes(this.quirks.etag) ? "W/" : ""}"v${this.#version}"`;
  }

  #tagged(body: object) {
    const { etag } = this.quirks;
    if (etag === "inBody") return { body: { ...body, "@odata.etag": this.#etag } };
    return { body, headers: etag && { etag: this.#etag } };
  }

  #read() {
    const { listed = "inline", onceAsContinuous, settings } = this.quirks;
    const { path, boot } = this;
    const reset = {
      target: `${path}/Actions/ComputerSystem.Reset`,
      ...(listed === "inline" && { "ResetType@Redfish.AllowableValues": this.#types }),
      ...(listed === "actionInfo" && { "@Redfish.ActionInfo": `${path}/ResetActionInfo` }),
    };
    const isMisreported = onceAsContinuous && boot.BootSourceOverrideEnabled === "Once";
    return this.#tagged(
      resource(path, "ComputerSystem", {
        PowerState: this.#slowReads-- > 0 ? `Powering${this.power}` : this.power,
        Boot: {
          ...boot,
          ...(isMisreported && { BootSourceOverrideEnabled: "Continuous" }),
          "BootSourceOverrideTarget@Redfish.AllowableValues": this.#targets,
        },
        Actions: { "#ComputerSystem.Reset": reset },
        ...(settings && { "@Redfish.Settings": { SettingsObject: link(`${path}/Settings`) } }),
      }),
    );
  }

  #patch({ Boot }, ifMatch?: string) {
    const { etag } = this.quirks;
    if (etag === "racing" && !this.#raced) [this.#raced, this.#version] = [true, this.#version + 1];
    if (etag && etag !== "refused" && !ifMatch) return failure(428, "PreconditionRequired");
    const wanted = etag === "refused" ? undefined : etag === "stripped" ? this.#etag.slice(2) : this.#etag;
    if (etag && ifMatch !== wanted) return failure(412, "PreconditionFailed");
    if (!this.#targets.includes(Boot?.BootSourceOverrideTarget)) return failure(400, "PropertyValueNotInList");
    Object.assign(this.boot, Boot);
    this.#version++;
    return { status: 204 };
  }

  #reset(type: string) {
    if (!this.#types.includes(type)) return failure(400, "ActionParameterNotSupported", `${type} isn't supported`);
    if (this.#slowReads > 0) return failure(409, "ResourceInUse", "The power is changing");
    const was = this.power;
    const toggled = was === "On" ? "Off" : "On";
    const restarts = /Restart|Cycle/.test(type);
    const next = type === "PushPowerButton" ? toggled : /Off|Shutdown/.test(type) ? "Off" : "On";
    if (restarts ? was === "Off" : next === was) return failure(409, "NoOperation", `The server is already ${was}`);
    this.resets.push(type);
    this.power = next;
    this.#slowReads = this.quirks.slowReads ?? 0;
    if (next === "On") {
      const { BootSourceOverrideEnabled: enabled, BootSourceOverrideTarget: target } = this.boot;
      this.boots.push(enabled === "Disabled" ? "Hdd" : target);
      if (enabled === "Once") this.boot.BootSourceOverrideEnabled = "Disabled";
    }
    return { status: 204 };
  }

  answer(route: string, body, ifMatch?: string) {
    const { settings } = this.quirks;
    if (route === "GET ") return this.#read();
    if (route === (settings ? "PATCH /Settings" : "PATCH ")) return this.#patch(body, ifMatch);
    if (route === "PATCH ") return failure(400, "PropertyNotWritable");
    if (route === "GET /Settings" && settings)
      return this.#tagged(resource(`${this.path}/Settings`, "ComputerSystem", { Boot: this.boot }));
    if (route === "POST /Actions/ComputerSystem.Reset") return this.#reset(body.ResetType);
    if (route !== "GET /ResetActionInfo") return failure(404, "ResourceMissingAtURI");
    const Parameters = [{ Name: "ResetType", Required: true, DataType: "String", AllowableValues: this.#types }];
    return { body: resource(`${this.path}/ResetActionInfo`, "ActionInfo", { Parameters }) };
  }
}

/** Listens on loopback until the test ends. */
export async function startRedfish(t, quirks: Quirks = {}) {
  const { systems: ids = ["1"], certificate = selfSigned() } = quirks;
  const systems = ids.map((id) => new System(`${ROOT}/Systems/${id}`, quirks));
  /** Tokens by their sessions' paths. */
  const sessions = new Map<string, string>();
  const seen = { requests: [] as string[], logins: 0, failedLogins: 0, basic: 0 };

  function logIn({ UserName, Password }) {
    if (quirks.sessions === "refused" || quirks.sessions === "unlinked") return failure(405, "OperationNotAllowed");
    if (UserName !== USER || Password !== PASSWORD) {
      seen.failedLogins++;
      return failure(401, "NoValidSession");
    }
    if (quirks.sessions === "full") return failure(503, "SessionLimitExceeded");
    const [path, token] = [`${SESSIONS}/${++seen.logins}`, randomUUID()];
    sessions.set(path, token);
    const headers = { "x-auth-token": token, ...(quirks.sessions !== "unlocated" && { location: path }) };
    return { status: 201, headers, body: resource(path, "Session", { UserName }) };
  }

  function isKnown({ authorization, "x-auth-token": token }) {
    if (!authorization) return [...sessions.values()].includes(token);
    const isRight = authorization === `Basic ${Buffer.from(`${USER}:${PASSWORD}`).toString("base64")}`;
    seen[isRight ? "basic" : "failedLogins"]++;
    return isRight;
  }

  function listSystems(skip: number) {
    const next = skip + 2 < systems.length && { "Members@odata.nextLink": `${ROOT}/Systems?$skip=${skip + 2}` };
    const Members = systems.slice(skip, skip + 2).map(({ path }) => link(path));
    const fields = { Members, "Members@odata.count": systems.length, ...next };
    return { body: resource(`${ROOT}/Systems`, "ComputerSystemCollection", fields) };
  }

  function answer({ method, url, headers }, body) {
    const { pathname, searchParams } = new URL(url, "https://bmc");
    const path = pathname.replace(/\/$/, "");
    const route = `${method} ${path}`;
    if (route === "GET /redfish") return { body: { v1: `${ROOT}/` } };
    if (route === `GET ${ROOT}`) {
      const login = { SessionService: link(`${ROOT}/SessionService`), Links: { Sessions: link(SESSIONS) } };
      const fields = { RedfishVersion: "1.6.0", Systems: link(`${ROOT}/Systems`) };
      return { body: resource(ROOT, "ServiceRoot", { ...fields, ...(quirks.sessions !== "unlinked" && login) }) };
    }
    if (route === `POST ${SESSIONS}`) return logIn(body);
    if (!isKnown(headers)) return { ...failure(401, "NoValidSession"), headers: { "www-authenticate": "Basic" } };
    if (method === "DELETE" && sessions.delete(path)) return { status: 204 };
    if (method !== "GET" && quirks.readOnly) return failure(403, "InsufficientPrivilege", "The account may only read");
    if (route === `GET ${ROOT}/SessionService`)
      return { body: resource(path, "SessionService", { ServiceEnabled: true, Sessions: link(SESSIONS) }) };
    if (route === `GET ${ROOT}/Systems`) return listSystems(Number(searchParams.get("$skip")));
    const system = systems.find((one) => `${path}/`.startsWith(`${one.path}/`));
    const rest = `${method} ${path.slice(system?.path.length)}`;
    return system?.answer(rest, body, headers["if-match"]) ?? failure(404, "ResourceMissingAtURI");
  }

  const server = createServer(certificate, async (request, response) => {
    seen.requests.push(`${request.method} ${request.url}`);
    const sent = await text(request).catch(() => "");
    if (quirks.intercept?.(request, response)) return;
    const isJson = request.headers["content-type"]?.startsWith("application/json");
    const reply: { status?: number; headers?: object; body?: object } =
      sent && !isJson ? failure(415, "HeaderInvalid") : answer(request as never, JSON.parse(sent || "{}"));
    const headers = { "odata-version": "4.0", "content-type": "application/json", ...reply.headers };
    response.writeHead(reply.status ?? 200, headers).end(JSON.stringify(reply.body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close().closeAllConnections());
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, fingerprint: certificate.fingerprint, server, systems, system: systems[0], sessions, seen };
}
