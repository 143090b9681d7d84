// A smart plug, or a PoE switch, with as many ports as it is asked about.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { eventually } from "./daemon.js";
import { nthMac } from "./dhcp-client.js";

export const PLUG_PASSWORD = "plug pass&word";
export const PLUG_SECRET = { kind: "Secret", name: "plug", value: PLUG_PASSWORD };

/** `on` lists the ports that start out on. */
export async function startPlug(t, { on = [], host = "127.0.0.1" } = {}) {
  const live = new Set(on.map(String));
  const plug = {
    /** Each change of power, as `PORT on` or `PORT off`, and when. */
    changes: [] as string[],
    times: [] as number[],
    /** Each request that had the right password, as `PORT VERB`. */
    requests: [] as string[],
    wrongLogins: 0,
    /** It answers every request with this. */
    status: undefined as number,
    /** Awaited before a request has its effect, and before that is answered. True drops the request there. */
    before: (async () => false) as (verb: string) => unknown,
    after: (async () => false) as (verb: string) => unknown,
    isOn: (port = 1) => live.has(String(port)),
    press: (port = 1) => void (live.delete(String(port)) || live.add(String(port))),
    origin: "",
    /** A machine's or a Rule's `power`. */
    power(port: number | string = 1, without: string[] = []) {
      const request = (verb) => ({ url: `${plug.origin}/${port}/${verb}?password=$PASSWORD` });
      const requests = { on: request("on"), off: request("off"), status: { ...request("status"), whenOn: "ON" } };
      for (const verb of without) delete requests[verb];
      return { via: "http", passwordSecret: "plug", ...requests };
    },
  };
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, plug.origin);
    const [, port, verb] = pathname.split("/");
    if (searchParams.get("password") !== PLUG_PASSWORD) {
      plug.wrongLogins++;
      return response.writeHead(401).end();
    }
    plug.requests.push(`${port} ${verb}`);
    if (plug.status) return response.writeHead(plug.status).end();
    if (await plug.before(verb)) return response.destroy();
    if (verb !== "status" && live.has(port) !== (verb === "on")) {
      plug.press(Number(port));
      plug.changes.push(`${port} ${verb}`);
      plug.times.push(performance.now());
    }
    if (await plug.after(verb)) return response.destroy();
    response.end(live.has(port) ? "ON" : "OFF");
  });
  await once(server.listen(0, host), "listening");
  t.teardown(() => server.close().closeAllConnections());
  plug.origin = `http://${host}:${(server.address() as AddressInfo).port}`;
  return plug;
}

export const poweredMachine = (number, power, fields = {}) => ({
  kind: "Machine",
  name: `m${number}`,
  macs: [nthMac(number)],
  power,
  ...fields,
});

/** For a daemon of `serve`. */
export function powerOn(site) {
  const of = async (name) => (await site.get(`machines/${name}`)).status.power;
  return {
    of,
    ask: (name, action, headers = {}) => site.api("POST", `machines/${name}/power`, { action }, headers),
    until: (name, holds) =>
      eventually(async () => {
        const power = await of(name);
        return holds(power) && power;
      }),
    /** Moves the clock on until nothing is pending, or what is has been parked. */
    settled: (name) =>
      eventually(async () => {
        const power = await of(name);
        if (!power.pending || power.pending.waits) return power;
        site.advance(500);
      }),
  };
}
