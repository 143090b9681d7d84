// How the machine pages ask the API about machines, one or many.
import type { Machine } from "../../src/resources/kinds.js";
import type { MachineStatus, MachineSummary } from "../../src/resources/status.js";
import { ApiError, get } from "../frame/api.js";
import { plural } from "../parts/text.js";

/** It leaves some of the browser's six connections to the polls. */
const AT_ONCE = 3;
const FAILURES_NAMED = 3;

export type ShownMachine = Machine & { status: MachineStatus };

export interface Named {
  readonly name: string;
  readonly macs: readonly string[];
}

/** Its MAC, since a name can pass to another machine while a page is open. A Pi may have none yet. */
export const keyOf = ({ name, macs }: Named): string => macs[0] ?? name;

export const pathOf = (machine: Named): string => `machines/${encodeURIComponent(keyOf(machine))}`;

/** Its row of the list, as it is now. */
export async function fetchSummary(machine: Named): Promise<MachineSummary> {
  const { items } = await get<{ items: MachineSummary[] }>(`fleet?machines=${encodeURIComponent(keyOf(machine))}`);
  if (!items[0]) throw new ApiError(404, "it no longer exists");
  return items[0];
}

export const addressesInUse = ({ addresses }: MachineSummary): MachineSummary["addresses"] =>
  addresses.filter(({ state }) => state !== "ended");

/** "nas", or "3 machines". */
export const titleOf = (machines: readonly Named[]): string =>
  machines.length === 1 ? (machines[0]?.name ?? "") : plural(machines.length, "machine");

/** Each item's result or error, in their order. Once `stop` is aborted or the daemon is silent, the rest aren't tried. */
export async function forEach<T, R>(
  items: readonly T[],
  work: (item: T) => Promise<R>,
  stop?: AbortSignal,
): Promise<(R | Error)[]> {
  const results: (R | Error)[] = [];
  const queue = items.entries();
  let untried: Error | undefined;
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) {
      if (stop?.aborted) untried ??= new Error("it wasn't tried");
      const result = (results[index] = untried ?? (await work(item).catch((error: unknown) => error as Error)));
      if (result instanceof ApiError && result.status === 0)
        untried = new Error("it wasn't tried, since the daemon doesn't answer");
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
  return results;
}

/** The message of each error among the results of `forEach`, after its machine's name if `named`. */
export const failuresOf = (machines: readonly Named[], results: readonly unknown[], named: boolean): string[] =>
  results.flatMap((result, index) =>
    result instanceof Error ? (named ? `${machines[index]?.name ?? ""}: ` : "") + result.message : [],
  );

/** Resolves to what to announce, such as "Held 3 machines". Throws if any failed, once all have been tried. */
export async function doToAll<T extends Named>(
  done: string,
  machines: readonly T[],
  work: (machine: T) => Promise<unknown>,
  stop?: AbortSignal,
): Promise<string> {
  const isMany = machines.length > 1;
  const failures = failuresOf(machines, await forEach(machines, work, stop), isMany);
  if (failures.length === 0) return `${done} ${titleOf(machines)}.`;
  const tally = `${done} ${machines.length - failures.length} of ${machines.length}.`;
  if (stop?.aborted) throw new Error(`Stopped. ${tally}`);
  const more = failures.length > FAILURES_NAMED ? `; and ${failures.length - FAILURES_NAMED} more` : "";
  throw new Error((isMany ? `${tally} ` : "") + failures.slice(0, FAILURES_NAMED).join("; ") + more);
}
