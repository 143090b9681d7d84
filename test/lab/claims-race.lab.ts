import { readFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { launch } from "../cli/process.js";
import { pool } from "../support/claims.js";
import { eventually } from "../support/daemon.js";
import { folderWith, writeFiles } from "../support/folder.js";
import { randomFrom } from "../support/random.js";

const CLAIMS = 500;
const MACHINES = pool(100).map((machine, at) => ({ ...machine, labels: { rack: `r${at % 5}` } }));
const NAMES = MACHINES.map(({ name }) => name);
/** Held until the restart, so that the second daemon is sure to find Pending claims that it can meet. */
const SPARES = NAMES.slice(-10);
const siteHolding = (held) => JSON.stringify(MACHINES.map((each) => ({ ...each, hold: held.includes(each.name) })));

const CONFIG = `
data: state
networks: [{ interface: lo, range: 127.0.1.1-127.0.1.254, probe: false }]
ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0 }
admin: { listen: "127.0.0.1:0" }
`;

async function start(t, folder, held) {
  writeFiles(folder, { "site.json": siteHolding(held) });
  const daemon = launch(t, ["serve", "--config", "bootsmith.yaml", "--apply", "site.json"], { cwd: folder });
  const { admin } = JSON.parse((await daemon.prints(/^.*"ready"}$/m))[0]);
  const headers = { authorization: `Bearer ${readFileSync(join(folder, "state/admin.token"), "utf8").trim()}` };
  const agent = new Agent({ keepAlive: true, maxFreeSockets: CLAIMS });
  t.teardown(() => agent.destroy());
  /** The methods of the requests that had been written to a connection, and that the kill left unanswered. */
  const cut = [];
  /** Resolves to undefined if the daemon has been killed. */
  async function api(method, path, body = undefined, refusal = undefined) {
    if (daemon.child.killed) return undefined;
    let written = false;
    const sent = request(`${admin}/api/v1/${path}`, { method, headers, agent });
    sent.end(JSON.stringify(body), () => (written = !daemon.child.killed));
    let response, answer;
    try {
      response = await new Promise((resolve, reject) => sent.on("response", resolve).on("error", reject));
      answer = await json(response);
    } catch (error) {
      if (!daemon.child.killed) throw error;
      if (written) cut.push(method);
      return undefined;
    }
    if (response.statusCode >= 300 && response.statusCode !== refusal)
      throw new Error(`${method} ${path}: ${response.statusCode} ${answer.message}`);
    return answer;
  }
  return { ...daemon, api, cut };
}

/** What one client asks for, how it gives it up, and all that it has been told. */
function clientOf(random, name) {
  const count = random.pick([1, 1, 2, 2, 3, 5]);
  const candidates = random.some(NAMES, count + random.below(8));
  const match = { "labels.rack": `r${random.below(5)}` };
  return {
    name,
    spec: { count, ...random.pick([{ candidates }, { candidates }, { candidates }, { candidates, match }, { match }]) },
    ending: random.weighted({ keep: 1, whole: 3, one: 3, delete: 3 }),
    created: false,
    /** By index: the machine, its binding, and when we first knew of that. */
    members: new Map(),
    release: undefined,
  };
}

const fits = ({ candidates = NAMES, match = {} }, name) =>
  candidates.includes(name) && Object.values(match).every((rack) => rack === MACHINES[NAMES.indexOf(name)].labels.rack);

/** The client's release, if it has sent one that takes this machine. */
const releaseOf = ({ release }, name) => ((release?.machine ?? name) === name ? release : undefined);

const canGiveUp = ({ ending, release, members }) => ending !== "keep" && !release && members.size > 0;

