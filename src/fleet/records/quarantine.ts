import type { Reader } from "../../store/table.js";
import { configuration, type MachineRecord } from "./index.js";

/**
 * A backup is older than the world: a machine that it shows as blank, or doesn't show at all, may have been installed
 * since. So a restore puts the whole site in quarantine, machines that have yet to be seen or declared included.
 */
export const inQuarantine = (reader: Reader): boolean => reader.get(configuration, "quarantine") !== undefined;

export const isQuarantined = (reader: Reader, machine: MachineRecord): boolean =>
  !machine.lifecycle.unquarantined && inQuarantine(reader);
