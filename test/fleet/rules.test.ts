import fc from "fast-check";
import t from "tap";
import { BASICS, eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { DISCOVER, hex, ipxe, pxe, REQUEST } from "../support/dhcp-client.js";

const MAC = "52:54:00:ab:cd:ef";
const OTHER = "52:54:00:00:00:02";

const workflow = (name, fields = {}) => ({
  kind: "Workflow",
  name,
  overwrite: true,
  steps: [{ do: "boot", bootProfile: "linux" }],
  ...fields,
});
const rule = (name, fields) => ({ kind: "Rule", name, workflow: "install", ...fields });
const withBasics = (...resources) => `${BASICS}---\n${JSON.stringify(resources)}`;
const status = async (site, machine = MAC) => (await site.get(`machines/${machine}`)).status;

/** Boots as far as it is let. True if that was an install. */
async function boots(site, mac = MAC, who = ipxe()) {
  const { ignition } = await site.netboot(mac, who);
  return ignition !== undefined && (await site.http(ignition)).status === 200;
}

t.test("rules match by MAC regex, OUI, vendor, architecture and labels, by priority and then name", async (t) => {
  const site = await serve(t, {
    site: withBasics(
      workflow("default"),
      rule("regex", { match: { mac: { regex: "02-AA-.*" } } }),
      rule("oui", { match: { oui: "02BB00" } }),
      rule("vendor", { match: { vendor: { regex: "raspberry pi.*" } } }),
      rule("arch", { priority: 5, match: { arch: "aarch64" } }),
      rule("b-label", { priority: 9, match: { "labels.pool": "ci" } }),
      rule("a-label", { priority: 9, match: { labels: { pool: "ci", rack: { min: 2 } } } }),
      rule("labeller", { priority: -9, workflow: undefined, match: { oui: "02:cc:00" }, labels: { pool: "ci" } }),
      rule("off", { priority: 99, enabled: false }),
      { kind: "Machine", name: "racked", macs: ["02:cc:00:00:00:02"], labels: { rack: 2 } },
    ),
  });
  for (const [mac, arch, expected] of [
    ["02:aa:00:00:00:01", 0, "regex"],
    ["02:bb:00:00:00:01", 0, "oui"],
    ["dc:a6:32:00:00:01", 7, "vendor"],
    ["dc:a6:32:00:00:02", 11, "arch"],
    ["02:cc:00:00:00:01", 11, "b-label"],
    ["02:cc:00:00:00:02", 0, "a-label"],
    [MAC, 0, undefined],
  ]) {
    await site.dhcp.lease(mac, ipxe(Number(arch)));
    t.same(
      (await site.runs(mac)).map((run) => [run.rule, run.workflow]),
      [[expected, expected ? "install" : "default"]],
      `${mac}`,
    );
  }
  const { rules } = await site.get(`machines/${MAC}/explain`);
  t.strictSame(rules.find(({ name }) => name === "arch").mismatches, [
    { fact: "arch", expected: "aarch64", found: "x86_64" },
  ]);
});

t.test(
  "any DISCOVER registers, but only a netboot opens a Run, and a machine that nothing chose boots its disk",
  async (t) => {
    const site = await serve(t, { site: withBasics(rule("one", { match: { mac: MAC } })) });
    await site.dhcp.lease(MAC);
    t.match(await status(site), { state: "Idle", netbooted: false, declared: false });
    t.equal((await site.dhcp.lease(OTHER, pxe())).file, "");
    t.same((await site.get("runs")).items, []);
  },
);

t.test("vars come from rules, then the machine", async (t) => {
  const site = await serve(t, {
    site: withBasics(
      rule("low", { priority: 1, workflow: undefined, vars: { a: "low", b: "low", c: "low" } }),
      rule("chosen", { priority: 2, vars: { b: "chosen", c: "chosen" } }),
      { kind: "Machine", name: "m", macs: [MAC], vars: { c: "own" } },
    ).replace("console=ttyS0", '"v={{ .vars.a }},{{ .vars.b }},{{ .vars.c }}"'),
  });
  t.equal((await site.netboot(MAC)).arg("v"), "low,chosen,own");
});

t.test(
  "workflows stack by priority until one provisions, and then no rule, old or new, runs until `reprovision`",
  async (t) => {
    const site = await serve(t, {
      site: withBasics(
        workflow("memtest", { provisions: false }),
        workflow("default"),
        rule("test", { priority: 2, workflow: "memtest" }),
        rule("install", { priority: 1 }),
      ),
    });
    t.same([await boots(site), await boots(site), await boots(site)], [true, true, false]);
    await site.apply([
      workflow("live", { repeat: "always" }),
      rule("new", { priority: 9 }),
      rule("live", { priority: 8, workflow: "live" }),
    ]);
    t.notOk(await boots(site));
    await site.post(`machines/${MAC}/reprovision`);
    t.ok(await boots(site));
    t.same(
      (await site.runs(MAC)).map((run) => run.rule),
      ["test", "install", "new"],
    );
  },
);

t.test("a Run that hasn't started gives way to a change of rule, a hold or a declared system", async (t) => {
  const machine = { kind: "Machine", name: "m", macs: [MAC] };
  for (const change of [
    rule("all", { enabled: false }),
    { ...machine, hold: true },
    { ...machine, provisioned: true },
  ]) {
    const site = await serve(t, { site: INSTALL_ALL });
    const { file } = await site.dhcp.lease(MAC, ipxe());
    await site.apply(change);
    t.match((await site.http(file)).text, /^exit$/m);
    t.match(await site.runs(MAC), [{ status: { state: "Cancelled" } }]);
  }
});

t.test("enrollment: approve makes a chosen machine poll until it is approved", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, config: { enrollment: "approve" } });
  const { script, file } = await site.netboot(MAC);
  t.match(script, /needs bootsmith approve 52-54-00-ab-cd-ef\n:poll/);
  t.match(await status(site), { state: "Unapproved", approved: false });
  t.same(await site.runs(MAC), []);
  await site.post(`machines/${MAC}/approve`);
  t.match((await site.http(file)).text, /^kernel /m);

  await site.apply({ kind: "Machine", name: "declared", macs: [OTHER] });
  t.ok(await boots(site, OTHER));
});

