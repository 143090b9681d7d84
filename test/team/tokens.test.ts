import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { audit, trimAudit } from "../../src/fleet/apply/audit.js";
import { audits } from "../../src/fleet/records/index.js";
import { hostKeyFrom } from "../../src/resources/host-key.js";
import { backupOf, restoreInto } from "../backup/commands.js";
import { pool, serveClaims } from "../support/claims.js";
import { eventually, serve } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";
import { openRegistry } from "../support/registry.js";
import { auditOf, bearing, commandsOn, tokenOf } from "./support.js";

const KEY = hostKeyFrom(Buffer.alloc(32)).publicKey;

t.test("a token is stored hashed, outlasts a restart, and fails at once when revoked, on its stream too", async (t) => {
  const site = await serve(t);
  const [token, other] = [await tokenOf(site, "ci", "viewer"), await tokenOf(site, "other", "admin")];
  await site.restart();
  t.notOk(readFileSync(join(site.config.data, "registry.mdb")).includes(token.slice(-32)));
  const run = commandsOn(site);
  t.match(await run("token list"), { stdout: /^NAME +ROLE +CREATED +BY\nci +viewer .* admin.token\nother +admin / });
  t.match(await run("token create ci --role admin"), { code: 1, stderr: "exists already" });
  t.match(await run("token create admin.token --role admin"), { code: 1 });
  t.match(await run("token create x"), { code: 2 });

  const follow = async (as) =>
    (await fetch(`${site.daemon.adminUrl}/api/v1/events`, { headers: bearing(as) })).body.getReader();
  const [stream, unaffected] = [await follow(token), await follow(other)];
  t.match(await run("token revoke ci c1"), { code: 3, stdout: 'Token "ci" revoked' });
  await t.rejects(stream.read());
  t.equal((await site.api("GET", "rules", undefined, bearing(token))).status, 401);
  await site.apply("{ kind: HardwareProfile, name: x, expect: {} }");
  t.match(Buffer.from((await unaffected.read()).value).toString(), "applied");
  await unaffected.cancel();
  t.match(await commandsOn(site, other)("token revoke other"), { code: 0 }, "its own");
});

t.test("an operator acts on machines and claims, and every change is recorded with its caller", async (t) => {
  const site = await serveClaims(t, pool(3));
  const operator = bearing(await tokenOf(site, "op", "operator"));
  const os = { kind: "OperatingSystem", name: "own", image: { url: "os/initrd.img" }, configure: "cloud-init" };
  await site.apply([os, { kind: "Machine", name: "m5", macs: "02:00:00:00:00:0c", power: { via: "wakeOnLan" } }]);
  const CHANGES = [
    ["putMachine", "PUT machines/m1", "apply", { macs: "02:00:00:00:00:09", vars: { key: KEY } }],
    ["apply", "POST apply", "apply", { kind: "Machine", name: "m4", macs: "02:00:00:00:00:0a" }],
    ["editMachine", "PATCH machines/m1", "label", { labels: { a: "b" } }],
    ["approveMachine", "POST machines/m1/approve", "approve"],
    ["runWorkflow", "POST machines/m1/run", "run", { workflow: "install" }],
    ["cancelMachine", "POST machines/m1/cancel", "cancel"],
    ["reprovisionMachine", "POST machines/m1/reprovision", "reprovision"],
    ["putInventory", "PUT machines/m1/inventory", "put inventory", { memory: "8GiB" }],
    ["putClaim", "PUT claims/c", "apply", { candidates: "m2", providers: "p" }],
    ["putClaimValues", "PUT claims/c/providers/p", "put values", { values: { a: 1 } }],
    ["putMachineValues", "PUT claims/c/machines/m2/providers/p", "put values", { values: { a: 1 } }],
    ["releaseClaim", "POST claims/c/release", "release"],
    ["deleteClaim", "DELETE claims/c", "delete"],
    ["deleteMachine", "DELETE machines/m4", "delete"],
    ["putMachine", "PUT machines/m3", "apply", { macs: "02:00:00:00:00:0b", past: { failure: "it failed" } }],
    ["powerMachine", "POST machines/m5/power", "power status", { action: "status" }],
    ["retryMachine", "POST machines/m3/retry", "retry"],
    [
      "installMachine",
      "POST machines/m1/install",
      "install",
      { os: "own", user: "me", sshKeys: ["{{ .vars.key }}"], force: true },
    ],
  ] as const;
  for (const [, route, action, body] of CHANGES) {
    const [method, path] = route.split(" ");
    const before = (await auditOf(site)).length;
    const { status, body: reply } = await site.api(method, path, body, operator);
    t.ok(status < 300, `${route}: ${reply.message}`);
    t.match(
      (await auditOf(site)).slice(before),
      [{ caller: "op", role: "operator", action, changes: [{ name: /./ }] }],
      route,
    );
  }
  const { paths } = await (await fetch(`${site.daemon.adminUrl}/openapi.json`)).json();
  const writes = Object.values(paths).flatMap((methods) =>
    Object.entries(methods).flatMap(([verb, { security = [], operationId }]) =>
      verb !== "get" && security.some((one) => one.operator) ? operationId : [],
    ),
  );
  const storingNothing = ["prepareInstall", "watchOffers", "previewEdit", "previewClaim", "downloadSystem"];
  t.same(writes.sort(), [...new Set([...CHANGES.map(([id]) => id), ...storingNothing])].sort());

  const before = (await auditOf(site)).length;
  t.equal((await site.api("POST", "machines/m2/retry", undefined, operator)).status, 409);
  for (const route of [
    "PUT rules/x",
    "DELETE workflows/install",
    "POST tokens",
    "GET backup",
    "GET export",
    "GET machines/m1/render",
  ])
    t.equal((await site.api(...(route.split(" ") as [string, string]), undefined, operator)).status, 403, route);
  await backupOf(site);
  await site.api("GET", "machines/m1/render");
  t.same(
    (await auditOf(site)).slice(before).map(({ caller, action, detail }) => [caller, action, detail]),
    [
      ["op", "refused", "PUT /api/v1/rules/:name"],
      ["admin.token", "backup", undefined],
      ["admin.token", "render", undefined],
    ],
  );
});

