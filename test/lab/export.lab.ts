import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { BASICS, INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { runOn } from "../backup/commands.js";
import { firmwareOf, LIVE, MACS, serveEmpty, serveEveryState } from "../backup/every-state.js";

const claimsOf = async (site) =>
  (await site.get("claims")).items.map(({ name, status: { phase, machines } }) => ({
    name,
    phase,
    machines: machines.map(({ name, index, ip }) => [name, index, ip]),
  }));

t.test("an export rebuilds a site that has a machine in every state, and none gets an installer", async (t) => {
  const old = await serveEveryState(t);
  const { stdout: yaml, stderr } = await runOn(old, "export");
  t.match(stderr, /new secrets.*: workers\n/);
  t.match(stderr, /middle of a workflow.*: installing\n/);
  t.match(stderr, /until `reprovision`: gone, released, silent\n/);
  t.match(stderr, /passers-by.*: 1\n/);
  t.match(stderr, /enrollment: approve/);
  t.notMatch(yaml, MACS.phone);

  const site = await serveEmpty(t);
  // Machines may well get to the new server first.
  for (const role of ["selfMade", "waiting", "listed", "trustedNic", "reportedNic"])
    await site.netboot(MACS[role], firmwareOf(role));
  await site.apply(yaml);
  t.equal((await runOn(site, "export")).stdout, yaml);
  t.same(await claimsOf(site), await claimsOf(old));

  const check = async (roles) => {
    for (const role of roles) {
      const { kernel } = await site.netboot(MACS[role], firmwareOf(role));
      t.equal(kernel && (await site.http(kernel)).text, LIVE.includes(role) ? "live" : undefined, role);
    }
  };
  await check(Object.keys(MACS));
  await site.restart({ enrollment: "open" });
  await check(["twin", "deletedTwin", "reportedNic", "trustedNic"]);

  await site.post("machines/failed/retry");
  const { results, warnings } = await site.apply(yaml);
  t.same(new Set(results.map(({ result }) => result)), new Set(["unchanged"]), "the same file undoes no retry");
  t.notMatch(JSON.stringify(warnings), "past");
  await site.post(`machines/${MACS.selfMade}/reprovision`);
  await site.apply(yaml);
  const { kernel } = await site.netboot(MACS.selfMade, firmwareOf("selfMade"));
  t.notOk(kernel, "its `provisioned: true` takes a reprovision back");

  await site.apply({ kind: "Machine", name: "named", macs: [MACS.deleted] });
  t.equal((await site.get("machines/named")).status.state, "Provisioned", "the site's own files adopt its records");
  const { past, ...workers } = (await old.get("export")).items.find(({ name }) => name === "workers");
  t.same(past.vacated, ["gone"]);
  await site.apply({ ...workers, count: 4, candidates: [...workers.candidates, "free", "nobody"] });
  await site.api("DELETE", "claims/wanting");
  await site.apply({ kind: "Machine", name: "nobody", macs: [nthMac(99)] });
  const indexes = (await site.get("claims/workers")).status.machines.map(({ index }) => index);
  t.same(indexes, [0, 2, 3, 4], "no index is given twice");
});

t.test("JSON and a folder hold the same, and a token is never printed or lost", async (t) => {
  const provider = '---\n{ kind: Provider, name: vault, url: "http://127.0.0.1:1/", token: s3cret }';
  const site = await serve(t, { site: INSTALL_ALL + provider });
  const { stdout, stderr } = await runOn(site, "export", "-o", "json");
  t.notMatch(stdout + stderr, "s3cret");
  t.match(stderr, /Providers whose token.*: vault\n/);
  await t.rejects((await serve(t)).apply(stdout), /give the token itself/);

  const into = join(folderWith(t), "site");
  await runOn(site, "export", "-o", "json", "--into", into);
  t.same(
    readdirSync(into).map((name) => readFileSync(join(into, name), "utf8")),
    [stdout],
  );
  t.match(await runOn(site, "export", "--into", into), { code: 1, stderr: /wasn't written.*not empty/ });
});

t.test("a past that doesn't fit is refused, and changes nothing", async (t) => {
  const machine = (name, number, fields = {}) => ({ kind: "Machine", name, macs: [nthMac(number)], ...fields });
  const claim = (machines, fields = {}) => ({ kind: "Claim", name: "c", match: {}, past: { machines }, ...fields });
  const held = { kind: "Claim", name: "held", candidates: ["b"] };
  const site = await serve(t, { site: JSON.stringify([machine("a", 1), machine("b", 2, { ip: "127.0.0.9" }), held]) });
  const [a, b] = [
    { name: "a", index: 0 },
    { name: "b", index: 0 },
  ];
  for (const [resource, message] of [
    [claim([{ name: "z", index: 0 }]), /past.machines\[0\].name: Machine "z" doesn't exist/],
    [claim([b]), /Machine "b" is claimed already/],
    [claim([{ ...a, address: { ip: "127.0.0.9", mac: nthMac(1) } }]), /127.0.0.9 belongs to Machine "b"/],
    [claim([a, b], { count: 2 }), /0 is given twice/],
    [claim([a, { ...b, index: 1 }]), /count: is below the 2 machines/],
    [machine("d", 4, { past: { declared: false } }), /remove this line to declare it/],
  ])
    await t.rejects(site.apply(resource), message);
  t.equal((await site.get("machines/a")).status.available, true);
  t.match((await site.apply({ ...held, past: { machines: [a] } })).warnings, [{ message: /is passed over/ }]);
});

t.test("an export that is cut at any line is refused, or holds whole resources and installs nothing", async (t) => {
  const old = await serve(t, {
    site: `${INSTALL_ALL}---
- { kind: Workflow, name: live, repeat: always, steps: [{ do: boot, bootProfile: linux }] }
- { kind: Rule, name: live, priority: 9, match: { name: diskless }, workflow: live }
- { kind: Machine, name: installed, macs: ["${nthMac(1)}"] }
- { kind: Machine, name: reserved, macs: ["${nthMac(2)}"] }
- { kind: Machine, name: diskless, macs: ["${nthMac(3)}"] }
- { kind: Claim, name: spare, candidates: [reserved] }
`,
  });
  for (const number of [1, 3]) await old.http((await old.netboot(nthMac(number))).ignition);
  const lines = (await runOn(old, "export")).stdout.split(/(?<=\n)/);
  // Each cut holds all of the one before, so one server can take them in turn.
  const site = await serve(t);
  for (let length = 1; length <= lines.length; length++) {
    const cut = lines.slice(0, length);
    const applied = await site.apply(cut.join("")).catch(() => undefined);
    if (!applied) continue;
    t.ok([cut.at(-1), lines[length] ?? "---\n"].includes("---\n"), `line ${length} ends a document`);
    for (const { name, status } of (await site.get("machines")).items)
      t.notMatch(status.nextBoot.reason, /workflow "install"/, `${name}, with ${length} lines`);
  }
  t.equal((await runOn(site, "export")).stdout, lines.join(""));
});

t.test("a claim doesn't take an earlier claim's system for its own after an export", async (t) => {
  const claim = (name) => ({ kind: "Claim", name, candidates: ["a"], workflow: "install" });
  const old = await serve(t, { site: BASICS });
  await old.apply([{ kind: "Machine", name: "a", macs: [nthMac(1)] }, claim("one")]);
  await old.http((await old.netboot(nthMac(1))).ignition);
  await old.api("DELETE", "claims/one");
  await old.apply(claim("two"));
  const { stdout, stderr } = await runOn(old, "export");
  t.match(stderr, /claimed again.*: a\n/);
  const site = await serve(t, { site: stdout });
  t.match((await site.get("claims/two")).status.machines, [{ name: "a", run: "Pending" }]);
  await site.api("DELETE", "claims/two");
  await site.apply({ kind: "Rule", name: "all", match: {}, workflow: "install" });
  t.notOk((await site.netboot(nthMac(1))).kernel, "it is still out of the rules' reach");
});

t.test("onRelease runs after an export on the machines that it would have run on before", async (t) => {
  const machine = (name, number, fields = {}) => ({ kind: "Machine", name, macs: [nthMac(number)], ...fields });
  const old = await serve(t, { site: BASICS });
  await old.apply([
    machine("installing", 1),
    machine("declared", 2),
    { kind: "Workflow", name: "slow", steps: [{ do: "boot", bootProfile: "linux", until: "callback" }] },
    { kind: "Claim", name: "c", count: 2, match: {}, workflow: "slow", onRelease: "install" },
  ]);
  await old.http((await old.netboot(nthMac(1))).ignition);
  await old.apply(machine("declared", 2, { provisioned: true }));
  const { stdout } = await runOn(old, "export");
  const rebuilt = await serve(t, { site: stdout });
  t.equal((await runOn(rebuilt, "export")).stdout, stdout);
  for (const site of [old, rebuilt]) {
    await site.post("claims/c/release");
    t.match((await site.get("machines/installing")).status.nextBoot, { action: "run", reason: /released it/ });
    t.match((await site.get("machines/declared")).status.nextBoot, { action: "disk", reason: /is provisioned/ });
  }
});