t.test("enrollment: closed serves only declared machines, even one that registered earlier", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const { file } = await site.dhcp.lease(MAC, ipxe());
  await site.restart({ enrollment: "closed" });
  t.equal((await site.http(file)).status, 403);
  t.ok(await site.dhcp.silence({ type: DISCOVER, mac: OTHER, options: pxe() }));
  t.equal((await site.api("GET", `machines/${OTHER}`)).status, 404);
  await site.apply({ kind: "Machine", name: "m", macs: [OTHER] });
  t.ok(await boots(site, OTHER));
});

t.test("on a proxy network the default workflow is only for approved machines", async (t) => {
  const site = await serve(t, { site: withBasics(workflow("default")), network: { mode: "proxy" } });
  t.ok(await site.dhcp.silence({ type: DISCOVER, mac: MAC, options: ipxe() }));
  await eventually(async () => (await site.get("machines")).items.length);
  await site.post(`machines/${MAC}/approve`);
  const { file } = await site.dhcp.ask({ type: DISCOVER, mac: MAC, options: ipxe() });
  t.equal((await site.http(file, { from: "127.0.9.9" })).status, 403, "its script stays within the subnet");
  await site.dhcp.ask({ type: REQUEST, mac: MAC, ciaddr: "127.0.0.50", options: ipxe() }, { to: site.ports.pxe });
  t.match((await site.http(file, { from: "127.0.0.50" })).text, /^kernel /m);
  t.match(await status(site), { ip: "127.0.0.50" });
});

t.test("declaring adopts the records of MACs that registered, with their history", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  await boots(site);
  await site.netboot(OTHER);
  t.match(await site.apply({ kind: "Machine", name: "nuc", macs: [OTHER, MAC.toUpperCase()] }), {
    results: [{ result: "adopted" }],
  });
  t.same(
    (await site.get("machines")).items.map(({ name }) => name),
    ["nuc"],
  );
  t.match(await site.runs("nuc"), [
    { machine: "nuc", status: { state: "Succeeded" } },
    { machine: "nuc", status: { state: "Cancelled" } },
  ]);
  t.notOk(await boots(site, OTHER));
});

