// Random histories against a model of who has asked for what. The model learns which machines a claim was given, and
// otherwise only what a client or a machine is told: it never reads the daemon's opinion of a machine.
// Its workflows take no look, so that the registry alone protects each disk. disk-model.lab.ts models the disks.
// To hunt with other seeds: TAP_TIMEOUT=600 SEED=100 SEEDS=20 node dist/test/lab/registry-model.lab.js
import assert from "node:assert/strict";
import t from "tap";
import { machineOn, send, serveDiscovery, WRITE_IMAGE } from "../support/agent.js";
import { pool, printedBy, printing } from "../support/claims.js";
import { eventually } from "../support/daemon.js";
import { randomFrom } from "../support/random.js";

const FIRST_SEED = Number(process.env.SEED ?? 16);
const SEEDS = Number(process.env.SEEDS ?? 1);
const [MIN_TURNS, MAX_TURNS] = [250, 3000];

// Each workflow has one kind of asker, and its step shows its name, so a machine can tell on whose behalf it is handed one.
const boot = (name, step = {}, workflow = {}) => [
  { kind: "BootProfile", name, kernel: "os/vmlinuz", args: [`for=${name}`], ignition: name.split("-")[0] },
  {
    kind: "Workflow",
    name,
    overwrite: true,
    steps: [{ do: "boot", bootProfile: name, timeout: "10m", ...step }],
    ...workflow,
  },
];
const agent = (name, step) => ({ kind: "Workflow", name, overwrite: true, steps: [{ timeout: "10m", ...step }] });
const MACHINES = pool(6).map((machine, at) => ({ ...machine, provisioned: at === 0 }));
const SITE = [
  ...MACHINES,
  printing("rule", "{{ .machine.name }} {{ len .vars }}"),
  printing(
    "claim",
    "{{ .machine.name }} {{ .claim.name }} {{ .claim.index }} {{ .vars.id }} {{ .providers.vault.id }} {{ .providers.secret.value }}",
  ),
  ...["rule", "claim"].flatMap((asker) => [
    ...boot(`${asker}-boot`),
    ...boot(`${asker}-callback`, { until: "callback", retries: 1 }),
    agent(`${asker}-image`, { ...WRITE_IMAGE, url: `${asker}-image` }),
  ]),
  ...boot("rule-live", {}, { repeat: "always" }),
  agent("rule-script", { do: "script", run: "true" }),
  agent("release-wipe", { do: "wipe", all: true }),
];
const NAMES = MACHINES.map(({ name }) => name);

/** A history goes on until it has had each of these. */
const CASES = [
  ...SITE.filter(({ kind, name }) => kind === "Workflow" && name !== "rule-script").map(({ name }) => `handed ${name}`),
  ...["handed script", "handed to its next claim", "kept from its claim's workflow a second time"],
  ...["system", "holder", "released", "held"].map((state) => `kept from a rule: ${state}`),
  ...["rule", "claim", "release"].map((asker) => `finished for a ${asker}`),
  ...["config with outside values", "config with built-in values", "config refused after its binding", "late values"],
  ...["duplicate report", "late report", "failure reported", "timed out", "restarted in a step"],
  ...["grown", "one machine released", "retried", "reprovisioned"],
];

class Model {
  claims = new Map();
  rules = new Map();
  /** Whose each secret was when it was first served. */
  secrets = new Map();
  machines = MACHINES.map(({ name, provisioned }) => ({
    name,
    system: provisioned,
    held: false,
    released: false,
    owesWipe: false,
    holder: undefined,
    /** The attempts that have reached its disk since anybody last asked. */
    begun: [],
    /** Every provisioning step that it was handed. */
    attempts: [],
  }));

  named = (name) => this.machines[NAMES.indexOf(name)];

