// What goes on in the demo after its story, so that the dashboard has something to show. It uses a fixed set of
// machines and deletes its old claims, so nothing grows.
import { Refusal } from "../../documents/problems.js";
import { USUAL_HARDWARE } from "../../simulate/agent.js";
import { Client } from "../client/client.js";
import type { ShownClaim, ShownMachine } from "../client/tables.js";
import { Computer, type ComputerSpec } from "./computer.js";
import type { Demo } from "./daemon.js";
import { TOUR_COMPUTERS, SERVER } from "./tour.js";

const server = (group: number, number: number): ComputerSpec => ({
  mac: `3c:ec:ef:00:0${group}:0${number}`,
  platform: "uefi",
  hardware: SERVER,
});

const BUILDERS = ["build-1", "build-2"];
const OLD_NAS = "old-nas";

/** It has one disk and no hardware profile, so that a visitor's install needs no choice of disk. */
const spare = (number: number): ComputerSpec => ({
  mac: `52:54:00:00:02:0${number}`,
  platform: "uefi",
  hardware: USUAL_HARDWARE,
});

/** They start off. The spares are the visitor's. */
const RACK: (ComputerSpec & { name: string; labels: Record<string, string> })[] = [
  ...BUILDERS.map((name, at) => ({ ...server(1, at + 1), name, labels: { rack: "r1", pool: "build" } })),
  ...[1, 2, 3].map((at) => ({ ...spare(at), name: `spare-${at}`, labels: { rack: "r2", pool: "spare" } })),
  { ...server(3, 1), name: OLD_NAS, hardware: { ...SERVER, used: true }, labels: { rack: "r2", pool: "storage" } },
];

const NEWCOMERS: ComputerSpec[] = [{ ...server(4, 1), flaky: true }, server(4, 2), server(4, 3)];

/** One waits for ever, and the other finds somebody's data on its machine. */
const STANDING_CLAIMS = [
  { kind: "Claim", name: "gpu-training", count: 2, match: { "labels.pool": "gpu" }, workflow: "debian" },
  { kind: "Claim", name: "backups", candidates: [OLD_NAS], workflow: "debian" },
];

const KEPT_CLAIMS = 2;
const PATIENCE_SECONDS = 120;

/** A visitor may have changed or deleted anything, and the demo goes on. */
async function unlessRefused<R>(call: Promise<R>): Promise<R | undefined> {
  try {
    return await call;
  } catch (error) {
    if (error instanceof Refusal) return undefined;
    throw error;
  }
}

async function until({ wait }: Demo, isSo: () => Promise<boolean>): Promise<void> {
  for (let waited = 0; waited < PATIENCE_SECONDS && (await unlessRefused(isSo())) === false; waited++) await wait(1);
}

function plugIn(demo: Demo, spec: ComputerSpec): Computer {
  const computer = new Computer(demo, spec);
  demo.computers.get(spec.mac)?.switchOff();
  demo.computers.set(spec.mac, computer);
  return computer;
}

/** The visitor has named, labelled, held, claimed or installed it. */
const isVisitors = ({ labels, hold, status: { declared, claim, system } }: ShownMachine): boolean =>
  declared || Boolean(labels ?? hold ?? claim ?? system);

/** A new server comes, waits for approval, and is burnt in and installed. It takes the place of an earlier one. */
async function arrival(demo: Demo, operator: Client, round: number): Promise<void> {
  const spec = NEWCOMERS[round % NEWCOMERS.length];
  if (!spec) return;
  const path = `machines/${spec.mac}`;
  const earlier = await unlessRefused(operator.call<ShownMachine>("GET", path));
  if (earlier && (isVisitors(earlier) || !(await unlessRefused(operator.call("DELETE", `${path}?forget=true`)))))
    return demo.wait(30);
  plugIn(demo, spec).switchOn();
  await demo.wait(20);
  await unlessRefused(operator.call("POST", `${path}/approve`));
  await demo.wait(25);
}

/** Restarts a released server so that it is erased, even if a visitor interrupted that before, and then switches it off. */
async function putAway(demo: Demo, ci: Client, name: string): Promise<void> {
  const path = `machines/${name}`;
  const status = async (): Promise<ShownMachine["status"]> => (await ci.call<ShownMachine>("GET", path)).status;
  const { state, claim, available } = await status();
  if (claim !== undefined || !["Released", "Pending", "Running", "Failed"].includes(state)) return;
  if (state === "Failed") await ci.call("POST", `${path}/retry`);
  if (!available) await ci.call("POST", `${path}/power`, { action: "cycle" });
  await until(demo, async () => (await status()).available);
  await demo.wait(3);
  if ((await status()).available) await ci.call("POST", `${path}/power`, { action: "off" });
}

/** A CI job claims two servers, which are switched on and installed. After its release they are erased and switched off. */
async function job(demo: Demo, ci: Client, round: number): Promise<void> {
  const claimOf = (number: number): string => `claims/ci-job-${number + 1}`;
  const path = claimOf(round);
  const claim = { count: 2, candidates: BUILDERS, workflow: "debian", providers: ["networking"], onRelease: "erase" };
  const status = async (): Promise<ShownClaim["status"]> => (await ci.call<ShownClaim>("GET", path)).status;
  if (round >= KEPT_CLAIMS) await unlessRefused(ci.call("DELETE", claimOf(round - KEPT_CLAIMS)));
  await unlessRefused(ci.call("PUT", path, claim));
  await until(demo, async () => {
    const { phase, machines } = await status();
    return phase !== "Pending" && machines.every(({ run }) => run === "Succeeded" || run === "Failed");
  });
  await demo.wait(15);
  await unlessRefused(ci.call("POST", `${path}/release`));
  await Promise.all(BUILDERS.map((name) => unlessRefused(putAway(demo, ci, name))));
  await demo.wait(6);
}

/** The other stand-ins come one by one. */
async function downloads(demo: Demo, operator: Client): Promise<void> {
  for (const [name, arch] of [
    ["debian-12", "x86_64"],
    ["debian-13", "arm64"],
  ] as const) {
    await demo.wait(40);
    await unlessRefused(operator.call("POST", `operatingsystems/${name}/download`, { arch }));
  }
}

/** Ends when the demo is closed. */
export async function keepMoving(demo: Demo): Promise<void> {
  const { client, daemon, stopped } = demo;
  const operatorNamed = async (name: string): Promise<Client> => {
    const { token } = await client.call<{ token: string }>("POST", "tokens", { name, role: "operator" });
    return Client.withToken(daemon.adminUrl, token);
  };
  const repeat = async (act: typeof job, caller: Client): Promise<void> => {
    for (let round = 0; ; round++) await act(demo, caller, round);
  };
  try {
    await demo.wait(2);
    for (const spec of TOUR_COMPUTERS) plugIn(demo, spec).switchOn();
    for (const spec of RACK) plugIn(demo, spec);
    const declared = RACK.map(({ name, mac, labels }) => ({ kind: "Machine", name, macs: [mac], labels }));
    await client.call("POST", "apply?site=demo-rack", [demo.plugRule, ...declared]);
    const [operator, ci] = [await operatorNamed("night-shift"), await operatorNamed("ci")];
    await unlessRefused(operator.call("POST", "apply", STANDING_CLAIMS));
    await Promise.all([repeat(arrival, operator), repeat(job, ci), downloads(demo, operator)]);
  } catch (error) {
    if (!stopped.aborted) throw error;
  }
}
