// Follows installs, and other Runs, to their ends.
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../documents/problems.js";
import type { Preparation } from "../../resources/install.js";
import type { Run } from "../../resources/run-status.js";
import type { Board, Stage } from "./board.js";
import { pathOf, type Client } from "./client.js";
import { NotFound, Unreachable } from "./exit-codes.js";
import type { ShownMachine } from "./tables.js";

export const POLL_MS = 500;
const ARRIVAL_MS = 5000;

/** Asks again for as long as the daemon is away, since an install outlasts a restart. */
export async function retryUntilReachable<R>(board: Board, call: () => Promise<R>): Promise<R> {
  for (;;) {
    try {
      const answer = await call();
      board.show("the daemon");
      return answer;
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      board.show("the daemon", { text: "doesn't answer; still waiting" });
      await sleep(POLL_MS);
    }
  }
}

/** Starts the downloads, and tells of a failure that is known already. */
export async function askForFiles(client: Client, request: { os: string; arch?: string }): Promise<void> {
  const { state, message } = await client.call<Preparation>("POST", "installs/prepare", request);
  if (state === "Failed") console.error(`No machine gets ${request.os} until this is mended: ${message}`);
}

/** Waits until the daemon has the system and the discovery OS. Throws if it can't get them. */
export async function awaitFiles(client: Client, board: Board, request: { os: string; arch?: string }): Promise<void> {
  for (;;) {
    const { state, message, ...progress } = await retryUntilReachable(board, () =>
      client.call<Preparation>("POST", "installs/prepare", request),
    );
    if (state === "Preparing") board.show(request.os, { text: message, ...progress });
    else board.show(request.os);
    if (state === "Failed") throw new Refusal("conflict", `${request.os}: ${message}`);
    if (state === "Ready") return;
    await sleep(POLL_MS);
  }
}

function stageOf({ status: run }: Run, { status: { progress, power } }: ShownMachine): Stage {
  const step = run.steps.find(({ state }) => state !== "Succeeded");
  const system = `${run.system?.os ?? ""} ${run.system?.version ?? ""}`;
  if (run.message !== undefined) return { text: `waits: ${run.message}` };
  if (step?.state === "Pending" && step.message)
    return { text: `${step.message}; it starts again at its next netboot` };
  // A machine that has been seen may be polling, and then starts in a moment.
  if (run.state === "Pending" && progress && Date.now() - Date.parse(run.opened) < ARRIVAL_MS)
    return { text: "starting" };
  if (run.state === "Pending" && power?.state === "on" && Date.parse(power.since ?? "") > Date.parse(run.opened))
    return { text: "switched on; waiting for it to netboot" };
  if (run.state === "Pending") return { text: "waiting for it to netboot: switch it on, or restart it" };
  if (progress?.stall) return { text: `stalled: ${progress.stall}` };
  const stages = {
    arriving: step?.name.startsWith("install") ? "starting the install" : "starting the discovery OS",
    looking: "looking at its disks",
    writing: `writing ${system}`,
    installing: `running the installer of ${system}`,
    booting: `booting ${system}, which calls back when it is ready`,
  };
  return { text: stages[step?.stage ?? "arriving"], ...step?.progress };
}

/** Prints how the install ended, and returns whether it succeeded. Only the `ssh` line goes to standard output. */
function reportInstall({ status: run }: Run, { name, status }: ShownMachine): boolean {
  const { system } = status;
  if (run.state !== "Succeeded" || !system) {
    const { reason } = status.nextBoot;
    const why = run.message ?? "";
    console.error(`${name}: not installed: ${reason.includes(why) ? reason : why}`);
    return false;
  }
  const { os, version, user, address, hostKeys } = system;
  console.error(
    user ? `${name}: ${os} ${version} is up` : `${name}: ${os} ${version} has its config, and installs itself`,
  );
  for (const { type, fingerprint } of hostKeys) console.error(`${name}: host key ${fingerprint} (${type})`);
  if (user) console.log(`ssh ${user}@${address ?? status.ip ?? name}`);
  return true;
}

interface Started {
  readonly machine: string;
  readonly run?: string;
}

/** Resolves to the Run that ends the work, and its machine. `meanwhile` is called at each poll until then. */
async function follow(
  client: Client,
  board: Board,
  started: Started,
  meanwhile: (run: Run, machine: ShownMachine) => Promise<void> | void,
): Promise<[Run, ShownMachine]> {
  const get = <R>(path: string): Promise<R> => retryUntilReachable(board, () => client.call<R>("GET", path));
  for (let id = started.run ?? ""; ;) {
    const run = await get<Run>(pathOf("Run", id));
    const machine = await get<ShownMachine>(pathOf("Machine", run.machine));
    const { state } = run.status;
    if (state === "Pending" || state === "Running") {
      await meanwhile(run, machine);
      await sleep(POLL_MS);
      continue;
    }
    // A Run that has only looked starts over as another, say when the machine was switched off.
    const next = state === "Cancelled" ? await get<Run>(pathOf("Run", machine.status.run ?? id)) : run;
    if (next.name === id || next.workflow !== run.workflow) {
      board.show(started.machine);
      return [run, machine];
    }
    id = next.name;
  }
}

/** Reports one machine's error, which must not end the wait for the others. */
function reportError(board: Board, { machine }: Started, outcome: string, error: unknown): false {
  if (!(error instanceof Refusal)) throw error;
  board.show(machine);
  const why = error instanceof NotFound ? `it was deleted, or its Run was: ${error.message}` : error.message;
  console.error(`${machine}: ${outcome}: ${why}`);
  return false;
}

/** Resolves to whether the machine is up. */
export function awaitInstall(
  client: Client,
  board: Board,
  started: Started,
  request: { os: string },
): Promise<boolean> {
  const meanwhile = async (run: Run, machine: ShownMachine): Promise<void> => {
    board.show(started.machine, stageOf(run, machine));
    // The machine has turned out to be of another architecture than the one that was prepared for.
    if (!run.status.message?.startsWith(`${request.os} isn't ready`)) return;
    await awaitFiles(client, board, { ...request, arch: machine.status.arch }).catch(async (error: unknown) => {
      board.show(request.os);
      await client.call("POST", `${pathOf("Machine", run.machine)}/cancel`);
      throw error;
    });
  };
  return follow(client, board, started, meanwhile).then(
    (ended) => reportInstall(...ended),
    (error: unknown) => reportError(board, started, "not installed", error),
  );
}

/** Resolves to whether it succeeded. */
export function awaitRun(client: Client, board: Board, started: Started): Promise<boolean> {
  const meanwhile = (run: Run, machine: ShownMachine): void => {
    const step = run.status.steps.find(({ state }) => state === "Running");
    board.show(started.machine, step && !step.stage ? { text: `at step ${step.name}` } : stageOf(run, machine));
  };
  const tell = ([{ workflow, status }]: [Run, ShownMachine]): boolean => {
    const why = status.message ? `: ${status.message}` : "";
    console.log(`${started.machine}: workflow "${workflow}" ${status.state}${why}`);
    return status.state === "Succeeded";
  };
  return follow(client, board, started, meanwhile).then(tell, (error: unknown) =>
    reportError(board, started, "not run", error),
  );
}