t.test("machines can swap MACs and addresses in one apply, but not take another's", async (t) => {
  const pair = (a, b) => [
    { kind: "Machine", name: "a", macs: [[MAC, OTHER][a]], ip: `127.0.0.1${a}` },
    { kind: "Machine", name: "b", macs: [[MAC, OTHER][b]], ip: `127.0.0.1${b}` },
  ];
  const site = await serve(t, { site: JSON.stringify(pair(0, 1)) });
  await site.apply(pair(1, 0));
  t.match(await site.get(`machines/${MAC}`), { name: "b", ip: "127.0.0.10" });
  const { body } = await site.api("POST", "apply", pair(0, 1)[0]);
  t.match(body.problems, [{ path: ["macs", 0], message: /belongs to Machine "b"/ }, { path: ["ip"] }]);
});

t.test("no edit or deletion of a provisioned machine's record arms a reinstall", async (t) => {
  const machine = { kind: "Machine", name: "m", macs: [MAC], provisioned: true };
  const edits = {
    "dropping the field": (site) => site.apply({ ...machine, provisioned: undefined }),
    "setting it to false": (site) => site.apply({ ...machine, provisioned: false }),
    "dropping the MAC": (site) => site.apply({ ...machine, macs: [OTHER] }),
    "moving the MAC": (site) =>
      site.apply([
        { ...machine, macs: [OTHER] },
        { kind: "Machine", name: "n", macs: [MAC] },
      ]),
    "deleting it": (site) => site.api("DELETE", "machines/m"),
    "deleting it, and declaring it anew": async (site) => {
      await site.api("DELETE", "machines/m");
      await site.apply({ kind: "Machine", name: "n", macs: [MAC] });
    },
  };
  for (const [name, edit] of Object.entries(edits)) {
    const site = await serve(t, { site: `${INSTALL_ALL}---\n${JSON.stringify(machine)}` });
    await edit(site);
    t.notOk(await boots(site), name);
  }

  const site = await serve(t, { site: `${INSTALL_ALL}---\n${JSON.stringify(machine)}` });
  await site.post("machines/m/reprovision");
  t.ok(await boots(site), "`reprovision` does");
  await site.api("DELETE", "machines/m?forget=true");
  t.ok(await boots(site), "and forgetting is possible");
});

t.test("a second NIC, known by its machine's UUID, gets nothing until it is approved", async (t) => {
  const site = await serve(t, { site: BASICS });
  const withUuid = (digits) => ({ ...ipxe(), 97: hex(`00${digits}`) });
  const shared = withUuid("00112233445566778899aabbccddeeff");
  // Both NICs register before there is a rule.
  for (const mac of [MAC, OTHER]) await site.netboot(mac, shared);
  await site.apply(rule("all", {}));
  t.ok(await boots(site, MAC, shared));
  t.equal((await site.netboot(OTHER, shared)).file, "");
  t.match(await status(site, OTHER), { state: "Unapproved", uuid: "33221100-5544-7766-8899-aabbccddeeff" });
  await site.post(`machines/${OTHER}/approve`);
  t.ok(await boots(site, OTHER, shared));

  for (const [index, placeholder] of ["00".repeat(16), "ff".repeat(16), "00020003000400050006000700080009"].entries()) {
    for (const nic of [1, 2]) t.ok(await boots(site, `02:00:00:00:0${index}:0${nic}`, withUuid(placeholder)));
  }
});

