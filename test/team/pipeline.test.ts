import { rmSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { placeOfRemote } from "../../src/cli/site/identity.js";
import { BASICS, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith, writeFiles } from "../support/folder.js";
import { auditOf, commandsOn } from "./support.js";

const rule = (name, more = "") =>
  `{ kind: Rule, name: ${name}, workflow: install, match: { labels.pool: ${name} }${more} }`;
const names = async (site, kinds) => (await site.get(kinds)).items.map(({ name }) => name);

t.test("a pipeline: diff, apply, a file removed, prune and drift", async (t) => {
  const site = await serve(t);
  const cwd = folderWith(t, {
    "site/basics.yaml": BASICS,
    "site/ci.yaml": rule("ci"),
    "site/old.yaml": rule("old"),
    "site/secret.yaml": "{ kind: Secret, name: join, valueEnv: JOIN }",
    "site/machines.yaml": `{ kind: Machine, name: one, macs: ["${nthMac(1)}"], labels: { pool: old } }`,
  });
  const made = async (name, role) => (await commandsOn(site)(`token create ${name} --role ${role}`)).stdout;
  const [checks, deploys] = [await made("checks", "operator"), await made("deploy", "admin")];
  t.match(checks, /^bootsmith_[\da-f]{64}\n$/);
  const check = commandsOn(site, checks, { cwd });
  const deploy = commandsOn(site, deploys, { cwd, env: { JOIN: "first value" } });

  t.match(await check("diff -f site"), {
    code: 6,
    stdout: 'Rule "ci" would be created\n  + priority: 0\n  + enabled: true\n  + match.labels.pool: "ci"\n',
    stderr: /valueEnv: the variable JOIN isn't set, so its value isn't checked/,
  });
  t.match(await check("apply -f site --prune --dry-run"), { code: 0, stdout: /This would provision[^]*one/ });
  t.match(await check("apply -f site/ci.yaml"), { code: 1, stderr: "the operator token can't apply a Rule" });
  t.match(await deploy("apply -f site", { env: { JOIN: "" } }), { code: 1, stderr: /secret.yaml:1: .*JOIN isn't set/ });
  t.same(await names(site, "rules"), []);
  t.match(await deploy("apply -f site --prune"), { code: 0, stderr: /^$/ });
  t.match(await check("diff -f site"), { code: 0, stdout: /^$/ });

  await site.apply(rule("by-hand"));
  rmSync(join(cwd, "site/old.yaml"));
  writeFiles(cwd, {
    "site/ci.yaml": rule("ci", ", priority: 5"),
    "site/basics.yaml": BASICS.replace("/etc/hostname", "/etc/name"),
  });
  const left = 'Rule "old" is no longer in the site\'s files, and still exists: `apply --prune` deletes it';
  t.match(await check("diff -f site"), {
    code: 6,
    stdout: `~ body: "(hidden)" -> "(hidden)"\nRule "ci" differs\n  ~ priority: 0 -> 5\n${left}\n`,
  });
  t.match(await deploy("diff -f site"), { stdout: "      -    - path: /etc/hostname\n      +    - path: /etc/name\n" });
  const rehearsed = await check("apply -f site --prune --dry-run");
  t.match(
    rehearsed.stdout,
    /Rule "ci" updated \(dry run\)\n {2}~ priority: 0 -> 5\n[^]*Rule "old" pruned \(dry run\)\n\nNo machine/,
  );
  t.match(await check("apply -f site/machines.yaml --site x --prune"), { code: 1, stderr: "can't prune" });

  for (let again = 0; again < 2; again++) t.match(await deploy("apply -f site"), { code: 0, stderr: left });
  t.match((await site.get("machines/one")).status.nextBoot, { action: "run" });
  t.match(await deploy("apply -f site --prune"), { code: 0, stdout: 'Rule "old" pruned\n' });
  t.same(await names(site, "rules"), ["by-hand", "ci"]);
  t.match((await site.get("machines/one")).status.nextBoot, { action: "disk" });

  await site.apply(rule("ci", ", priority: 9"));
  t.match(await check("diff -f site"), { code: 6, stdout: /^Rule "ci" differs\n {2}~ priority: 9 -> 5\n$/ });
  t.match(await deploy("apply -f site --prune", { env: { JOIN: "second value" } }), {
    stdout: 'Secret "join" updated',
  });
  t.match(await check("diff -f site"), { code: 0 });

  const priority = (before, after) => ({
    name: "ci",
    result: "updated",
    fields: [{ path: ["priority"], before, after }],
  });
  t.match((await auditOf(site)).slice(-3), [
    { caller: "deploy", role: "admin", address: "127.0.0.1", changes: [{ name: "old", result: "pruned" }] },
    { caller: "admin.token", action: "apply", changes: [priority(5, 9)] },
    {
      caller: "deploy",
      changes: [priority(9, 5), { name: "join", fields: [{ before: "(hidden)", after: "(hidden)" }] }],
    },
  ]);
  t.match(
    (await check("audit --name ci --caller admin.token")).stdout,
    /^.{19} {2}admin.token from 127.0.0.1 {2}apply\n {2}Rule "ci" updated\n {4}~ priority: 5 -> 9\n$/,
  );
  t.equal(
    site.events("applied").at(-1).msg,
    '2 of 6 resources changed by deploy: Rule "ci" updated, Secret "join" updated',
  );
});

t.test("pruning leaves what isn't the site's alone, and is all or none", async (t) => {
  const site = await serve(t, { site: BASICS });
  const keeps = `{ kind: HardwareProfile, name: keeps, expect: {} }`;
  const workflow = (name) => `{ kind: Workflow, name: ${name}, steps: [{ do: inventory }] }`;
  const cwd = folderWith(t, {
    "a/site/keep.yaml": keeps,
    "a/site/gone.yaml": [
      ...[rule("shared"), rule("remade"), workflow("used"), workflow("claimed")],
      `{ kind: Machine, name: m, macs: ["${nthMac(1)}"] }\n---\n{ kind: Secret, name: s, value: text }`,
      "{ kind: Claim, name: c, match: { arch: arm64 }, workflow: claimed }",
    ].join("\n---\n"),
    "a/site/part/rule.yaml": rule("part"),
    "b/site/rules.yaml": `${rule("shared")}\n---\n${rule("theirs")}`,
    "empty/README.md": "",
  });
  const run = commandsOn(site, undefined, { cwd });
  t.match(await run("apply -f a/site"), { code: 0, stderr: /^$/ });
  t.match(await run("apply -f a/site/part"), { code: 0, stderr: /^$/ });
  await site.api("POST", "apply?site=lab/rack2", rule("nested"));
  await site.api("POST", "apply?site=lab&prune=true", keeps);
  t.match(await run("apply -f b/site --prune"), { code: 0, stderr: /were applied as site ".*a\/site".*--site/ });
  await run("delete rule remade");
  await site.apply(`${rule("remade")}\n---\n{ kind: Rule, name: user, match: { arch: arm }, workflow: used }`);
  for (const path of ["gone.yaml", "part"]) rmSync(join(cwd, "a/site", path), { recursive: true });
  writeFiles(cwd, { "a/site/new.yaml": rule("new") });

  t.match(await run("apply -f empty --prune"), { code: 1, stderr: "there is no resource in empty" });
  t.match(await site.api("POST", "apply?site=x&prune=true", []), { status: 400 });
  t.match(await site.api("POST", "apply?prune=true", keeps), { status: 400 });
  t.match(await run("apply -f a/site/keep.yaml --prune"), { code: 1, stderr: "--prune needs the whole site" });
  t.match(await run("apply -f a/site --prune"), {
    code: 1,
    stderr: 'Rule "user": workflow: Workflow "used" would be pruned',
  });
  await run("delete rule user");
  t.match(await run("apply -f a/site --prune"), { code: 1, stderr: 'Workflow "claimed" is used by Claim "c"' });
  t.same(await names(site, "rules"), ["nested", "part", "remade", "shared", "theirs"]);

  await site.apply("{ kind: Claim, name: c, match: { arch: arm64 } }");
  const { code, stderr } = await run("apply -f a/site --prune");
  t.same([code, stderr.match(/\w+ "\w+" is no longer/g).length], [0, 4]);
  t.match(stderr, /Rule "shared" .*: site ".*b\/site" has it too/);
  const lists = await Promise.all(
    ["rules", "workflows", "machines", "claims", "secrets"].map((kinds) => names(site, kinds)),
  );
  t.same(lists, [["nested", "new", "remade", "shared", "theirs"], ["install"], ["m"], ["c"], ["s"]]);
  t.match(await run("diff -f a/site"), { code: 0 });
});

t.test("a remote is the same site however it was cloned", async (t) => {
  const urls = [
    "git@example.org:ops/lab.git",
    "ssh://git@example.org:22/ops/lab",
    "https://ci:p%40ss@example.org/ops/lab.git/",
  ];
  t.same(urls.map(placeOfRemote), Array(3).fill("example.org/ops/lab"));
  t.same(["/srv/lab", "/srv/lab/.git", "file:///srv/lab"].map(placeOfRemote), Array(3).fill("/srv/lab"));
});

t.test("delete -f takes resources in any order, and needs no Secret's value", async (t) => {
  const site = await serve(t);
  const fragments = ["a", "b"].map((name, at) => ({
    kind: "Template",
    name,
    format: "text",
    body: at ? '{{ template "a" }}' : "",
  }));
  const cwd = folderWith(t, {
    "all.yaml": `${BASICS}---\n${rule("ci")}\n---\n${JSON.stringify(fragments)}\n---\n{ kind: secret, name: s, valueEnv: S }`,
  });
  const run = commandsOn(site, undefined, { cwd });
  await run("apply -f all.yaml", { env: { S: "value" } });
  const { code, stdout, stderr } = await run("delete -f all.yaml");
  t.same([code, stdout.match(/deleted/g).length, stderr, await names(site, "templates")], [0, 7, "", []]);
  t.match(await run("delete -f all.yaml"), { code: 3 });
  t.match([await run("delete rule"), await run("delete rule x -f all.yaml")], [{ code: 2 }, { code: 2 }]);
});
