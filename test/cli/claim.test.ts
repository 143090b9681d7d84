import t from "tap";
import { Client } from "../../src/cli/client/client.js";
import { declareClaim } from "../../src/cli/client/declare-claim.js";
import { machineOn, send } from "../support/agent.js";
import { pool, printedBy, printing, serveClaims } from "../support/claims.js";
import { eventually } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { runInProcess } from "./in-process.js";

const commandsOf =
  (site) =>
  (words, ...more) =>
    runInProcess([...words.split(" "), ...more, "--data", site.config.data]);

t.test("a script claims machines, waits through a restart, and gets their names and addresses", async (t) => {
  const out = printing("out", "{{ .vars.role }} {{ .providers.rack.n }}");
  const site = await serveClaims(t, [...pool(3, { labels: { pool: "ci" } }), out]);
  const run = commandsOf(site);
  const flags =
    "-n 2 --match labels.pool=ci --candidates m3,m2 --workflow install --ignition out --var role=a=b --wait";
  const waiting = run(`claim web ${flags} --provider`, "rack:static={ n: 4 }");
  await eventually(async () => (await site.get("claims")).items.length > 0);
  await site.restart({ admin: { listen: { host: "127.0.0.1", port: Number(new URL(site.daemon.adminUrl).port) } } });
  t.same([await site.install(3), await site.install(2)], ["a=b 4", "a=b 4"]);
  t.match(await waiting, {
    code: 0,
    stdout: /^m3 127.0.0.\d+\nm2 127.0.0.\d+\n$/,
    stderr: /Claim "web" is Bound\n.*m2: config Ready, Run Succeeded/s,
  });

  t.equal(await printedBy(JSON.parse((await run("render m2")).stdout)), "a=b 4");
  t.match((await run("get machines --available")).stdout, /^NAME.*\nm1 .*\n$/);
  t.match((await run("get claims")).stdout, /web +Bound +2\/2/);
  t.match((await run("release web --machine m3")).stdout, /is Bound\n.*replaced.*\n {2}m2: /);
  t.match((await run("release web")).stdout, /is Released/);
  t.match(await run("claim web --candidates m1"), { code: 1, stderr: /delete claim web/ });
});

t.test("waiting exits by the result", async (t) => {
  const site = await serveClaims(t, [...pool(2), printing("out", "{{ .vars.none }}")]);
  const run = commandsOf(site);
  t.match(await run("claim a --candidates m1 --ignition out --wait"), { code: 1, stderr: /no key "none"/ });
  t.match(await run("claim b --candidates m1 --timeout 1ms"), { code: 5, stderr: /The time is up/ });
  t.match(await run("claim b --candidates m1 --provider storge --replace"), {
    stdout: /m1 is claimed by "a"/,
    stderr: /"storage"/,
  });
  const bound = await run("claim c --candidates m2 --provider vault --until bound -o json");
  t.match([bound.code, JSON.parse(bound.stdout).status], [0, { machines: [{ ignition: "Pending" }] }]);
  t.match(await run("claim d"), { code: 1, stderr: /--candidates or --match/ });
  t.match(await run("claim d --candidates m1 --count two"), { code: 1, stderr: /^count: must be/ });
});

t.test("the same claim again is harmless, and a different one needs --replace", async (t) => {
  const site = await serveClaims(t, pool(2));
  const run = commandsOf(site);
  const words = "claim web --count 1 --candidates m1,later --var a=1 --provider networking";
  t.match(await run(words), { code: 0, stderr: /^warning: candidates\[1\]: no machine is named later yet/ });
  const before = await site.api("GET", "claims/web");

  t.match(await run(words), { code: 0, stdout: 'Claim "web" is Bound' });
  t.match(await run(`${words} --workflow install --count 2`), {
    code: 1,
    stderr:
      /differs:\n {2}count: it has 1, and you gave 2\n {2}workflow: it has none, and you gave "install"\n.*--replace/,
  });
  t.match(await run(`${words} --count two`), { code: 1, stderr: /^count: must be/ });
  t.same((await site.get("claims/web")).workflow, undefined);
  t.equal((await site.api("GET", "claims/web")).headers.get("etag"), before.headers.get("etag"));

  t.match(await run(`${words} --workflow install --replace`), { code: 0, stderr: "no machine is named later yet" });
  t.equal((await site.get("claims/web")).workflow, "install");
});

t.test("of several who claim one name at once, one gets it", async (t) => {
  const site = await serveClaims(t, pool(3));
  const client = Client.at(undefined, site.config.data);
  const claims = ["m1", "m2", "m3"].map((name) => ({ kind: "Claim" as const, name: "web", candidates: [name] }));
  const results = await Promise.allSettled(claims.map((claim) => declareClaim(client, claim, {})));
  const winners = claims.filter((_claim, at) => results[at].status === "fulfilled");
  t.equal(winners.length, 1);
  t.match(await site.get("claims/web"), winners[0]);
  for (const result of results)
    if (result.status === "rejected") t.match(result.reason.message, "exists already, and differs");
});

t.test("release --replace needs --machine", async (t) => {
  t.match(await runInProcess(["release", "web", "--replace"]), { code: 1, stderr: "--replace needs --machine" });
});

t.test("run and logs show a step's output and outcome", async (t) => {
  const site = await serveClaims(t, [...pool(1), { kind: "Workflow", name: "w", steps: [{ do: "script", run: "x" }] }]);
  await site.apply({ kind: "BootProfile", name: "discovery", kernel: "os/vmlinuz" });
  const run = commandsOf(site);
  t.match(await run("logs m1"), { code: 0, stdout: "", stderr: /No step/ });
  t.match((await run("run w m1")).stdout, /it runs workflow "w", as was asked/);
  await site.dhcp.lease(nthMac(1));
  const { url } = await machineOn(site, nthMac(1)).poll();
  await send(`${url}/log?offset=0`, "hello\n");
  await send(`${url}/fail?exit=7`);
  const [heading, ...lines] = (await run("logs m1")).stdout.split("\n");
  t.match(heading, /^=== Run \w+ of workflow "w"$/);
  t.same(lines, ["--- step 1 (script)", "hello", "--- step 1 (script) Failed: it exited with 7", ""]);
});
