import { uuidKey } from "../../net/client.js";
import type { Reader } from "../../store/table.js";
import { configuration, isGuarded, machines, retiredMacs, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";

/** Declaring a machine approves it, unless that only took over a record that was waiting for approval. */
export const vouchedFor = (machine: MachineRecord): boolean =>
  Boolean(machine.approved || (machine.declared && !machine.unvouched));

export function isApproved(registry: Registry, machine: MachineRecord): boolean {
  return vouchedFor(machine) || registry.settings.enrollment === "open";
}

/**
 * The name of the machine of which this record is probably another NIC. Firmware that gets no boot file on one NIC
 * tries the next, so without this a machine would be reinstalled through a MAC that nobody has seen.
 */
export function twinOf(reader: Reader, machine: MachineRecord): string | undefined {
  const uuid = uuidKey(machine.boot?.uuid);
  if (uuid === undefined || vouchedFor(machine)) return undefined;
  const other = [...reader.list(machines, { index: "uuid", prefix: `${uuid}/`, limit: 2 })].find(
    ({ id }) => id !== machine.id,
  );
  // Separate machines may share a UUID, and once both have run, one's Run is no reason to stop the other.
  const twin = other && (isGuarded(other) || !machine.chosen) ? other : undefined;
  const anyRetired = !twin && reader.get(configuration, "retired");
  const [retired] = anyRetired ? reader.list(retiredMacs, { index: "uuid", prefix: `${uuid}/`, limit: 1 }) : [];
  return twin?.spec.name ?? retired?.id;
}
