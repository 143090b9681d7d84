import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import { BASICS, serve } from "./daemon.js";
import { nthMac } from "./dhcp-client.js";

/** Declared machines m1, m2 and so on, whose MACs are `nthMac` of their numbers. */
export const pool = (count, fields = {}) =>
  Array.from({ length: count }, (_, at) => ({
    kind: "Machine",
    name: `m${at + 1}`,
    macs: [nthMac(at + 1)],
    ...fields,
  }));

/** A Template whose one file holds what the action prints. */
export const printing = (name, action) => ({
  kind: "Template",
  name,
  body: `variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n    - path: /out\n      contents:\n        inline: "${action}"\n`,
});

export async function printedBy(config) {
  const { source, compression } = config.storage.files[0].contents;
  const bytes = Buffer.from(await (await fetch(source)).arrayBuffer());
  return String(compression ? gunzipSync(bytes) : bytes);
}

/** A daemon with BASICS and these resources. */
export async function serveClaims(t, resources, options = {}) {
  const site = await serve(t, { site: `${BASICS}---\n${JSON.stringify(resources)}`, ...options });
  const status = async (name) => (await site.get(`claims/${name}`)).status;
  return Object.assign(site, {
    status,
    /** Resolves to the status in the reply. */
    async claim(name, spec) {
      const { status, body } = await site.api("PUT", `claims/${name}`, spec);
      if (status >= 300) throw new Error(body.message);
      return body.status;
    },
    holders: async (name) => (await status(name)).machines.map((machine) => `${machine.index}:${machine.name}`),
    machine: async (name) => (await site.get(`machines/${name}`)).status,
    printed: async (name) => printedBy(await site.get(`machines/${name}/ignition`)),
    /** Netboots a machine as far as its config, and resolves to what that printed. */
    install: async (number) =>
      printedBy(JSON.parse((await site.http((await site.netboot(nthMac(number))).ignition)).text)),
  });
}

/** `answer` resolves to a status and a body, given each request's JSON and how many came before. */
export async function webhook(t, answer) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const body = JSON.parse(await text(request));
    const [status, reply, headers] = await answer(
      body,
      requests.push({ body, method: request.method, headers: request.headers }) - 1,
    );
    response.writeHead(status, headers).end(typeof reply === "string" ? reply : JSON.stringify(reply));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close().closeAllConnections());
  return { url: `http://127.0.0.1:${server.address().port}/`, requests };
}
