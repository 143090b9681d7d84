// Compares a daemon that has upgraded a stored site with what the release of format 1 said of that site.
import { LAST_SEEN_STEP_MS } from "../../src/fleet/netboot/dhcp-request.js";
import { machineOn, send, uuidOption } from "../support/agent.js";
import { eventually } from "../support/daemon.js";
import { DISCOVER, ipxe } from "../support/dhcp-client.js";
import { answersOf } from "./format-1.js";

export const each = (roles, value) => Object.fromEntries(roles.map((role) => [role, value]));

/** By site and role: each intended difference in a machine's status. */
const CHANGED = {
  states: {
    // `nextBoot` now says what a netboot would really get, which for these was never the step that they were in.
    ...each(["kernelSent", "reinstalling", "memberInstalling", "reclaimedInstalling"], { nextBoot: "wait" }),
    ...each(["imageTaken", "disksResolved", "scriptTaken", "releaseTaken", "releaseWiping"], { nextBoot: "wait" }),
    diagRunning: { nextBoot: "disk" },
    // Its old system is being overwritten.
    forcedKernelSent: { nextBoot: "disk", provisioned: false },
    // After a Run that was asked for fails, a machine isn't kept from its disk.
    ...each(["askedStarted", "failedAsked"], { nextBoot: "disk" }),
    // Its look needs no provider.
    awaitingProvider: { nextBoot: "run" },
  },
  quarantine: {},
};

/** A restore also ends each Run that has yet to write, and was forced or counts as having looked. */
const ENDED_BY_RESTORE = {
  states: {
    ...each(["forcedPending", "forcedScriptFetched"], { state: "Provisioned", nextBoot: "disk" }),
    ...each(["scriptFetched", "imageTaken"], { state: "Idle", nextBoot: "run", available: true }),
    releaseTaken: { state: "Released", nextBoot: "run" },
  },
  quarantine: { forcedPending: { state: "Provisioned", nextBoot: "disk" } },
};

/** Sentences may be reworded, and progress is kept only in memory. */
const factsOf = ({ status, ...spec }) => ({
  ...spec,
  status: { ...status, nextBoot: status.nextBoot.action, reasons: undefined, progress: undefined },
});

/** The status has gained fields since. */
const pick = (object, like) => Object.fromEntries(Object.keys(like).map((key) => [key, object[key]]));

const withoutMessages = (items) =>
  JSON.parse(JSON.stringify(items, (key, value) => (key === "message" ? undefined : value)));

const byName = (items) => Object.fromEntries(items.map((item) => [item.name, item]));

export async function checkAnswers(t, site, name, { restored = false } = {}) {
  const before = answersOf(name);
  const list = async (kinds) => (await site.get(`${kinds}?limit=1000`)).items;
  const ended = restored ? ENDED_BY_RESTORE[name] : {};
  // The reply to any POST waits for the claims' configs, of which those not yet used are made again.
  await site.api("POST", "machines/nobody/cancel");
  const leases = await list("leases");
  // The status has gained it since.
  for (const { status } of leases) delete status.hostname;
  t.strictSame(leases, before.leases, "leases");
  const claims = await list("claims");
  // The status has gained it since.
  for (const { status } of claims) for (const member of status.machines) delete member.failure;
  t.strictSame(withoutMessages(claims), withoutMessages(before.claims), "claims");
  const runs = byName(await list("runs"));
  // It changes whenever the webhook is asked again.
  for (const run of [...before.runs, ...Object.values(runs)])
    if (run.machine === "awaitingProvider") delete run.status.message;
  // The status has gained it since.
  for (const { status } of Object.values(runs)) for (const step of status.steps) delete step.stage;
  const isEnded = ({ machine, status }) => machine in ended && !status.ended;
  for (const run of before.runs.filter(isEnded)) {
    t.match(runs[run.name].status, { state: "Cancelled", message: "restored from a backup" }, run.machine);
    delete runs[run.name];
  }
  t.strictSame(runs, byName(before.runs.filter((run) => !isEnded(run))), "runs");

  const machines = byName((await list("machines")).map(factsOf));
  t.same(Object.keys(machines), Object.keys(byName(before.machines)), "it has the same machines");
  for (const { status, ...spec } of before.machines.map(factsOf)) {
    const role = Object.keys(before.roles).find((role) => before.roles[role].mac === spec.macs[0]);
    const now = machines[spec.name];
    const expected = { ...status, ...CHANGED[name][role], ...ended[role] };
    // It now moves on to the ACK that followed the recorded request.
    const later = Date.parse(now.status.lastSeen) - Date.parse(status.lastSeen);
    if (later > 0 && later < LAST_SEEN_STEP_MS) expected.lastSeen = now.status.lastSeen;
    t.strictSame({ ...now, status: pick(now.status, expected) }, { ...spec, status: expected }, role);
  }

  for (const [role, { mac, logs, served, urls }] of Object.entries(before.roles)) {
    if (logs?.items.length && !ended[role])
      t.strictSame(await site.get(`machines/${mac}/logs`), logs, `the logs of ${role}`);
    if (!served) continue;
    const { status, text } = await site.http(urls.config);
    if (role === "failedUnwritten") t.equal(status, 404, "a Run that failed before its kernel now serves nothing");
    else t.equal(text, served, `the config that ${role} was served`);
  }
  for (const role of ["member", "memberPending", "declared"].filter((role) => before.roles[role]?.preview)) {
    const { mac, preview } = before.roles[role];
    t.strictSame(await site.get(`machines/${mac}/ignition`), preview, `the config that ${role} would be served`);
  }
  if (!before.values) return;
  t.strictSame(await site.get("claims/workers/providers/secret"), before.values.workers, "a claim's secrets");
  t.strictSame(await site.get("claims/asking/machines/given/providers/vault"), before.values.asking, "values");
}

