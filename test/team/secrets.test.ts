import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { gunzipSync } from "node:zlib";
import t from "tap";
import { program } from "../../src/cli/program.js";
import { KINDS, pluralOf } from "../../src/resources/kinds.js";
import { machineOn, send, serveDiscovery } from "../support/agent.js";
import { pool, printedBy, printing, serveClaims, webhook } from "../support/claims.js";
import { BASICS, eventually, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { poweredMachine, startPlug } from "../support/plug.js";
import { bearing, commandsOn, tokenOf } from "./support.js";

const SECRET = "Tr0ub4dor&3-horse";
const base64 = (text) => Buffer.from(text).toString("base64");
const LEAK = new RegExp(`Tr0ub4dor|${base64(SECRET).slice(0, 12)}`, "i");

const booting = (name, fields) => [
  { kind: "BootProfile", name, kernel: "os/vmlinuz", ...fields },
  { kind: "Workflow", name, overwrite: true, steps: [{ do: "boot", bootProfile: name }] },
];

t.test("a planted secret reaches its machine, and no route, command or log shows it to any role", async (t) => {
  const hook = await webhook(t, () => [200, { values: {} }]);
  const plug = await startPlug(t);
  const resources = [
    { kind: "Secret", name: "x", valueEnv: "PLANTED" },
    printing("x", "{{ .secrets.x }} {{ .secrets.x | b64enc }}"),
    {
      kind: "Template",
      name: "bad",
      body: "variant: fcos\nversion: 1.4.0\nstorage: { files: [{ path: '{{ fail .secrets.x }}' }] }",
    },
    ...booting("x", { ignition: "x", args: "key={{ .secrets.x | b64enc }}" }),
    ...booting("bad", { ignition: "bad" }),
    {
      kind: "Workflow",
      name: "script",
      overwrite: true,
      steps: [{ do: "script", run: "echo $X", env: { X: "{{ .secrets.x }}" } }],
    },
    ...["x", "bad", "script"].flatMap((name, at) => [
      { kind: "Machine", name, macs: nthMac(at + 1) },
      { kind: "Rule", name, match: { name }, workflow: name },
    ]),
    ...["x", "bad"].flatMap((name, at) => [
      { kind: "Machine", name: `claimed-${name}`, macs: nthMac(at + 4) },
      { kind: "Claim", name, candidates: `claimed-${name}`, workflow: name, providers: "x" },
    ]),
    // The plug turns the password down.
    poweredMachine(6, { ...plug.power(), passwordSecret: "x" }, { name: "plugged" }),
    { kind: "Provider", name: "x", url: hook.url, tokenSecret: "x" },
    { kind: "Webhook", name: "x", url: hook.url, events: "*", signingSecret: "x" },
    {
      kind: "Asset",
      name: "x",
      url: "http://me@127.0.0.1:1/x",
      passwordSecret: "x",
      sha256: "ab".repeat(32),
      path: "x",
    },
  ];
  const site = await serveDiscovery(t, "");
  const cwd = folderWith(t, { "site/all.json": JSON.stringify(resources) });
  const applied = await commandsOn(site)("apply -f site", { cwd, env: { PLANTED: SECRET } });
  t.equal(applied.code, 0, applied.stderr);
  await eventually(async () => (await site.get("claims/x")).status.machines[0]?.ignition === "Ready");
  t.equal(hook.requests.find(({ body }) => body.binding).headers.authorization, `Bearer ${SECRET}`);

  const shown = [applied.stdout, applied.stderr];
  for (const name of ["x", "claimed-x"])
    t.equal(await printedBy(await site.get(`machines/${name}/ignition`)), `(hidden) ${base64("(hidden)")}`);
  const boot = await site.netboot(nthMac(1));
  t.equal(await printedBy(JSON.parse((await site.http(boot.ignition)).text)), `${SECRET} ${base64(SECRET)}`);
  shown.push((await site.netboot(nthMac(2))).script);
  t.match((await site.get("machines/bad")).status.nextBoot.reason, /^template "bad"/);
  const step = await machineOn(site, nthMac(3)).discover("script");
  const output = `is ${SECRET}\nor ${base64(SECRET)} or ${encodeURIComponent(SECRET)}\n`;
  await send(`${step.url}/log?offset=0`, output.slice(0, 14));
  shown.push(JSON.stringify(await site.get("machines/script/logs")));
  await send(`${step.url}/log?offset=14`, output.slice(14));
  await send(`${step.url}/fail?exit=3`, `wrong password "${SECRET}"`);
  t.match((await site.get("machines/script/logs")).items.at(-1), { text: /^is \*{17}\nor \*+= or \*+\n$/ });

  const { paths } = await (await fetch(`${site.daemon.adminUrl}/openapi.json`)).json();
  const everyName = (await Promise.all(KINDS.map((kind) => site.get(pluralOf(kind))))).map(({ items }) => items);
  const namesFor = (path) => {
    const kind = KINDS.findIndex((one) => path.includes(`/${pluralOf(one)}/`));
    return kind < 0 ? ["x"] : everyName[kind].map(({ name }) => name);
  };
  const READING = [
    ...KINDS.map((kind) => `get ${kind} -o yaml`),
    ...["get secrets", "describe secret x", "describe machine script", "describe claim bad", "explain bad", "events"],
    ...[
      "logs script",
      "render x",
      "render x --args",
      "render claimed-x",
      "render bad",
      "export",
      "audit",
      "token list",
    ],
    ...["validate -f site", "diff -f site", "apply -f site --dry-run", "apply -f site --dry-run -o json", "profile x"],
    ...["get machines -o ansible", "dashboard", "apply -f site", "hold script", "label script a=b", "unhold script"],
    ...["rename bad bad", "approve bad", "retry bad", "cancel x", "run bad bad", "reprovision bad", "delete secret x"],
    ...["claim y --count 9 --match arch=arm", "release y", "install x x", "unquarantine", "schema"],
    "power status plugged",
  ];
  // These read no resource from a daemon, but for the one that is meant to give secrets back.
  const OTHERS = ["demo", "init", "serve", "discovery", "import", "doctor", "simulate", "restore", "backup"];
  t.same(
    [...new Set([...READING.map((line) => line.split(" ")[0]), ...OTHERS])].sort(),
    program.commands.map((command) => command.name()).sort(),
  );
  for (const role of ["viewer", "operator", "admin"]) {
    const token = await tokenOf(site, role, role);
    for (const path of Object.keys(paths).filter((path) => !path.endsWith("/backup"))) {
      for (const method of Object.keys(paths[path]).filter((verb) => verb !== "delete")) {
        for (const name of method === "get" ? namesFor(path) : ["x"]) {
          const url = path.replace("{name}", name).replace("{machine}", "claimed-x").replace(/{\w+}/g, "x");
          const query = path.endsWith("/events") ? "?after=0&follow=false" : "";
          const request = {
            method: method.toUpperCase(),
            headers: bearing(token),
            body: method === "get" ? undefined : "{}",
          };
          shown.push(await (await fetch(site.daemon.adminUrl + url + query, request)).text());
        }
      }
    }
    // Another value, so that a diff has something to tell.
    const run = commandsOn(site, token, { cwd, env: { PLANTED: role === "admin" ? `${SECRET}!` : `${SECRET}?` } });
    for (const line of READING) shown.push(...Object.values(await run(line)).map(String));
    const malformed = [
      { kind: "Secret", name: "y", value: [SECRET] },
      { kind: "Secret", name: "y", vaule: SECRET },
    ];
    for (const body of [
      ...malformed,
      `kind: Secret\nname: y\nvalue: "${SECRET}`,
      `kind: Secret\nvalue: ${SECRET}: x`,
      `value: *${SECRET}`,
      ...["!", "!!", "!x!", ">", "|", "@", "%", "[", "]", "'x'", "&"].map((start) => `value: ${start}${SECRET}`),
    ])
      shown.push(JSON.stringify(await site.api("POST", "apply?dryRun=true", body, bearing(token))));
  }
  shown.push(JSON.stringify(site.logs), JSON.stringify(hook.requests.map(({ body }) => body)));
  t.ok(shown.length > 500 && shown.some((text) => text.includes('~ value: "(hidden)" -> "(hidden)"')));
  t.same(
    shown.filter((text) => LEAK.test(text)),
    [],
  );
  const backup = await fetch(`${site.daemon.adminUrl}/api/v1/backup`, { headers: bearing(site.daemon.token) });
  t.match(gunzipSync(await backup.arrayBuffer()).toString(), SECRET);
});

t.test("a value is read as people save it, and a listing keeps it", async (t) => {
  const files = { "a.txt": "\ufeffpass word\r\n", "b.json": "{ not: resources\r\nat all\r\n", "empty.txt": "" };
  const secrets = "- { kind: Secret, name: a, valueFile: a.txt }\n- { kind: Secret, name: b, valueFile: b.json }";
  const cwd = folderWith(t, { ...files, "secrets.yaml": secrets });
  const site = await serveClaims(t, [...pool(1), printing("node2", "{{ .secrets.a }}|{{ .secrets.b }}")]);
  const run = commandsOn(site, undefined, { cwd });
  t.match(await run("apply -f ."), { code: 0 });
  const listed = (await run("get secrets -o yaml")).stdout;
  t.match(await run("apply -f -", { input: listed }), { stdout: /^(Secret "." unchanged\n){2}$/ });
  await site.claim("c", { match: {}, workflow: "install", ignition: "node2" });
  t.equal(await site.install(1), "pass word|{ not: resources\nat all\n");

  const refusal = async (fields) => (await run("apply -f -", { input: `{ kind: Secret, name: c, ${fields} }` })).stderr;
  t.match(await refusal("value: (hidden)"), "was hidden when it was listed");
  t.match(await refusal("value: 12345"), /in quotes if it looks like a number/);
  t.match(await refusal("valueFile: empty.txt"), "empty.txt is empty");
  t.match(await refusal("valueFile: none.txt"), /valueFile: .*none.txt: can't be read/);
  t.match(await refusal("value: text, valueEnv: A"), "only one of");
  t.match(
    (await site.api("PUT", "secrets/c", { valueFile: "/etc/passwd" })).body.message,
    "is read by `bootsmith apply`",
  );
});

t.test("an Asset's password can be a Secret, which then can't be deleted", async (t) => {
  const server = createServer(({ headers }, response) =>
    response.writeHead(headers.authorization === `Basic ${base64("me:p@ss:%41/é")}` ? 200 : 401).end("file"),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close());
  const site = await serve(t, { site: '{ kind: Secret, name: s, value: "p@ss:%41/é" }' });
  const sha256 = createHash("sha256").update("file").digest("hex");
  const asset = (user) => ({
    url: `http://${user}127.0.0.1:${server.address()["port"]}/`,
    passwordSecret: "s",
    sha256,
    path: "a",
  });
  t.match((await site.api("PUT", "assets/a", asset(""))).body.message, "needs a url with a user");
  await site.api("PUT", "assets/a", asset("me@"));
  await eventually(async () => (await site.get("assets/a")).status.state === "Ready");
  t.match(await site.api("DELETE", "secrets/s"), { status: 409, body: { message: 'is used by Asset "a"' } });
});

t.test("an operator's install can't read a Secret", async (t) => {
  const os = { kind: "OperatingSystem", name: "own", image: { url: "os/initrd.img" }, configure: "cloud-init" };
  const site = await serve(t, {
    site: `${BASICS}---\n${JSON.stringify([os, ...pool(2), { kind: "Secret", name: "s", value: SECRET }])}`,
  });
  const request = { os: "own", user: "me", sshKeys: ["{{ .secrets.s }}"] };
  const operator = bearing(await tokenOf(site, "op", "operator"));
  t.match(await site.api("POST", "machines/m1/install", request, operator), {
    status: 400,
    body: { message: 'there is no key "s"' },
  });
  t.match(await site.api("POST", "machines/m2/install", request), { status: 200 });
});