t.test("refused tokens are recorded once a minute for an address, and never quoted", async (t) => {
  const site = await serve(t);
  const knock = () => site.api("GET", "rules", undefined, bearing("bootsmith_almost-right"));
  for (let count = 0; count < 30; count++) await knock();
  site.advance(61_000);
  await knock();
  const entries = await eventually(async () => (await auditOf(site)).length > 1 && auditOf(site));
  const refusal = { caller: "(unknown token)", address: "127.0.0.1", action: "refused" };
  t.match(entries, [refusal, { ...refusal, detail: "GET /api/v1/rules; 29 earlier refusals weren't recorded" }]);
  t.notMatch(JSON.stringify([entries, site.logs]), "almost-right");
});

t.test("the trail is bounded, and refusals push no change out", async (t) => {
  const { registry } = await openRegistry(t);
  const many = Array.from({ length: 1200 }, (_, n) => ({
    kind: "Rule",
    name: `r${n}`,
    fields: [{ path: ["a"], after: "x".repeat(999) }],
  }));
  await registry.db.transact((tx) => {
    audit(registry, tx, { name: "ci" }, { action: "apply", changes: many });
    for (let n = 0; n < 1100; n++)
      audit(registry, tx, { name: "?" }, { action: "refused", detail: `${n}`, class: "refusal" });
  });
  await trimAudit(registry);
  const kept = [...registry.db.list(audits)];
  t.same([registry.db.countIndex(audits, "class", "refusal"), kept[3].detail], [1000, "100"]);
  t.same(
    kept.flatMap(({ changes }) => changes.map(({ name }) => name)),
    many.map(({ name }) => name),
  );
  t.ok(JSON.stringify(kept.slice(0, 3)).length < 150_000);
});

t.test("a restore into quarantine ends the named tokens, which may have been revoked since", async (t) => {
  const site = await serve(t);
  const token = await tokenOf(site, "ci", "admin");
  const [backup, data] = ["backup.gz", "data"].map((name) => join(folderWith(t), name));
  writeFileSync(backup, await backupOf(site));
  t.match(await restoreInto(data, backup), { code: 0 });
  await site.restart({ data });
  t.equal((await site.api("GET", "rules", undefined, bearing(token))).status, 401);
  t.match(
    (await auditOf(site)).map(({ action }) => action),
    ["token create", "backup", "restore"],
  );
});
