import type { Reader } from "../../store/table.js";
import { machines, type MachineRecord } from "../records/index.js";

const READ_AT_ONCE = 50;

/** Every machine, by name. It keeps no cursor open in the store, so the caller may pause anywhere. */
export function* everyMachine(reader: Reader): Generator<MachineRecord> {
  for (let after: string | undefined; ;) {
    const some = [...reader.list(machines, { index: "name", after, limit: READ_AT_ONCE })];
    if (some.length === 0) return;
    after = some.at(-1)?.spec.name;
    yield* some;
  }
}
