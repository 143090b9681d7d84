// The boot menu that rules give a machine.
import { Refusal } from "../../documents/problems.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { MachineContext } from "../machine/context.js";
import { overwrites, workflowFor } from "../machine/work.js";
import type { MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { ask, refusal } from "../runs/ask.js";

/** The workflows of every rule that matches. A machine that is on its way through a Run isn't stopped for them. */
export function menuOf(registry: Registry, reader: Reader, machine: MachineRecord): string[] {
  if (!registry.catalog(reader).givesMenus || machine.spec.hold) return [];
  const context = new MachineContext(registry, reader, machine);
  const run = context.openRun;
  if (run?.state === "Running" || run?.cause === "asked" || !context.approved || context.twin) return [];
  return [...new Set(context.matched.rules.flatMap(({ menu = [] }) => menu))];
}

/** A choice is a `run` without `--force`. Returns why it can't be had. */
export function choose(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  workflow: string,
): string | undefined {
  try {
    const work = workflowFor(registry.catalog(tx), { workflow, cause: "asked" });
    if (machine.lifecycle.consent && work && overwrites(work))
      throw refusal(machine, "has consent that is for its rules");
    ask(registry, tx, machine, { workflow });
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    const message = `"${workflow}" was chosen from its menu, and refused: ${error.message}`;
    registry.announce(tx, machine, { type: "menu", level: "warn", message });
    // Whoever sits at the console isn't told how to erase it.
    return `${workflow} may overwrite the system that this machine has, so it was not started`;
  }
  registry.announce(tx, machine, { type: "menu", message: `"${workflow}" was chosen from its menu` });
  return undefined;
}
