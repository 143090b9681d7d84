import { setTimeout as sleep } from "node:timers/promises";
import { isSpare, register } from "../load/fleet.js";
import { withRelayThread } from "../load/relay-thread.js";
import { figure } from "../report.js";
import { startBootsmith } from "../servers/bootsmith.js";
import { addBootFiles, rule, siteWith } from "../site.js";

export const title = "Admin work: how long it holds DHCP up, and how it grows";

const FIRST_NEW_CLIENT = 1_000_000;

/** The longest reply to the new clients that come every 10 ms while `work` runs, and for a moment after it. */
function stallDuring(report, what, work) {
  return withRelayThread(async (relay) => {
    // A cold daemon's first replies are slow whatever else it does.
    for (let warm = 1; warm <= 20; warm++) await relay.lease(FIRST_NEW_CLIENT - warm, "uefi");
    const leases = [];
    const clients = setInterval(() => leases.push(relay.lease(FIRST_NEW_CLIENT + leases.length, "uefi")), 10);
    const started = performance.now();
    try {
      await work();
      report.note(`${what} took ${figure((performance.now() - started) / 1000)} s`);
      await sleep(300);
    } finally {
      clearInterval(clients);
    }
    const delays = (await Promise.all(leases)).flatMap(({ delays }) => delays);
    report.under("the longest DHCP reply meanwhile", Math.max(...delays), 100, "ms");
  });
}

function machinesYaml(count) {
  const machine = (index) => {
    const mac = `02:00:00:${index.toString(16).padStart(6, "0").replace(/..\B/g, "$&:")}`;
    return `kind: Machine\nname: node-${index}\nmacs: ["${mac}"]\nlabels: { rack: r${index % 100} }\n`;
  };
  return Array.from({ length: count }, (_, index) => machine(index)).join("---\n");
}

async function bigApply(rig, report, count) {
  const server = await startBootsmith(rig, { site: siteWith(100) });
  const yaml = machinesYaml(count);
  await stallDuring(report, `An apply of ${figure(count)} machines`, async () => {
    const { results } = await server.api("POST", "apply", yaml);
    if (results.filter(({ result }) => result === "created").length !== count) throw new Error("not all were created");
  });
  await server.stop();
}

/** Seconds of the daemon's CPU, on all its threads, for the last of some rounds. The others warm it up. */
async function cpuOf(server, rounds, work) {
  for (let round = 1; round < rounds; round++) await work(round);
  const before = server.cpuSeconds();
  await work(rounds);
  return server.cpuSeconds() - before;
}

const SPARE_RULE = (priority) => rule("spare", priority, { firmware: "bios" });

async function costsAt(rig, report, machines, rules, isLarge) {
  // The small site would otherwise be measured while its code is still being compiled, which would flatter the ratio.
  const rounds = isLarge || rig.short ? 1 : 3;
  const server = await startBootsmith(rig, { site: siteWith(rules) });
  await register(0, machines);
  const spares = Array.from({ length: machines }, (_, client) => client).filter(isSpare).length;
  const costs = {
    "get machines": await cpuOf(server, rounds, async () => {
      if ((await server.count("machines")) !== machines) throw new Error("not every machine was listed");
    }),
    "a dry run of one rule": await cpuOf(server, rounds, async () => {
      const { provisions } = await server.api("POST", "apply?dryRun=true", SPARE_RULE(0));
      if (provisions.filter(({ already }) => !already).length !== spares) throw new Error("the dry run missed some");
    }),
  };
  const { status } = await server.api("PUT", "claims/unmet", { count: 10, match: { subnet: "10.1.0.0/24" } });
  if (status.phase !== "Pending") throw new Error(`the claim is ${status.phase}`);
  costs["a rule edited while a claim is Pending"] = await cpuOf(server, rounds, (round) =>
    server.api("PUT", "rules/edited", rule("edited", round, { oui: "00:1d:00" })),
  );
  const all = Object.entries(costs).map(([what, seconds]) => `${what} ${figure(seconds * 1000)} ms`);
  report.note(`CPU with ${figure(machines)} machines and ${figure(rules)} rules: ${all.join(", ")}`);
  if (isLarge)
    await stallDuring(report, "The largest page of machines", () => server.api("GET", "machines?limit=1000"));
  await server.stop();
  return costs;
}

export async function measure(rig, report) {
  addBootFiles(rig);
  await bigApply(rig, report, rig.short ? 1000 : 20_000);
  const [machines, rules] = rig.short ? [50, 10] : [2000, 100];
  const few = await costsAt(rig, report, machines, rules, false);
  const many = await costsAt(rig, report, 10 * machines, 10 * rules, true);
  for (const what of Object.keys(few)) report.under(`ten times both: ${what}`, many[what] / few[what], 12, "x");
}