t.test("500 claims at once, with releases and a kill -9, share no machine and lose nothing", async (t) => {
  const random = randomFrom(process.env.SEED ?? 1);
  const folder = folderWith(t, { "bootsmith.yaml": CONFIG, "assets/empty": "" });
  const clients = new Map();
  const faults = new Set();
  let now = 0;

  /** `asked` is when the request was sent: only what was acknowledged by then must show in its answer. */
  function see({ name, status: { phase, machines } }, asked) {
    const client = clients.get(name);
    const { spec, members, release } = client;
    const fault = (what) => faults.add(`${name}, ${phase} with [${machines.map((each) => each.name)}], ${what}`);
    for (const { name, index, binding } of machines) {
      if (!members.has(index)) members.set(index, { name, binding, seen: ++now });
      if (members.get(index).name !== name || members.get(index).binding !== binding) fault(`changed index ${index}`);
      if (index >= spec.count || !fits(spec, name)) fault(`didn't ask for ${name} at ${index}`);
      if (releaseOf(client, name)?.acknowledged < asked) fault(`has ${name} after its release`);
    }
    if (new Set(machines.map((each) => each.name)).size < machines.length) fault("has a machine twice");
    for (const { name, seen } of members.values())
      if (seen < asked && !releaseOf(client, name) && !machines.some((each) => each.name === name))
        fault(`has lost ${name}`);
    const sizes = phase === "Bound" ? [spec.count, ...(release?.machine ? [spec.count - 1] : [])] : [0];
    if (!sizes.includes(machines.length)) fault(`is partly bound: its count is ${spec.count}`);
    const mayEnd = release && (!release.machine || spec.count === 1);
    if (phase === "Released" ? !mayEnd : mayEnd && release.acknowledged < asked) fault("is in the wrong phase");
  }

  async function list(daemon) {
    const asked = ++now;
    const { items } = (await daemon.api("GET", "claims")) ?? {};
    if (!items) return undefined;
    for (const claim of items) see(claim, asked);
    const holders = new Map();
    for (const { name, status } of items)
      for (const machine of status.machines) {
        if (holders.has(machine.name)) faults.add(`${machine.name} is in ${holders.get(machine.name)} and ${name}`);
        holders.set(machine.name, name);
      }
    const listed = new Set(items.map(({ name }) => name));
    for (const { name, created, ending, release } of clients.values()) {
      const deletion = ending === "delete" ? release : undefined;
      if (created && created < asked && !deletion && !listed.has(name)) faults.add(`${name} is lost`);
      if (deletion?.acknowledged < asked && listed.has(name)) faults.add(`${name} is back after its deletion`);
    }
    const free = NAMES.filter((name) => !holders.has(name));
    const pending = items.filter(({ status }) => status.phase === "Pending");
    const meetable = pending.filter((claim) => free.filter((name) => fits(claim, name)).length >= claim.count);
    return { items, holders, pending, meetable };
  }

  async function claim(daemon, client) {
    const asked = ++now;
    const reply = await daemon.api("PUT", `claims/${client.name}`, client.spec);
    if (!reply) return;
    client.created = ++now;
    see(reply, asked);
  }

  const released = { whole: 0, one: 0, delete: 0 };
  async function giveUp(daemon, client) {
    const { name, ending, members } = client;
    if (!canGiveUp(client)) return;
    const machine = ending === "one" ? random.pick([...members.values()]).name : undefined;
    const release = (client.release = { machine, sent: ++now, acknowledged: undefined });
    const reply = await (ending === "delete"
      ? daemon.api("DELETE", `claims/${name}`)
      : daemon.api("POST", `claims/${name}/release`, { machine }));
    if (!reply) return;
    release.acknowledged = ++now;
    released[ending]++;
    if (ending !== "delete") see(reply, ++now);
  }

  function newClient() {
    const client = clientOf(random, `c${clients.size}`);
    clients.set(client.name, client);
    return client;
  }

  async function checkAtRest(daemon, when) {
    const state = await eventually(async () => {
      // Listing hundreds of Pending claims again and again would only slow their binding.
      await sleep(500);
      const listing = await list(daemon);
      return (listing.meetable.length === 0 || faults.size > 0) && listing;
    });
    const { items } = await daemon.api("GET", "machines");
    const claimed = items.flatMap(({ name, status }) => (status.claim ? [[name, status.claim]] : []));
    t.strictSame(Object.fromEntries(claimed), Object.fromEntries(state.holders), `machines and claims agree ${when}`);
    t.strictSame([...faults], [], `nothing is shared, partly bound or lost ${when}`);
    return state;
  }

  const first = await start(t, folder, SPARES);
  const lives = Array.from({ length: CLAIMS }, newClient).map(async (client) => {
    await claim(first, client);
    await giveUp(first, client);
  });
  await Promise.all([...lives, Promise.race(lives).then(() => list(first))]);

  // The kill comes once a claim in the middle of a wave of writes is in the store, and before it has been answered.
  let doomed;
  for (let wave = 0; wave < 10 && !first.child.killed; wave++) {
    await list(first);
    const leaving = [...clients.values()].filter(canGiveUp);
    const newcomers = Array.from({ length: 30 }, newClient);
    const writes = newcomers.flatMap((client, at) => [claim(first, client), leaving[at] && giveUp(first, leaving[at])]);
    doomed = newcomers[10];
    while (!(await first.api("GET", `claims/${doomed.name}`, undefined, 404)).status);
    if (!doomed.created) first.child.kill("SIGKILL");
    await Promise.all(writes);
  }
  if (!first.child.killed) throw new Error("every wave was answered before the kill could come");
  await first.ended;
  t.equal(first.child.signalCode, "SIGKILL", "it died of the kill");
  t.ok(first.cut.includes("PUT"), `the kill cut off ${first.cut.length} requests, claims among them`);
  t.ok(first.cut.includes("POST") || first.cut.includes("DELETE"), "and releases");
  t.ok(
    Object.values(released).every((count) => count >= 3),
    `it came after releases: ${JSON.stringify(released)}`,
  );

  const second = await start(t, folder, []);
  const restarted = await checkAtRest(second, "after the restart, which no write has followed");
  const waited = SPARES.filter((name) => clients.get(restarted.holders.get(name))?.created);
  t.ok(waited.length > 0, "claims that the first daemon left Pending have bound");

  t.ok(
    restarted.items.some(({ name }) => name === doomed.name),
    "the claim that was only read back is there too",
  );

  const rest = [...clients.values()].map(async (client) => {
    if (!client.created) await claim(second, client);
    await giveUp(second, client);
  });
  await Promise.all(rest);
  const { pending } = await checkAtRest(second, "at the end");

  // A binding began before it was first seen, and ended after its release was sent.
  const bindings = [...clients.values()].flatMap((client) =>
    Array.from(client.members.values(), (member) => ({
      ...member,
      claim: client.name,
      ended: releaseOf(client, member.name)?.sent ?? Infinity,
    })),
  );
  const overlaps = bindings.flatMap((a) =>
    bindings
      .filter((b) => a.claim < b.claim && a.name === b.name && a.ended > b.seen && b.ended > a.seen)
      .map((b) => `${a.name} was in ${a.claim} and ${b.claim}`),
  );
  t.strictSame(overlaps, [], "no machine was ever in two claims");
  t.ok(bindings.length > 1.5 * NAMES.length, `machines changed hands: ${bindings.length} bindings`);
  t.ok(pending.length > 0, `${clients.size} claims competed, with releases ${JSON.stringify(released)}`);
});
