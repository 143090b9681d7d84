import { once } from "node:events";
import { request } from "node:http";
import t from "tap";
import { z } from "zod";
import { KINDS, pluralOf } from "../../src/resources/kinds.js";
import { BASICS, INSTALL_ALL, serve } from "../support/daemon.js";

const MAC = "52:54:00:ab:cd:ef";
const RULE = { labels: { a: "b" } };

const openApiOf = async ({ daemon }) => (await fetch(`${daemon.adminUrl}/api/v1/openapi.json`)).json();
const operationsOf = ({ paths }) =>
  Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({ path, method: method.toUpperCase(), ...operation })),
  );

t.test("only /healthz, /metrics and the description need no token, and machines reach none of it", async (t) => {
  const site = await serve(t);
  const { adminUrl, token } = site.daemon;
  t.same(await (await fetch(`${adminUrl}/healthz`)).json(), { status: "ok" });
  for (const { path, method } of operationsOf(await openApiOf(site))) {
    const url = path.replace("{name}", "x");
    const statusOf = async (server, headers) => (await fetch(server + url, { method, headers })).status;
    t.equal(await statusOf(`http://127.0.0.1:${site.ports.http}`, { authorization: `Bearer ${token}` }), 404, url);
    if (["/healthz", "/metrics"].includes(path)) continue;
    for (const headers of [{}, { authorization: `Bearer ${token}0` }])
      t.equal(await statusOf(adminUrl, headers), 401, url);
  }
});

t.test("the description covers the routes, and their real answers fit it", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  await site.netboot(MAC);
  await site.api("PUT", `machines/${MAC}/inventory`, { memory: "16GiB", disks: [{ name: "sda", size: "1TB" }] });
  const document = await openApiOf(site);
  const operations = operationsOf(document);
  const routes = [
    ...KINDS.flatMap((kind) => [pluralOf(kind), `${pluralOf(kind)}/{name}`]),
    "apply",
    "events",
    "server",
    "fleet",
    "pools",
  ];
  for (const view of ["approve", "retry", "reprovision", "run", "cancel", "explain", "logs", "inventory", "ignition"])
    routes.push(`machines/{name}/${view}`);
  t.same(
    routes.filter((route) => !document.paths[`/api/v1/${route}`]),
    [],
  );
  t.equal(new Set(operations.flatMap(({ operationId }) => operationId ?? [])).size, operations.length);
  t.same(
    operations.filter(({ summary, responses }) => !summary || !responses[200].content),
    [],
  );
  const references = Array.from(
    JSON.stringify(document).matchAll(/"\$ref":"#\/components\/schemas\/(.*?)"/g),
    ([, id]) => id,
  );
  t.ok(references.includes("Machine"));
  t.match(document.components.schemas.Rule.properties.priority.description, /highest priority/);
  t.same(
    references.filter((id) => !document.components.schemas[id]),
    [],
  );

  for (const { path, method, responses } of operations) {
    if (method !== "GET" || !path.startsWith("/api/") || !responses[200].content["application/json"]) continue;
    const [, list] = /^\/api\/v1\/(\w+)/.exec(path);
    const name = path.includes("{name}") ? ((await site.get(list)).items[0]?.name ?? "none") : "";
    const route = path.replace("/api/v1/", "").replace("{name}", name).replace("{address}", "127.0.0.100");
    const { status, body } = await site.api("GET", route);
    const { schema } = responses[status === 200 ? 200 : "4XX"].content["application/json"];
    const whole = JSON.stringify({ ...schema, $defs: document.components.schemas });
    const described = z.fromJSONSchema(JSON.parse(whole.replaceAll("#/components/schemas/", "#/$defs/")));
    t.same([status, described.safeParse(body).error?.issues], [name === "none" ? 404 : 200, undefined], path);
  }
});

t.test("pages hold everything once", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  for (const n of [1, 2, 3, 4]) {
    await site.netboot(`02:00:00:00:00:0${n}`);
    await site.api("PUT", `rules/r${n}`, RULE);
  }
  for (const [list, count] of Object.entries({
    "machines?": 4,
    "runs?": 4,
    "leases?": 4,
    "rules?": 5,
    'machines?match={"mac":{"regex":".*[14]"}}&': 2,
  })) {
    const names = [];
    for (let after = ""; after !== undefined;) {
      const { items, next } = await site.get(`${list}limit=2${after && `&after=${after}`}`);
      names.push(...items.map(({ name }) => name));
      after = next;
    }
    t.equal(names.length, count, list);
    t.same(
      names,
      (await site.get(list)).items.map(({ name }) => name),
    );
  }
  for (const query of ["limit=0", "limit=1001", "limit=x", "limt=1", "match={", "match=null", 'match={"mac":null}'])
    t.match(await site.api("GET", `machines?${query}`), { status: 400, body: { message: /^(limi?t|match)/ } }, query);
});

