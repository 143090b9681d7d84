import { once } from "node:events";
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import t from "tap";
import { KINDS, pluralOf } from "../../src/resources/kinds.js";
import { runInProcess } from "../cli/in-process.js";
import { machineOn, send, serveDiscovery } from "../support/agent.js";
import { serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";

const SECRET = "hunter2";
const vars = { password: SECRET, deep: { list: [SECRET] } };
const url = `http://127.0.0.1:1/${SECRET}`;
const sha256 = "ab".repeat(32);
const boot = { kernel: url, initrd: url, args: [`password=${SECRET}`] };
const files = [
  { path: "a", text: SECRET },
  { path: "b", base64: `${SECRET}=` },
];
const booting = (name, profile) => [
  { kind: "BootProfile", name, kernel: "os/vmlinuz", ...profile },
  { kind: "Workflow", name, overwrite: true, steps: [{ do: "boot", bootProfile: name }] },
];

/** The secret is in every place that people put one. */
const SITE = [
  { kind: "Template", name: "x", body: `variant: fcos\nversion: 1.4.0\n# ${SECRET}`, files },
  { kind: "BootProfile", name: "x", ...boot, arch: { arm64: boot } },
  {
    kind: "Workflow",
    name: "x",
    steps: [
      { do: "script", run: `echo ${SECRET}`, env: { PASSWORD: SECRET } },
      { do: "writeImage", url, sha256, disk: "/dev/sda" },
    ],
  },
  ...booting("broken", { args: `{{ required "${SECRET}" (get .vars "none") }}` }),
  ...booting("failing", { args: "fail={{ .urls.fail }}" }),
  { kind: "HardwareProfile", name: "x", expect: {} },
  { kind: "Rule", name: "x", vars },
  ...["x", "broken", "failing"].map((name, at) => ({ kind: "Machine", name, macs: nthMac(at + 1), vars })),
  { kind: "Provider", name: "x", url, token: SECRET },
  { kind: "Claim", name: "x", candidates: "x", workflow: "x", vars, providers: [{ name: "static", spec: vars }] },
  { kind: "Secret", name: "x", value: "another" },
  { kind: "Webhook", name: "x", url, events: "elected", signingSecret: "x" },
  { kind: "Asset", name: "x", url, sha256, path: "x" },
];

const OPEN = [
  ...KINDS.flatMap((kind) => [pluralOf(kind), `${pluralOf(kind)}/{name}`]),
  "machines/{name}/explain",
  "machines/{name}/inventory",
  "server",
  "events",
  "changes",
  "fleet",
  "pools",
  "matches",
  "addresses/{address}",
];

const tokenFile = ({ config }) => join(config.data, "viewer.token");
const viewerOf = (site) => ({ authorization: `Bearer ${readFileSync(tokenFile(site), "utf8").trim()}` });

/** The stream from its start, up to the first deletion. */
async function eventsOf({ daemon }, headers) {
  const { body } = await fetch(`${daemon.adminUrl}/api/v1/events?after=0`, { headers });
  let heard = "";
  for await (const text of body.pipeThrough(new TextDecoderStream())) if ((heard += text).includes("deleted")) break;
  return heard;
}

t.test("the viewer token opens only the listed routes, changes nothing and gets no secret", async (t) => {
  const site = await serveDiscovery(t, JSON.stringify(SITE));
  const headers = viewerOf(site);
  await site.api("PUT", "machines/x/inventory", { memory: "16GiB" });
  const step = await machineOn(site, nthMac(1)).discover("script");
  await send(`${step.url}/log?offset=0`, `${SECRET}\n`);
  await send(`${step.url}/fail?exit=3`, `wrong password "${SECRET}"`);
  for (const name of ["broken", "failing"]) await site.api("POST", `machines/${name}/run`, { workflow: name });
  await site.netboot(nthMac(2));
  await send((await site.netboot(nthMac(3))).arg("fail"), SECRET);
  await site.apply({ kind: "Claim", name: "waits", candidates: ["failing"] });
  const everything = () =>
    Promise.all(KINDS.filter((kind) => kind !== "Asset").map((kind) => site.get(pluralOf(kind))));
  const before = await everything();
  const messages = async (as) =>
    (await site.api("GET", "runs", undefined, as)).body.items.map((run) => run.status.message);
  t.match(await messages({}), [SECRET, SECRET, SECRET]);
  t.match(await messages(headers), [/exited with 3: \(hidden\)$/, /:1:\d+: \(hidden\)$/, /failure: \(hidden\)$/]);

  const { paths } = await (await fetch(`${site.daemon.adminUrl}/openapi.json`)).json();
  const secrets = new RegExp([SECRET, /[\da-f]{32}/.exec(step.url)[0], site.daemon.token].join("|"));
  const opened = [];
  for (const [whole, methods] of Object.entries(paths)) {
    const [, path] = whole.split("/api/v1/");
    for (const [verb, { security }] of Object.entries(path ? methods : {})) {
      const method = verb.toUpperCase();
      const call = (name, as = method) =>
        fetch(site.daemon.adminUrl + whole.replace(/{\w+}/g, name), { method: as, headers });
      if (!security?.some((one) => one.viewer)) {
        const response = await call("x");
        t.match([response.status, await response.json()], [403, { message: /which .*: that needs the admin/ }], path);
        if (method === "GET") t.ok([403, 404].includes((await call("x", "HEAD")).status));
        continue;
      }
      opened.push(`${method} ${path}`);
      if (path === "events") continue;
      const list = path.split("/")[0].replace("addresses", "leases");
      const names = path.includes("{") ? (await site.get(list)).items.map(({ name }) => name) : [""];
      const responses = await Promise.all(names.map((name) => call(name)));
      t.ok(
        responses.some(({ ok }) => ok),
        path,
      );
      t.notMatch((await Promise.all(responses.map((response) => response.text()))).join(), secrets, path);
    }
  }
  await site.apply({ kind: "HardwareProfile", name: "last", expect: {} });
  await site.api("DELETE", "hardwareprofiles/last");
  t.match(await eventsOf(site, { authorization: `Bearer ${site.daemon.token}` }), SECRET);
  t.notMatch(await eventsOf(site, headers), secrets, "events");
  t.same(opened.sort(), OPEN.map((path) => `GET ${path}`).sort());
  t.strictSame(await everything(), before);
  t.match((await site.api("GET", "claims/x", undefined, headers)).body, {
    vars: { password: "(hidden)", deep: "(hidden)" },
    status: { phase: "Bound", machines: [{ name: "x", run: "Failed" }] },
  });
  t.equal((await site.api("GET", "server", undefined, headers)).body.access, "viewer");
  t.equal((await site.get("server")).access, "admin");

  for (const kind of ["Template", "BootProfile", "Workflow", "Rule", "Machine", "Claim", "Provider", "Asset"]) {
    const path = `${pluralOf(kind)}/x`;
    const { body } = await site.api("GET", path, undefined, headers);
    const refused = { status: 400, body: { message: "was hidden when it was listed" } };
    t.match([await site.api("PUT", path, body), await site.api("POST", "apply", body)], [refused, refused], kind);
    if (kind === "Machine") await t.rejects(serve(t, { site: JSON.stringify(body) }), refused.body, "serve --apply");
  }
});

t.test("the viewer token is private, lasts, can be replaced, and works with the CLI", async (t) => {
  const site = await serve(t);
  const first = viewerOf(site);
  t.equal(statSync(tokenFile(site)).mode & 0o777, 0o600);
  await site.restart();
  const env = { BOOTSMITH_SERVER: site.daemon.adminUrl, BOOTSMITH_TOKEN: first.authorization.split(" ")[1] };
  t.match(await runInProcess(["get", "rules"], { env }), { code: 0 });
  t.match(await runInProcess(["delete", "rule", "x"], { env }), { code: 1, stderr: "the viewer token can't DELETE" });
  rmSync(tokenFile(site));
  await site.restart();
  t.equal((await site.api("GET", "server", undefined, first)).status, 401);
  writeFileSync(tokenFile(site), site.daemon.token);
  await t.rejects(site.restart(), /holds the admin token/);
});

t.test("a refusal doesn't wait for the body", async (t) => {
  const site = await serve(t);
  for (const [path, as, status] of [
    ["/api/v1/apply", {}, 401],
    ["/api/v1/apply", viewerOf(site), 403],
    ["/api/v1/none", {}, 404],
    ["/healthz", {}, 404],
  ]) {
    const headers = { ...as, "content-type": "application/yaml", "content-length": 2 ** 20 };
    const unfinished = request(site.daemon.adminUrl + path, { method: "POST", headers });
    unfinished.write("kind");
    t.equal((await once(unfinished, "response"))[0].statusCode, status, path);
    unfinished.destroy();
  }
});