  /** Why nobody can have asked for this, if so. */
  objection(machine, workflow) {
    const { name, system, held, released, owesWipe, holder, begun, attempts } = machine;
    if (held) return "it is held";
    if (system) return "it is provisioned";
    const [once] = begun;
    const retries = once?.workflow === workflow && workflow.endsWith("callback") && !(once.config && !once.failed);
    if (begun.length > Number(retries)) return `it has begun ${once.workflow}, and nobody asked again`;
    if (workflow === "release-wipe") return owesWipe ? undefined : "no release asked for that";
    if (owesWipe) return "its release comes first";
    if (workflow.startsWith("claim"))
      return holder?.claim.workflow === workflow ? undefined : "no claim asked for that";
    if (holder) return "it is claimed";
    if (released) return "it was released";
    const ruled = [...this.rules.values()].some((rule) => rule.workflow === workflow && rule.match.name.includes(name));
    // A Run that has started outlives its rule.
    return ruled || attempts.at(-1)?.workflow === workflow ? undefined : "no rule asked for that";
  }

  /** Somebody has asked anew, so what was handed out before counts for nothing. */
  startOver(machine) {
    machine.begun = [];
    for (const attempt of machine.attempts) Object.assign(attempt, { current: false, over: true });
  }

  release(claim, machines = this.machines.filter(({ holder }) => holder?.claim === claim)) {
    for (const machine of machines) {
      this.startOver(machine);
      Object.assign(machine, { holder: undefined, system: false, released: true, owesWipe: Boolean(claim.onRelease) });
    }
  }

  /** Takes in new bindings, and holds the listing to the old ones. Returns the machines that are newly bound. */
  follow(listing) {
    assert.deepEqual(listing.map(({ name }) => name).sort(), [...this.claims.keys()].sort());
    return listing.flatMap(({ name, status }) => {
      const claim = this.claims.get(name);
      const known = status.machines.filter(({ index }) => index < claim.given);
      const kept = this.machines.filter(({ holder }) => holder?.claim === claim);
      assert.deepEqual(
        known.map(({ name, index }) => `${index}:${name}`).sort(),
        kept.map(({ name, holder }) => `${holder.index}:${name}`).sort(),
        `the machines or indexes of ${name} have shifted`,
      );
      const added = status.machines.filter((member) => !known.includes(member));
      if (added.length > 0)
        assert.equal(status.machines.length, claim.count - claim.vacated, `${name} is partly bound`);
      for (const { name, index } of added) {
        const machine = this.named(name);
        const { holder, system, held, owesWipe } = machine;
        assert.ok(!holder && !system && !held && !owesWipe && !claim.ended, `${name} wasn't free to be claimed`);
        assert.ok(claim.candidates.includes(name));
        assert.equal(index, claim.given++);
        this.startOver(machine);
        machine.holder = { claim, index };
      }
      for (const { name, binding } of status.machines) this.named(name).holder.binding = binding;
      return added;
    });
  }
}

