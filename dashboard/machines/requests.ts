// How the machine pages ask the API about machines, one or many.
import type { Machine } from "../../src/resources/kinds.js";
import type { MachineStatus } from "../../src/resources/status.js";
import { ApiError } from "../frame/api.js";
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

/** "nas", or "3 machines". */
export const titleOf = (machines: readonly Named[]): string =>
  machines.length === 1 ? (machines[0]?.name ?? "") : plural(machines.length, "machine");

/** Each item's result or error, in their order. Once the daemon fails to answer, the rest aren't tried. */
export async function forEach<T, R>(items: readonly T[], work: (item: T) => Promise<R>): Promise<(R | Error)[]> {
  const results: (R | Error)[] = [];
  const queue = items.entries();
  let silence: Error | undefined;
  const worker = async (): Promise<void> => {
    for (const [index, item] of queue) {
      const result = (results[index] = silence ?? (await work(item).catch((error: unknown) => error as Error)));
      if (result instanceof ApiError && result.status === 0)
        silence = new Error("It wasn't tried, since the daemon doesn't answer.");
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
  return results;
}

/** Resolves to what to announce, such as "Held 3 machines". Throws if any failed, once all have been tried. */
export async function doToAll<T extends Named>(
  done: string,
  machines: readonly T[],
  work: (machine: T) => Promise<unknown>,
): Promise<string> {
  const results = await forEach(machines, work);
  const failures = results.flatMap((result, index) =>
    result instanceof Error ? (machines.length > 1 ? `${machines[index]?.name ?? ""}: ` : "") + result.message : [],
  );
  if (failures.length === 0) return `${done} ${titleOf(machines)}.`;
  const tally = `${done} ${machines.length - failures.length} of ${machines.length}. `;
  const more = failures.length > FAILURES_NAMED ? `; and ${failures.length - FAILURES_NAMED} more` : "";
  throw new Error((machines.length > 1 ? tally : "") + failures.slice(0, FAILURES_NAMED).join("; ") + more);
}