/** Netboots a role of a stored site, and says what it got. */
export async function netbootOf(site, { mac, uuid }) {
  const options = { ...ipxe(), ...uuidOption(uuid) };
  const proxied = site.config.networks[0].mode === "proxy";
  const reply = proxied
    ? await site.dhcp.ask({ type: DISCOVER, mac, options }, { wait: 300 })
    : await site.dhcp.lease(mac, options);
  const script = reply?.file ? (await site.http(reply.file)).text : "";
  const [, kernel] = /^kernel (\S+)/m.exec(script) ?? [];
  if (script.includes("bootsmith.mac=")) return "discovery";
  if (kernel) return kernel.endsWith("live") ? "live" : "installer";
  return script.includes("waits: ") ? "wait" : "disk";
}

/** Does for each Run that is under way in `states` what its machine would do next, with the URLs that it had. */
export async function checkRunsGoOn(t, site) {
  const { roles } = answersOf("states");
  const post = (path, body = "") => send(`http://127.0.0.1:${site.ports.http}${path}`, body);
  const agentOf = (role) => {
    const { mac, uuid, urls } = roles[role];
    const machine = machineOn(site, mac, { uuid });
    machine.poll = async () => {
      const { text } = await post(`/boot/${mac}/agent?session=${urls.session}`);
      return Object.fromEntries(Array.from(text.matchAll(/^(\w+)='?([^'\n]*)/gm), ([, key, value]) => [key, value]));
    };
    return machine;
  };
  const fetchConfig = (role) => site.http(roles[role].urls.config);
  const fetchBoth = (role) => site.http(roles[role].urls.kernel).then(() => fetchConfig(role));
  const callBack = (role) => post(`${roles[role].urls.step}/done`);
  const work = (role) => agentOf(role).work();
  const finishStep = (role) => callBack(role).then(() => work(role));
  const askForDisks = (role) =>
    post(`${roles[role].urls.step}/disks`, agentOf(role).report()).then(() => finishStep(role));
  const report = (role) => post(`${roles[role].urls.step}/inventory`, agentOf(role).report()).then(() => work(role));
  const netboot = async (role) => {
    const { kernel, ignition } = await agentOf(role).netboot(uuidOption(roles[role].uuid));
    for (const url of [kernel, ignition]) if (url) await site.http(url);
  };
  const next = {
    ...{ scriptFetched: fetchBoth, forcedScriptFetched: fetchBoth, kernelSent: fetchConfig, askedStarted: fetchConfig },
    ...{ forcedKernelSent: fetchConfig, reinstalling: fetchConfig, memberInstalling: fetchConfig },
    ...{ reclaimedInstalling: fetchConfig, awaitingCallback: callBack, diagRunning: callBack, lookingFirst: report },
    ...{ imageTaken: askForDisks, releaseTaken: askForDisks, disksResolved: finishStep, releaseWiping: finishStep },
    ...{ scriptTaken: finishStep, betweenSteps: work, betweenBoots: netboot, betweenAttempts: netboot },
    scratchWiped: netboot,
  };
  // `profiled` had been checked and not yet handed its installer, so it is looked at like any other machine.
  const running = answersOf("states").runs.filter(
    (run) => run.status.state === "Running" && run.machine !== "profiled",
  );
  t.same(running.map(({ machine }) => machine).sort(), Object.keys(next).sort(), "every Run is covered");
  for (const { name, machine } of running) {
    await next[machine](machine);
    const last = await eventually(async () => {
      const run = (await site.runs(machine)).at(-1);
      return run.status.ended && run;
    });
    // The inventory of `lookingFirst` gives it a hardware profile, for which its Run starts over.
    const same = machine === "lookingFirst" ? { workflow: "image" } : { name };
    t.match(last, { ...same, status: { state: "Succeeded" } }, `the Run of ${machine} goes on`);
  }
}