async function play(t, seed) {
  const counts = {};
  const count = (what) => void (counts[what] = (counts[what] ?? 0) + 1);
  const missing = () => CASES.filter((name) => !counts[name]);
  const random = randomFrom(seed);
  const assets = { "rule-image": "image", "claim-image": "image" };
  const site = await serveDiscovery(t, JSON.stringify(SITE), { assets });
  const model = new Model();
  const boxes = new Map(MACHINES.map(({ name, macs }) => [name, machineOn(site, macs[0])]));
  const bindings = [];
  const history = [];
  const note = (text) => history.push(`  ${text}`);
  const admin = async (method, path, body = undefined, refusal = undefined) => {
    const reply = await site.api(method, path, body);
    note(`${method} ${path} ${JSON.stringify(body) ?? ""}: ${reply.status}`);
    assert.ok(reply.status < 300 || reply.status === refusal, reply.body.message);
    return reply.status < 300;
  };
  const putClaim = ({ name, count, candidates, workflow, onRelease, id, outside }) => {
    const providers = ["secret", outside ? "vault" : { name: "vault", type: "static", spec: { id } }];
    return admin("PUT", `claims/${name}`, { count, candidates, workflow, onRelease, providers, vars: { id } });
  };

  function handed(machine, workflow, urls) {
    note(`${machine.name} is handed ${workflow}`);
    const objection = model.objection(machine, workflow);
    assert.ok(!objection, `${machine.name} was handed ${workflow}, but ${objection}`);
    const { holder } = machine;
    machine.attempts.push({ workflow, holder, binding: holder?.binding, current: true, ...urls });
    count(`handed ${workflow}`);
    if (holder && machine.released) count("handed to its next claim");
  }
  function spared(machine) {
    const tempted = [...model.rules.values()].some(
      ({ workflow, match }) => workflow !== "rule-script" && match.name.includes(machine.name),
    );
    const state = ["system", "holder", "released", "held"].find((key) => machine[key]);
    if (tempted && state) count(`kept from a rule: ${state}`);
    if (machine.system && machine.holder?.claim.workflow) count("kept from its claim's workflow a second time");
  }
  function begin(machine, attempt) {
    if (attempt.current && attempt.workflow !== "rule-live" && !machine.begun.includes(attempt))
      machine.begun.push(attempt);
  }
  function succeed(machine, attempt) {
    attempt.over = true;
    count(`finished for a ${attempt.workflow.split("-")[0]}`);
    if (attempt.workflow === "release-wipe") Object.assign(machine, { owesWipe: false, begun: [] });
    else if (attempt.workflow !== "rule-live") machine.system = true;
  }

  async function netboot(machine) {
    for (const attempt of machine.attempts) attempt.current = false;
    const { arg, kernel, ignition, discovers } = await boxes.get(machine.name).netboot();
    if (discovers) return poll(machine);
    if (!kernel) return spared(machine);
    handed(machine, arg("for"), { kernel, ignition, url: await attemptUrl(machine, ignition) });
  }
  /** An installer reads this in its config, which a test can't fetch without the daemon taking note. */
  async function attemptUrl({ name }, ignition) {
    const { steps } = (await site.runs(name)).at(-1).status;
    return ignition.replace(/ignition$/, `steps/1/attempts/${steps[0].attempts}`);
  }
  async function poll(machine) {
    const box = boxes.get(machine.name);
    let answer = await box.poll();
    for (let steps = 0; steps < 9 && ["inventory", "script"].includes(answer.step); steps++) {
      count(`handed ${answer.step}`);
      await (answer.step === "script" ? send(`${answer.url}/done`) : send(`${answer.url}/inventory`, box.report()));
      await settle();
      await catchUp();
      answer = await box.poll();
    }
    const { step, image, url } = answer;
    if (step !== "wipe" && step !== "writeImage") return spared(machine);
    const last = machine.attempts.at(-1);
    if (last?.url !== url || !last.current || last.over)
      handed(machine, step === "wipe" ? "release-wipe" : image.split("/").at(-1), { url });
  }
  /** Fetches the kernel, or as an agent, asks which disks to write. */
  async function start(machine, attempt) {
    const { status } = await (attempt.kernel
      ? site.http(attempt.kernel)
      : send(`${attempt.url}/disks`, boxes.get(machine.name).report()));
    note(`${machine.name} starts ${attempt.workflow}: ${status}`);
    assert.ok(attempt.kernel || !attempt.over || status !== 200, "an attempt that is over was given disks to write");
    if (status === 200) begin(machine, attempt);
  }
  async function configure(machine, attempt) {
    if (!attempt.ignition) return;
    const { holder, binding, workflow } = attempt;
    const { status, text } = await site.http(attempt.ignition);
    note(`${machine.name} fetches the config of ${workflow}: ${status}`);
    if (holder && binding !== machine.holder?.binding) {
      count("config refused after its binding");
      return assert.equal(status, 404, "a config outlived its binding");
    }
    if (status !== 200) return;
    const printed = await printedBy(JSON.parse(text));
    if (holder) {
      const { name, id, outside } = holder.claim;
      const secret = printed.split(" ").at(-1);
      assert.equal(printed, [machine.name, name, holder.index, id, outside ? binding : id, secret].join(" "));
      assert.ok((model.secrets.get(secret) ?? holder) === holder, "a config holds another binding's secret");
      assert.equal((holder.secret ??= secret), secret);
      model.secrets.set(secret, holder);
      count(outside ? "config with outside values" : "config with built-in values");
    } else assert.equal(printed, `${machine.name} 0`);
    if (!attempt.current || attempt.over) return;
    attempt.config = true;
    begin(machine, attempt);
    if (!workflow.endsWith("callback")) succeed(machine, attempt);
  }
  async function report(machine, attempt, outcome) {
    const { status, text } = await send(`${attempt.url}/${outcome}`);
    note(`${machine.name} reports ${outcome} for ${attempt.workflow}: ${status} ${text.trim()}`);
    if (status !== 200 || text.trim() === "duplicate")
      return count(status === 200 ? "duplicate report" : "late report");
    assert.ok(!attempt.over, "a report was accepted for an attempt that is over");
    // Booting again before the kernel was sent hands out the same attempt.
    for (const same of machine.attempts.filter(({ url }) => url === attempt.url))
      Object.assign(same, { over: true, current: false, failed: outcome === "fail" });
    if (outcome === "done") succeed(machine, attempt);
    else count("failure reported");
  }

  const actions = {
    netboot,
    poll,
    /** Goes on from its last step, and may stop anywhere. */
    async proceed(machine) {
      if (!machine.attempts.at(-1)?.current || machine.attempts.at(-1).over) await netboot(machine);
      const attempt = machine.attempts.at(-1);
      if (!attempt?.current) return;
      const outcome = random.weighted({ done: 3, fail: 1 });
      const stages = [start, configure, report].slice(0, random.pick([1, 2, 3, 3, 3]));
      for (const stage of stages) await stage(machine, attempt, outcome);
    },
    /** A request of any recent attempt, out of turn. */
    async straggle(machine) {
      const attempt = random.pick(machine.attempts.slice(-3));
      const stage = random.pick([start, configure, configure, report, report]);
      if (attempt) await stage(machine, attempt, random.pick(["done", "fail"]));
    },
    async claim() {
      const name = random.pick(["a", "b", "c"]);
      if (model.claims.get(name)?.ended) await actions.deleteClaim(undefined, model.claims.get(name));
      if (model.claims.has(name)) return;
      const claim = {
        name,
        id: `id${history.length}`,
        count: random.pick([1, 1, 2]),
        candidates: random.some(NAMES, 4),
        workflow: random.pick(["claim-boot", "claim-boot", "claim-callback", "claim-image", undefined]),
        onRelease: random.pick(["release-wipe", undefined, undefined]),
        outside: random.below(2) === 0,
        given: 0,
        vacated: 0,
      };
      model.claims.set(name, claim);
      await putClaim(claim);
    },
    async grow({ holder }) {
      if (!holder || holder.claim.count === holder.claim.candidates.length) return;
      await putClaim(Object.assign(holder.claim, { count: holder.claim.count + 1, vacated: 0 }));
    },
    async release(_machine, claim) {
      if (!claim) return;
      await admin("POST", `claims/${claim.name}/release`);
      model.release(Object.assign(claim, { ended: true }));
    },
    async releaseOne(machine) {
      const { claim } = machine.holder ?? {};
      if (!claim) return;
      await admin("POST", `claims/${claim.name}/release`, { machine: machine.name });
      model.release(claim, [machine]);
      claim.ended = ++claim.vacated === claim.count;
      count("one machine released");
    },
    async deleteClaim(_machine, claim) {
      if (!claim) return;
      await admin("DELETE", `claims/${claim.name}`);
      model.release(claim);
      model.claims.delete(claim.name);
    },
    /** An outside provider answers the latest bindings, of which some have ended. */
    async supply() {
      for (const { claim, name, binding } of bindings.splice(0)) {
        const path = `claims/${claim}/machines/${name}/providers/vault`;
        const { status } = await site.api("PUT", path, { binding, values: { id: binding } });
        const stands = model.named(name).holder?.binding === binding;
        assert.equal(status === 200, stands, `values for ${name} were answered ${status}`);
        if (!stands) count("late values");
      }
    },
    async rule() {
      const name = random.pick(["x", "y", "z"]);
      const workflow = `rule-${random.pick(["boot", "callback", "image", "live", "script"])}`;
      const rule = { workflow, priority: random.below(9), match: { name: random.some(NAMES, 2 + random.below(4)) } };
      await admin("PUT", `rules/${name}`, rule);
      model.rules.set(name, rule);
    },
    async deleteRule() {
      const name = random.pick([...model.rules.keys()]);
      if (model.rules.delete(name)) await admin("DELETE", `rules/${name}`);
    },
    async retry() {
      for (const machine of random.some(model.machines, 3)) {
        if (!(await admin("POST", `machines/${machine.name}/retry`, undefined, 409))) continue;
        model.startOver(machine);
        count("retried");
      }
    },
    async reprovision(machine) {
      await admin("POST", `machines/${machine.name}/reprovision`);
      if (machine.system) count("reprovisioned");
      model.startOver(Object.assign(machine, { system: false, released: false }));
    },
    async hold(chosen) {
      const machine = model.machines.find(({ held }) => held) ?? chosen;
      machine.held = !machine.held;
      await admin("PUT", `machines/${machine.name}`, { ...MACHINES[NAMES.indexOf(machine.name)], hold: machine.held });
    },
    async timeout() {
      const underWay = async () =>
        (await site.get("runs")).items.some(({ status }) => status.steps.some(({ state }) => state === "Running"));
      if (!(await underWay())) return;
      site.advance(16 * 60_000);
      await eventually(async () => !(await underWay()));
      for (const attempt of model.machines.flatMap(({ attempts }) => attempts))
        Object.assign(attempt, { current: false, over: true });
      count("timed out");
    },
    async restart() {
      await site.restart();
      if (model.machines.some(({ attempts }) => attempts.at(-1)?.current && !attempts.at(-1).over))
        count("restarted in a step");
    },
  };
  const WEIGHTS = {
    ...{ netboot: 12, poll: 3, proceed: 30, straggle: 14 },
    ...{ claim: 6, grow: 4, release: 2, releaseOne: 4, deleteClaim: 2, supply: 6 },
    ...{ rule: 9, deleteRule: 1, retry: 4, reprovision: 11, hold: 3, timeout: 1, restart: 2 },
  };

  const seen = new Set();
  let anyPending = false;
  /** The reply to any POST waits for the claims to have caught up, which one to a machine doesn't. */
  const settle = () => site.api("POST", "apply?dryRun=true", MACHINES.slice(0, 1));
  async function catchUp() {
    const { items } = await site.get("claims");
    anyPending = items.some(({ status }) => status.phase === "Pending");
    for (const { name, index } of model.follow(items)) {
      note(`${name} is bound to ${model.named(name).holder.claim.name} at ${index}`);
      count(index >= 2 ? "grown" : "bound");
    }
    for (const { name, holder } of model.machines)
      if (holder?.claim.outside && !seen.has(holder.binding)) {
        seen.add(holder.binding);
        bindings.push({ claim: holder.claim.name, name, binding: holder.binding });
      }
  }

  try {
    let turn = 0;
    for (; turn < MIN_TURNS || (turn < MAX_TURNS && missing().length > 0); turn++) {
      const [action, machine] = [random.weighted(WEIGHTS), random.pick(model.machines)];
      history.push(`${turn}: ${action} ${machine.name}`);
      await actions[action](machine, random.pick([...model.claims.values()]));
      const byMachine = ["netboot", "poll", "proceed", "straggle", "timeout"].includes(action);
      if (anyPending && (byMachine || action === "restart")) await settle();
      if (anyPending || !byMachine) await catchUp();
    }
    assert.deepEqual(
      site.logs.filter(({ level }) => level >= 50),
      [],
    );
    t.comment(JSON.stringify(counts));
    t.strictSame(missing(), [], `every case occurred in ${turn} turns`);
  } catch (error) {
    t.fail(error.message.split("\n")[0], { seed, detail: error.stack, history: history.slice(-150).join("\n") });
  }
}

for (let seed = FIRST_SEED; seed < FIRST_SEED + SEEDS; seed++)
  t.test(`no machine is handed a provisioning step that nobody asked for, with seed ${seed}`, (t) => play(t, seed));
