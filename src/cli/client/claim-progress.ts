import { setTimeout as sleep } from "node:timers/promises";
import { pathOf, type Client } from "./client.js";
import { EXIT, Unreachable } from "./exit-codes.js";
import type { ShownClaim } from "./tables.js";

const POLL_MS = 500;

export const GOALS = ["bound", "ready", "done"] as const;
export type Goal = (typeof GOALS)[number];

export function progressOf({ name, status }: ShownClaim): string[] {
  return [
    `Claim "${name}" is ${status.phase}`,
    ...status.reasons.map((reason) => `  ${reason}`),
    ...status.machines.map(({ name: machine, ignition, run, message }) => {
      const states = `config ${ignition}${run ? `, Run ${run}` : ""}`;
      return `  ${machine}: ${states}${message ? `: ${message}` : ""}`;
    }),
  ];
}

/** The exit code, or undefined while it may yet get there. */
function resultOf({ status: { phase, machines } }: ShownClaim, goal: Goal): number | undefined {
  if (phase !== "Bound") return phase === "Released" ? EXIT.failed : undefined;
  if (goal === "bound") return 0;
  const states = machines.flatMap(({ ignition, providers, run }) => [
    ignition,
    ...providers.map(({ state }) => state),
    ...(goal === "done" && run ? [run] : []),
  ]);
  if (states.includes("Failed")) return EXIT.failed;
  return states.every((state) => state === "Ready" || state === "Succeeded") ? 0 : undefined;
}

/** Prints what changes, on standard error, until there is a result or the client's time is up. It outlasts a restart of the daemon. */
export async function awaitClaim(
  client: Client,
  name: string,
  goal: Goal,
): Promise<{ claim?: ShownClaim; exitCode: number }> {
  let claim: ShownClaim | undefined;
  for (let shown: string[] = []; !client.signal?.aborted;) {
    let lines: string[];
    try {
      claim = await client.call<ShownClaim>("GET", pathOf("Claim", name));
      lines = progressOf(claim);
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      lines = client.signal?.aborted ? [] : [error.message];
    }
    for (const line of lines) if (!shown.includes(line)) console.error(line);
    shown = lines;
    const exitCode = claim && resultOf(claim, goal);
    if (exitCode !== undefined) return { claim, exitCode };
    await sleep(POLL_MS);
  }
  console.error(`The time is up. The claim stays until \`bootsmith release ${name}\`.`);
  return { claim, exitCode: EXIT.timeout };
}
