// The daemon is killed at each point of a cycle, and the switch tells what became of the machine.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { PLUG_SECRET, poweredMachine, startPlug } from "../support/plug.js";
import { startEtcd } from "./support/etcd.js";
import { Lab } from "./support/lab.js";
import { serveOnLoopback, siteFolder } from "./support/loopback.js";
import { until } from "./support/wait.js";

const DEADLINE_MS = 120_000;

/** Each holds a machine's cycle at its point for good, and calls `there`. */
const at =
  (hook, verb, holds = undefined) =>
  (plug, there) =>
    (plug[hook] = (heard) => heard === verb && (!holds || holds(plug)) && there());
const POINTS = {
  "before the state is read": at("before", "status"),
  "with `off` sent and lost": at("before", "off"),
  "with `off` done and unanswered": at("after", "off"),
  "as it waits to see the machine off": at("before", "status", (plug) => !plug.isOn()),
  "with `on` sent and lost": at("before", "on"),
  "with `on` done and unanswered": at("after", "on"),
  "as it waits to see the machine on": at("before", "status", (plug) => plug.changes.length === 2),
};

const powersOf = async (daemon) => (await daemon.call("GET", "fleet")).items.map(({ power }) => power);

/** One machine for each point, running or not, and with or without a switch that tells its state. */
async function rig(t, daemon) {
  const cases = [];
  for (const [point, hold] of Object.entries(POINTS)) {
    cases.push({ point, hold, on: [1], without: [], expected: ["1 off", "1 on"] });
    if (point.startsWith("with"))
      cases.push({ point: `${point}, blind`, hold, on: [1], without: ["status"], expected: ["1 off", "1 on"] });
    if (point.startsWith("with `on`"))
      cases.push({ point: `${point}, from off`, hold, on: [], without: [], expected: ["1 on"] });
  }
  for (const one of cases) one.plug = await startPlug(t, one);
  const machines = cases.map(({ plug, without }, index) => poweredMachine(index + 10, plug.power(1, without)));
  await daemon.call("POST", "apply", [PLUG_SECRET, ...machines]);
  const polled = (power, index) => power.state !== "unknown" || cases[index].without.length > 0;
  await until("the polls", async () => (await powersOf(daemon)).every(polled), DEADLINE_MS);
  return {
    /** Resolves once every cycle is at its point. */
    async cycleAll() {
      const there = new Set();
      for (const [index, { plug, hold }] of cases.entries()) {
        hold(plug, () => new Promise(() => there.add(index)));
        await daemon.call("POST", `machines/${machines[index].name}/power`, { action: "cycle" });
      }
      await until("every point", () => there.size === cases.length, DEADLINE_MS);
    },
    free: () => cases.forEach(({ plug }) => (plug.before = plug.after = () => false)),
    async check(successor) {
      await until("the cycles", async () => (await powersOf(successor)).every(({ pending }) => !pending), DEADLINE_MS);
      for (const { point, plug, expected } of cases) t.same(plug.changes, expected, point);
      t.same(
        (await powersOf(successor)).flatMap(({ failure }) => failure ?? []),
        [],
      );
    },
  };
}

async function end(daemon, signal) {
  daemon.child.kill(signal);
  await daemon.ended;
}

t.jobs = 3;

for (const signal of ["SIGKILL", "SIGTERM"])
  t.test(`after ${signal} at any point, a cycle happens exactly once`, async (t) => {
    const folder = siteFolder(t);
    const first = await serveOnLoopback(t, folder);
    const site = await rig(t, first);
    await site.cycleAll();
    await end(first, signal);
    site.free();
    // This one dies in the pauses of the cycles that had yet to begin.
    const second = await serveOnLoopback(t, folder);
    await until("a pause", async () => (await powersOf(second))[0].state === "off", DEADLINE_MS);
    await end(second, signal);
    await site.check(await serveOnLoopback(t, folder));
  });

t.test(
  "on etcd the leader does the cycles that another daemon was asked for, and its successor ends them",
  async (t) => {
    const etcd = await startEtcd(new Lab(t), { size: 1 });
    const start = () => {
      const folder = siteFolder(t);
      writeFileSync(join(folder, "bootsmith.yaml"), `store: { etcd: ${JSON.stringify(etcd.endpoints)} }\n`, {
        flag: "a",
      });
      return serveOnLoopback(t, folder);
    };
    const daemons = [await start(), await start()];
    const leading = await until("a leader", async () => {
      const views = await Promise.all(daemons.map((daemon) => daemon.call("GET", "server")));
      return daemons[views.findIndex((view) => view.daemons[0].leads)];
    });
    const other = daemons.find((daemon) => daemon !== leading);
    const site = await rig(t, other);
    await site.cycleAll();
    await end(leading, "SIGKILL");
    site.free();
    await site.check(other);
  },
);
