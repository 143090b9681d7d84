// Random histories of commands, boots and mishaps. Whenever a PC is given what it would write its disk with, the oracle
// must know of a reason why it may.
// To hunt with other seeds: TAP_TIMEOUT=600 SEED=100 SEEDS=20 node dist/test/lab/disk-model.lab.js
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { backupOf, restoreInto, runOn } from "../backup/commands.js";
import { send, serveDiscovery, WRITE_IMAGE } from "../support/agent.js";
import { BASICS, eventually } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { disk, nthUuid, pcOn } from "../support/pc.js";
import { randomFrom } from "../support/random.js";
import { DiskOracle } from "../fleet/disk-oracle.js";

const FIRST_SEED = Number(process.env.SEED ?? 1);
const SEEDS = Number(process.env.SEEDS ?? 1);
const [MIN_TURNS, MAX_TURNS] = [200, 3000];
const ADAPTER = nthMac(99);

// A workflow's name shows in its steps, so that a PC can tell which one it is handed.
const BOOTS = { "rule-boot": {}, "rule-callback": { until: "callback" }, "claim-boot": {}, "rule-live": {} };
const definitions = (overwrite) => [
  ...Object.entries(BOOTS).flatMap(([name, step]) => [
    {
      kind: "BootProfile",
      name,
      kernel: "os/vmlinuz",
      args: [`for=${name}`, "done={{ .urls.done }}"],
      installIgnition: "node",
      ignition: "node",
    },
    {
      kind: "Workflow",
      name,
      overwrite,
      repeat: name === "rule-live" ? "always" : "once",
      steps: [{ do: "boot", bootProfile: name, timeout: "10m", ...step }],
    },
  ]),
  { kind: "Workflow", name: "rule-image", overwrite, steps: [{ ...WRITE_IMAGE, timeout: "10m" }] },
  { kind: "Workflow", name: "release-wipe", overwrite, steps: [{ do: "wipe", all: true, timeout: "10m" }] },
  { kind: "Workflow", name: "diag", steps: [{ do: "script", run: "true", timeout: "10m" }] },
];
const RULED = ["rule-boot", "rule-boot", "rule-callback", "rule-callback", "rule-image", "rule-live", "diag"];

const WEIGHTS = {
  ...{ boot: 44, moveAdapter: 4, installByHand: 2, timeout: 1, restart: 1, rule: 7, deleteRule: 1 },
  ...{ declare: 3, delete: 2, approve: 2, retry: 6, reprovision: 7, cancel: 3, run: 6, putInventory: 1, simulate: 1 },
  ...{ claim: 4, release: 5, deleteClaim: 1, reclaim: 2, interrupt: 2 },
};
/** With `overwrite: true`, only the registry protects a disk, so losing it is left out. */
const LOSSES = { backup: 2, restore: 1, unquarantine: 3, rebuildFromExport: 1, loseData: 1 };

