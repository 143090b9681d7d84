import type { Reader } from "../../store/table.js";
import { configuration, hasSystem, machines, retiredMacs, stakeOf, type MachineRecord } from "../records/index.js";

function yieldsTo({ lifecycle }: MachineRecord, stake: ReturnType<typeof stakeOf>): boolean {
  // Separate machines may share a UUID. Once one is declared, or has run, only a disk to lose is a reason to stop it.
  if (lifecycle.approval === "approved") return stake === "disk" && !hasSystem(lifecycle);
  return stake !== "work" || !lifecycle.chosen;
}

/**
 * The name of the machine of which this record is probably another NIC. Firmware that gets no boot file on one NIC
 * tries the next, so without this a machine would be installed again through its other MAC.
 */
export function twinOf(reader: Reader, machine: MachineRecord): string | undefined {
  const { approval, uuids = [] } = machine.lifecycle;
  if (approval === "separate") return undefined;
  for (const uuid of uuids) {
    const sharing = { index: "uuid", prefix: `${uuid}/`, limit: 2 } as const;
    const other = [...reader.list(machines, sharing)].find(({ id }) => id !== machine.id);
    if (other && yieldsTo(machine, stakeOf(other))) return other.spec.name;
    const [retired] = reader.get(configuration, "retired") ? reader.list(retiredMacs, sharing) : [];
    if (retired && yieldsTo(machine, "disk")) return retired.id;
  }
  return undefined;
}
