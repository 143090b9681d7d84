// Follows power orders to their ends.
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../documents/problems.js";
import { describePowerFailure, POWER_DEEDS, type PowerAction, type PowerStatus } from "../../resources/power-status.js";
import type { MachineSummary } from "../../resources/status.js";
import type { Board } from "./board.js";
import { pathOf, type Client } from "./client.js";
import { EXIT } from "./exit-codes.js";
import { retryUntilReachable } from "./install-progress.js";
import type { ShownMachine } from "./tables.js";

const POLL_MS = 200;
/** So many names fit in a URL. */
const NAMES_AT_ONCE = 40;

export const REBOOT_HELP = "set the next boot to the network, and switch on or cycle the power";

/** Throws unless each machine has `power`, so that a command does nothing rather than half. */
export async function requirePower(client: Client, names: readonly string[]): Promise<ShownMachine[]> {
  const machines: ShownMachine[] = [];
  for (const name of names) machines.push(await client.call("GET", pathOf("Machine", name)));
  const lacking = machines.filter(({ status }) => !status.power).map(({ name }) => name);
  if (lacking.length === 0) return machines;
  const them = lacking.length > 1 ? "machines" : "machine";
  throw new Refusal(
    "conflict",
    `${lacking.join(", ")}: neither the ${them} nor a Rule gives \`power\`. Nothing was changed.`,
  );
}

export function describePower({ via, rule, state, pending }: PowerStatus): string[] {
  const source = `by ${via}${rule === undefined ? "" : `, from Rule "${rule}"`}`;
  const when = pending?.waits ? " once its state can be read" : "";
  return [
    `${state === "unknown" ? "its state isn't known" : `it is ${state}`} (${source})`,
    ...(pending ? [`it is to be ${POWER_DEEDS[pending.action]}${pending.by ? ` for ${pending.by}` : ""}${when}`] : []),
  ];
}

function outcomeOf(action: PowerAction, { state, canSwitchOff, pending, via }: PowerStatus): string {
  const next = pending && pending.action !== "netboot" ? `, and is to be ${POWER_DEEDS[pending.action]}` : "";
  if (state !== "unknown") return state + next;
  if (action === "status") return `unknown${next}`;
  const limit = action === "reboot" && !canSwitchOff ? ", or restart it: if it was running, do that yourself" : "";
  return `the request was sent, but ${via} can't tell its state${limit}`;
}

/** Tells how each machine's order ended, as it does. Resolves to the names of those for which it failed. */
export async function awaitPower(
  client: Client,
  board: Board,
  names: readonly string[],
  action: PowerAction,
  tell: (line: string) => void = console.log,
): Promise<Set<string>> {
  const [waiting, failed] = [new Set(names), new Set<string>()];
  const look = (name: string, power: PowerStatus | undefined): void => {
    const { pending, failure } = power ?? {};
    const isUnderWay = pending && !pending.waits && (pending.action === action || pending.by === undefined);
    if (isUnderWay && (pending.action !== "netboot" || action === "status")) {
      const trouble = failure ? `: ${failure.message}; trying again` : "";
      return board.show(name, { text: `being ${POWER_DEEDS[pending.action]}${trouble}` });
    }
    board.show(name);
    waiting.delete(name);
    const isRemark = failure?.action === "netboot";
    if (isRemark) console.error(`${name}: ${describePowerFailure(failure)}`);
    if (power && (!failure || isRemark)) return tell(`${name}: ${outcomeOf(action, power)}`);
    console.error(`${name}: ${failure ? describePowerFailure(failure) : "it was deleted, or has lost its `power`"}`);
    failed.add(name);
    process.exitCode ||= EXIT.failed;
  };
  while (waiting.size > 0) {
    await sleep(POLL_MS);
    for (const rest = [...waiting]; rest.length > 0;) {
      const some = rest.splice(0, NAMES_AT_ONCE);
      const { items } = await retryUntilReachable(board, () =>
        client.call<{ items: MachineSummary[] }>("GET", `fleet?machines=${some.join(",")}`),
      );
      for (const name of some) look(name, items.find((item) => item.name === name)?.power);
    }
  }
  return failed;
}