async function play(t, seed, overwrite) {
  const random = randomFrom(`${seed} ${overwrite}`);
  const weights = overwrite ? WEIGHTS : { ...WEIGHTS, ...LOSSES };
  const missing = new Set([
    ...Object.keys(weights),
    ...["reprovision", "force", "retry", "a claim's", overwrite ? "overwrite" : "blank"].map(
      (right) => `wrote by ${right}`,
    ),
    ...["second NIC", "moved NIC", "lost callback"].map((way) => `spared after a ${way}`),
  ]);
  const history = [];
  const note = (text) => history.push(text);
  const site = await serveDiscovery(t, BASICS);
  const setUp = () => site.apply([...definitions(overwrite), { kind: "Rule", name: "x", workflow: "rule-boot" }]);
  await setUp();

  const pcs = [1, 2, 3, 4].map((n) => ({
    name: `pc${n}`,
    uuid: nthUuid(n),
    macs: n <= 2 ? [nthMac(n), nthMac(10 + n)] : [nthMac(n)],
    disk: new DiskOracle(n % 2 === 0),
    writtenBy: undefined,
    unheard: false,
    namedAdapter: false,
  }));
  let adapterAt = pcs[0];
  /** The PCs whose disks the adapter's record may be about: the first that it netbooted, and the last that it wrote. */
  const adapterHomes = new Set();
  let backup;

  async function admin(method, path, body = undefined) {
    const { status, body: reply } = await site.api(method, path, body);
    note(`  ${method} ${path} ${JSON.stringify(body) ?? ""}: ${status} ${reply.message ?? ""}`);
    assert.ok(status < 500, reply.message);
    return status < 300;
  }

  /** The PCs that somebody who names this MAC, and has read its status, may mean. */
  async function meant(mac) {
    const { status } = (await site.api("GET", `machines/${mac}`)).body;
    const hasAdapter = status?.macs.includes(ADAPTER);
    return pcs.filter(
      (pc) =>
        pc.macs.some((own) => status?.macs.includes(own)) ||
        (hasAdapter && (status.uuid === undefined || status.uuid === pc.uuid || adapterHomes.has(pc))),
    );
  }
  async function command(mac, verb, effect, body = undefined) {
    const named = await meant(mac);
    if (await admin("POST", `machines/${mac}/${verb}`, body)) for (const pc of named) effect(pc.disk, pc);
  }

  function write(pc, mac, workflow) {
    const right = pc.disk.right(workflow, overwrite);
    note(`  ${pc.name} writes for ${workflow}, by ${right}`);
    assert.ok(right, `${workflow} overwrote what ${pc.disk.content?.by} put on ${pc.name}`);
    missing.delete(`wrote by ${right}`);
    // An adapter that came from another PC has a record of its own, and spends no other record's consent.
    const unspent = pc.disk.named && mac === ADAPTER && !pc.namedAdapter;
    pc.disk.write(workflow);
    pc.disk.named ||= unspent;
    Object.assign(pc, { writtenBy: mac, unheard: false });
    if (mac === ADAPTER) adapterHomes.add(pc);
  }

  /** One power-on, which may stop anywhere. Resolves to true if the PC was sent to its disk. */
  async function powerOn(pc, mac) {
    const nics = [...pc.macs, ...(adapterAt === pc ? [ADAPTER] : [])].map((mac) => ({ mac }));
    const box = pcOn(site, mac, { uuid: pc.uuid, nics, disks: [disk(pc.disk.content && "system")] });
    if (mac === ADAPTER && !(await site.api("GET", `machines/${mac}`)).body.status?.uuid) adapterHomes.add(pc);
    const goesOn = () => random.below(10) > 0;
    const outcome = () => random.weighted({ done: 3, fail: 1 });
    for (let boots = 0; boots < 3; boots++) {
      const { kernel, ignition, arg, discovers, waits } = await box.netboot();
      note(`  ${pc.name} by ${mac}: ${discovers ? "discovery" : (arg("for") ?? waits ?? "disk")}`);
      if (!kernel) return !waits;
      if (!goesOn()) return false;
      if (!discovers) {
        if ((await site.http(kernel)).status !== 200) return false;
        write(pc, mac, arg("for"));
        if (!goesOn()) return false;
        await site.http(ignition);
        const calls = arg("for") === "rule-callback" ? random.pick(["done", "fail", "lost", "lost"]) : "done";
        if (calls === "lost") pc.unheard = true;
        else await send(arg("done").replace(/done$/, calls));
        if (calls === "done") pc.disk.forced.delete(arg("for"));
        return false;
      }
      for (let steps = 0, answer = await box.poll(); answer.action !== "reboot"; answer = await box.poll()) {
        const { action, step, url } = answer;
        if (action !== "step" || ++steps > 8) return false;
        const report = await (step === "script"
          ? { status: 200 }
          : send(`${url}/${step === "inventory" ? step : "disks"}`, box.report()));
        if (step === "inventory" || report.status !== 200) continue;
        if (step !== "script") write(pc, mac, step === "wipe" ? "release-wipe" : "rule-image");
        box.hardware.disks[0].content = pc.disk.content && "system";
        await send(`${url}/${outcome()}`);
      }
    }
    return false;
  }

  async function newData(fill) {
    const data = folderWith(t);
    await fill?.(data);
    await site.restart({ data });
  }
  async function release(path, method, body = undefined) {
    const claim = (await site.api("GET", path.replace(/\/release$/, ""))).body;
    const leaving = (claim.status?.machines ?? []).filter((_member, at) => !body || at === 0);
    if (body && leaving.length === 0) return;
    const named = (await Promise.all(leaving.map(({ name }) => meant(name)))).flat();
    if (!(await admin(method, path, body && { ...body, machine: leaving[0].name }))) return;
    for (const { disk } of named) disk.left ||= Boolean(disk.content?.forClaim);
  }
  const anyClaim = () => `claims/${random.pick(["a", "b"])}`;

  const actions = {
    /** Firmware that is sent to its disk on one NIC tries the next. */
    async boot(pc) {
      const order = [...(adapterAt === pc ? [ADAPTER] : []), ...random.some(pc.macs, pc.macs.length)];
      for (const mac of order) {
        if (!(await powerOn(pc, mac))) return;
        if (!pc.disk.content) continue;
        if (pc.unheard) missing.delete("spared after a lost callback");
        if (pc.writtenBy && pc.writtenBy !== mac) missing.delete("spared after a second NIC");
        if (mac === ADAPTER && !adapterHomes.has(pc)) missing.delete("spared after a moved NIC");
      }
    },
    moveAdapter: (pc) => (adapterAt = pc),
    /** That takes longer than a look lasts. */
    async installByHand(pc) {
      if (pc.disk.content) return;
      await actions.timeout();
      pc.disk.content = { by: "its owner" };
    },
    async timeout() {
      site.advance(16 * 60_000);
      const underWay = ({ status }) =>
        status.steps.some(({ name, state }) => state === "Running" && name !== "inventory");
      await eventually(async () => !(await site.get("runs")).items.some(underWay));
    },
    restart: () => site.restart(),
    rule: () =>
      admin("PUT", `rules/${random.pick(["x", "y"])}`, { workflow: random.pick(RULED), priority: random.below(9) }),
    deleteRule: () => admin("DELETE", `rules/${random.pick(["x", "y"])}`),
    async declare(pc) {
      const fields = random.pick([{}, {}, {}, { hold: true }, { provisioned: true }]);
      await admin("PUT", `machines/${pc.name}`, { macs: pc.macs.slice(0, 1 + random.below(2)), ...fields });
    },
    async delete(_pc, mac) {
      const [forget, named] = [random.below(2) === 0, await meant(mac)];
      if (!(await admin("DELETE", `machines/${mac}?forget=${forget}`))) return;
      if (forget) for (const { disk } of named) disk.known = false;
    },
    async approve(pc, mac) {
      // Whoever approves what is said to be another machine's NIC says that it isn't.
      const { risky } = (await site.api("GET", `machines/${mac}/explain`)).body;
      await command(mac, "approve", (disk) => (disk.split ||= risky.includes("approve")));
    },
    async retry() {
      const stopped = (await site.get("fleet")).items.filter(({ state }) => state === "Failed" || state === "Occupied");
      for (const { macs } of stopped) await command(macs[0], "retry", (disk) => (disk.retried = true));
    },
    async reprovision(_pc, mac) {
      const { status } = (await site.api("GET", `machines/${mac}`)).body;
      await command(mac, "reprovision", (disk, pc) => {
        pc.namedAdapter = status.macs.includes(ADAPTER) && (pc.namedAdapter || !disk.named);
        disk.named = true;
      });
    },
    async cancel(pc) {
      const { items } = await site.get("machines");
      const records = items.filter(({ status }) => status.macs.some((mac) => pc.macs.includes(mac) || mac === ADAPTER));
      // Twice, since a Run that was asked for goes first.
      for (const { name } of [...records, ...records]) await admin("POST", `machines/${name}/cancel`);
      pc.disk.withdrawConsent();
    },
    run(_pc, mac) {
      const [workflow, force] = [random.pick(RULED), random.below(2) === 0];
      return command(mac, "run", (disk) => force && disk.forced.add(workflow), { workflow, force });
    },
    putInventory: (_pc, mac) => admin("PUT", `machines/${mac}/inventory`, { disks: [{ name: "sda", blank: true }] }),
    async simulate(_pc, mac) {
      // The daemon's silence to the MAC of a deleted machine takes seconds to be sure of.
      const { known, nextBoot } = await site.get(`machines/${mac}/explain`);
      if (known || nextBoot.action === "run") await runOn(site, "simulate", "--mac", mac);
    },
    /** With the rules gone, since they would leave a claim no machine. */
    async claim() {
      for (const name of ["x", "y"]) await site.api("DELETE", `rules/${name}`);
      const path = anyClaim();
      if ((await site.api("GET", path)).body.status?.phase === "Released") await admin("DELETE", path);
      const workflow = random.pick(["claim-boot", "claim-boot", "claim-boot", undefined]);
      const spec = { match: {}, workflow, onRelease: random.pick(["release-wipe", undefined]) };
      await site.api("PUT", path, spec, { "if-none-match": "*" });
    },
    release: () =>
      release(`${anyClaim()}/release`, "POST", random.pick([undefined, { replace: true }, { replace: false }])),
    deleteClaim: () => release(anyClaim(), "DELETE"),
    // Two sequences that chance alone would take thousands of turns to come to.
    async reclaim(pc) {
      for (const name of ["x", "y"]) await site.api("DELETE", `rules/${name}`);
      await actions.reprovision(pc, pc.macs[0]);
      for (let claims = 0; claims < 2; claims++) {
        await admin("PUT", "claims/c", { candidates: [pc.macs[0]], workflow: "claim-boot" });
        await actions.boot(pc);
        await release("claims/c", "DELETE");
      }
    },
    async interrupt(pc) {
      await admin("PUT", "rules/x", { workflow: "rule-callback", priority: 9 });
      await actions.reprovision(pc, pc.macs[0]);
      for (const action of ["boot", "timeout", "retry", "boot"]) await actions[action](pc);
    },
    async backup() {
      const file = join(folderWith(t), "backup.gz");
      writeFileSync(file, await backupOf(site));
      backup = { file, undo: pcs.map(({ disk }) => disk.snapshot()) };
    },
    async restore() {
      if (!backup) await actions.backup();
      await newData(async (data) => assert.equal((await restoreInto(data, backup.file)).code, 0));
      for (const undo of backup.undo) undo();
    },
    unquarantine: () => admin("DELETE", "quarantine"),
    async rebuildFromExport() {
      await actions.unquarantine();
      const { items } = await site.get("export");
      await newData();
      assert.ok(await admin("POST", "apply", items), "an export doesn't apply");
      for (const { disk } of pcs) disk.forget();
    },
    async loseData() {
      await newData();
      await site.apply(BASICS);
      await setUp();
      for (const { disk } of pcs) disk.forget();
    },
  };

  try {
    let turn = 0;
    for (; turn < MIN_TURNS || (turn < MAX_TURNS && missing.size > 0); turn++) {
      const [action, pc] = [random.weighted(weights), random.pick(pcs)];
      note(`${turn}: ${action} ${pc.name}`);
      await actions[action](pc, random.pick([...pc.macs, ...pc.macs, ...(adapterAt === pc ? [ADAPTER] : [])]));
      missing.delete(action);
      // The reply to any POST waits for the claims to have caught up.
      await site.api("POST", "machines/nobody/cancel");
    }
    const errors = site.logs.filter(({ level, event }) => level >= 50 || event === "error");
    t.same(errors, []);
    t.same([...missing], [], `every case occurred in ${turn} turns`);
  } catch (error) {
    t.fail(error.message.split("\n")[0], { seed, detail: error.stack, history: history.slice(-200).join("\n") });
  }
}

for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++)
  for (const overwrite of [false, true])
    t.test(`no disk is overwritten unasked, with overwrite: ${overwrite} and seed ${seed}`, (t) =>
      play(t, seed, overwrite),
    );
