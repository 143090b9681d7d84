import { setImmediate as yieldToPackets } from "node:timers/promises";
import type { Entry } from "../store/contract.js";
import type { Database } from "../store/database.js";
import { indexKey, Reader, recordKey } from "../store/table.js";
import { claims, definitions, runSecrets, inventories, machines, retiredMacs, runs } from "../fleet/records/index.js";
import type { MachineRecord } from "../fleet/records/index.js";

/** How many entries are read before DHCP has its turn again. */
const SLICE = 250;

const MACHINE = recordKey(machines, "");
const COPIED_PREFIXES = [
  ...[claims, definitions, machines, retiredMacs].map((table) => recordKey(table, "")),
  indexKey(machines, "name", ""),
];

/** The records that an export needs, as of one commit. They stay JSON, which takes far less memory. */
export class SiteCopy extends Reader {
  readonly #json = new Map<string, string>();

  static async of(db: Database): Promise<SiteCopy> {
    const copy = new SiteCopy();
    // Which of the bulky records are wanted is known only after the machines, hence a second pass over the same commit.
    const passes = [db.snapshot(), db.snapshot()].map((snapshot) => snapshot[Symbol.iterator]());
    const wanted = new Set<string>();
    try {
      // The first key is the format's, which isn't needed.
      for (const pass of passes) pass.next();
      for (const pass of passes) {
        for (let step = pass.next(), seen = 1; !step.done; step = pass.next(), seen++) {
          if (seen % SLICE === 0) await yieldToPackets();
          const [key, json] = step.value;
          if (copy.#json.has(key) || !(wanted.has(key) || COPIED_PREFIXES.some((prefix) => key.startsWith(prefix))))
            continue;
          copy.#json.set(key, json);
          const { openRun, inventory } = key.startsWith(MACHINE) ? (JSON.parse(json) as Partial<MachineRecord>) : {};
          if (openRun) wanted.add(recordKey(runs, openRun)).add(recordKey(runSecrets, openRun));
          if (inventory?.by === "api") wanted.add(recordKey(inventories, inventory.id));
        }
      }
    } finally {
      for (const pass of passes) pass.return?.();
    }
    return copy;
  }

  protected entry(key: string): Entry | undefined {
    const json = this.#json.get(key);
    return json === undefined ? undefined : { value: JSON.parse(json), revision: 0 };
  }

  protected *entries(prefix: string): Iterable<[string, Entry]> {
    for (const [key, json] of this.#json)
      if (key.startsWith(prefix)) yield [key, { value: JSON.parse(json), revision: 0 }];
  }
}