t.test("PUT and DELETE heed If-Match, and of rival writers one wins", async (t) => {
  const { api, get } = await serve(t);
  const created = await api("PUT", "rules/r", RULE, { "if-none-match": "*" });
  t.match(created, { status: 201, body: { kind: "Rule", name: "r", priority: 0 } });
  const first = { "if-match": created.headers.get("etag") };
  t.equal((await api("PUT", "rules/r", RULE, { "if-none-match": "*" })).status, 412);
  t.equal((await api("PUT", "rules/r", created.body, first)).headers.get("etag"), first["if-match"], "no change");
  const rivals = await Promise.all([1, 2, 3].map((priority) => api("PUT", "rules/r", { ...RULE, priority }, first)));
  t.same(rivals.map(({ status }) => status).sort(), [200, 412, 412]);
  const winner = rivals.find(({ status }) => status === 200);
  t.same(await get("rules/r"), winner.body);
  t.equal((await api("DELETE", "rules/r", undefined, first)).status, 412);
  t.equal((await api("DELETE", "rules/r", undefined, { "if-match": winner.headers.get("etag") })).status, 200);
  t.equal((await api("DELETE", "rules/r")).status, 404);
  t.equal((await api("PUT", "rules/r", RULE, { "if-match": "*" })).status, 412);

  t.match(await api("PUT", "rules/r", { ...RULE, name: "s" }), { status: 400, body: { message: "as in the URL" } });
  t.equal((await api("PUT", "runs/x", {})).status, 405);
  await api("PUT", "machines/nuc", `macs: [${MAC}]`);
  t.match(await api("PUT", "machines/5254.00AB.CDEF", { macs: MAC, hold: true }), {
    status: 200,
    body: { name: "nuc" },
  });
});

t.test("a refused request or a dry run changes nothing", async (t) => {
  const site = await serve(t, {
    site: `${INSTALL_ALL}---\n{ kind: Machine, name: m, macs: ${MAC}, provisioned: true }`,
  });
  const everything = () => Promise.all(KINDS.map((kind) => site.get(pluralOf(kind))));
  const before = await everything();
  const good = "kind: Rule\nname: new\nworkflow: install\n";
  t.match(await site.api("POST", "apply?dryRun=true", good), {
    status: 200,
    body: { results: [{ result: "created" }] },
  });
  t.match(await site.api("POST", "apply", `${good}---\nkind: Rule\nname: bad\nworkflow: nope\n`), {
    status: 400,
    body: { problems: [{ document: 1, line: 7, resource: 'Rule "bad"', path: ["workflow"] }] },
  });
  t.match(await site.api("DELETE", "workflows/install"), { status: 409, body: { message: 'is used by Rule "all"' } });
  for (const [method, path, body] of [
    ["POST", "apply?dryrun=true", good],
    ["PUT", "rules/new?dryRun=true", good],
    ["DELETE", "rules/all?dryRun=true"],
    ["POST", "machines/m/reprovision?dryRun=true"],
    ["GET", "rules/%zz"],
    ...["", "{", "7", "[null]", "[".repeat(20_000), "a: *b"].map((text) => ["POST", "apply", text]),
    ["PUT", "rules/new", `${good}---\n${good}`],
  ])
    t.match(await site.api(method, path, body), { status: 400, body: { message: String, problems: Array } }, path);

  const headers = {
    authorization: `Bearer ${site.daemon.token}`,
    "content-length": 33 * 2 ** 20,
    "content-type": "application/yaml",
  };
  const oversized = request(`${site.daemon.adminUrl}/api/v1/apply`, { method: "POST", headers });
  oversized.write(good);
  const [response] = await once(oversized, "response");
  t.match([response.statusCode, (await response.toArray()).join("")], [413, "limit of 32 MiB"]);
  oversized.destroy();
  t.strictSame(await everything(), before);
});

t.test("events are replayed after an id, then follow live, and end with the daemon", async (t) => {
  const site = await serve(t, { site: BASICS });
  const follow = (query, headers = {}) =>
    fetch(`${site.daemon.adminUrl}/api/v1/events${query}`, {
      headers: { authorization: `Bearer ${site.daemon.token}`, ...headers },
    });
  await site.api("DELETE", "workflows/install");
  const readers = [await follow(""), await follow("?after=0"), await follow("?after=0", { "last-event-id": "1" })];
  t.equal(readers[0].headers.get("content-type"), "text/event-stream");
  await site.api("PUT", "rules/r", RULE);
  await site.daemon.close();
  const heard = async (reader) =>
    Array.from(
      (await reader.text()).matchAll(/^id: (\d+)\ndata: (.*)\n\n/gm),
      ([, id, data]) => `${id} ${JSON.parse(data).type}`,
    );
  t.same(await Promise.all(readers.map(heard)), [
    ["3 applied"],
    ["1 applied", "2 deleted", "3 applied"],
    ["2 deleted", "3 applied"],
  ]);
});