t.test("the NIC that firmware falls back on is safe, whatever became of the first", async (t) => {
  const shared = { ...ipxe(), 97: hex("0000112233445566778899aabbccddeeff") };
  const declare = (fields) => (site) => site.apply({ kind: "Machine", name: "m", macs: [MAC], ...fields });
  const installs = (site) => boots(site, MAC, shared);
  const fallback = (site) => site.netboot(OTHER, shared);
  const histories = {
    held: [declare({ hold: true }), installs],
    "declared and left out by the rule": [
      declare({}),
      (site) => site.apply(rule("all", { match: { mac: { not: MAC } } })),
      installs,
    ],
    deleted: [installs, (site) => site.api("DELETE", `machines/${MAC}`)],
    "deleted and declared anew": [installs, (site) => site.api("DELETE", `machines/${MAC}`), declare({})],
    "listed and applied": [installs, fallback, async (site) => site.apply(await site.get("machines"))],
    "the second declared by itself": [
      installs,
      fallback,
      (site) => site.apply({ kind: "Machine", name: "n", macs: [OTHER] }),
    ],
    "reprovisioned, with both NICs netbooting": [
      (site) => boots(site, OTHER, shared),
      (site) => site.post(`machines/${OTHER}/reprovision`),
      installs,
      (site) => boots(site, OTHER, shared),
    ],
  };
  for (const [name, history] of Object.entries(histories)) {
    const site = await serve(t, { site: INSTALL_ALL });
    for (const event of history) await event(site);
    t.equal((await fallback(site)).file, "", name);
  }
});

t.test("editing a machine as `get` shows it doesn't approve it", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, config: { enrollment: "approve" } });
  await site.netboot(MAC);
  await site.api("PUT", `machines/${MAC}`, { ...(await site.get(`machines/${MAC}`)), labels: { seen: true } });
  t.match(await status(site), { state: "Unapproved", labels: { seen: "true" } });
  await site.post(`machines/${MAC}/approve`);
  t.ok(await boots(site));
});

t.test("records that never netbooted go first at the limit, and expire", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, config: { limits: { machines: 3 } } });
  const names = async () => (await site.get("machines")).items.map(({ name }) => name.slice(-2));
  await site.netboot(MAC);
  await Promise.all([1, 2, 3, 4, 5, 6].map((n) => site.dhcp.lease(`02:00:00:00:00:0${n}`)));
  t.equal((await names()).length, 3);
  await site.netboot("02:00:00:00:00:07");
  t.match(await names(), [/0[1-6]/, "07", "ef"]);
  site.advance(8 * 86_400_000);
  await site.restart();
  await eventually(async () => (await names()).length === 2);

  await site.netboot("02:00:00:00:00:08");
  t.match(await site.netboot("02:00:00:00:00:09"), { file: /^$/, address: /^127/ });
  t.match(site.events("limit"), [{ msg: /limit of 3 machines/ }]);
  t.equal((await site.api("POST", "apply", { kind: "Machine", name: "m", macs: [OTHER] })).status, 409);
});

t.test("whatever happens, a machine that got its config gets no kernel again unless somebody asks", async (t) => {
  const site = await serve(t, { site: withBasics(rule("all", {}), workflow("live", { repeat: "always" })) });
  const moves = [
    "dhcp",
    "script",
    "install",
    "newRule",
    "declare",
    "undeclare",
    "delete",
    "approve",
    "retry",
    "later",
    "reprovision",
  ];
  let count = 0;
  let installs = 0;
  const sequence = async (chosen) => {
    const mac = `02:00:00:00:01:${(count++).toString(16).padStart(2, "0")}`;
    const act = (action) => site.api("POST", `machines/${mac}/${action}`);
    const declare = (hold) => site.apply({ kind: "Machine", name: `m${mac.slice(-2)}`, macs: [mac], hold });
    let hasSystem = false;
    for (const move of [...chosen, "install"]) {
      if (move === "dhcp") await site.dhcp.lease(mac, pxe());
      if (move === "newRule") await site.apply(rule(`r${count}`, { priority: count, match: { mac } }));
      if (move === "declare" || move === "undeclare") await declare(move === "undeclare");
      if (move === "delete") await site.api("DELETE", `machines/${mac}`);
      if (move === "approve" || move === "retry") await act(move);
      if (move === "later") site.advance(7_200_000);
      if (move === "reprovision" && (await act(move)).status === 200) hasSystem = false;
      if (move !== "script" && move !== "install") continue;
      const { kernel, ignition } = await site.netboot(mac);
      if (kernel && hasSystem) return false;
      if (move === "install" && ignition && (await site.http(ignition)).status === 200)
        [hasSystem, installs] = [true, installs + 1];
    }
    return true;
  };
  await fc.assert(fc.asyncProperty(fc.array(fc.constantFrom(...moves), { minLength: 6, maxLength: 12 }), sequence), {
    seed: 2,
    numRuns: 30,
  });
  t.ok(installs > 15);
});
