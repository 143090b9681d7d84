import type { Reader } from "../../store/table.js";
import { configuration, hasSystem, machines, retiredMacs, stakeOf, type MachineRecord } from "../records/index.js";
import { inventoryOf } from "../rules/matches.js";

export interface Twin {
  readonly name: string;
  /** Its own inventory might show that it is a separate machine, as the other's lacks its NIC. */
  readonly inventoryMayTell: boolean;
}

function yieldsTo({ lifecycle }: MachineRecord, stake: ReturnType<typeof stakeOf>): boolean {
  // Separate machines may share a UUID. Once one is declared, or has run, only a disk to lose is a reason to stop it.
  if (lifecycle.approval === "approved") return stake === "disk";
  return stake !== "work" || !lifecycle.chosen;
}

/**
 * True if the machine has none of the other's NICs. A USB adapter could explain that, so its disks must also be blank.
 */
function isToldApart(reader: Reader, machine: MachineRecord, other: MachineRecord): boolean {
  const nics = machine.lifecycle.disk === "blank" ? inventoryOf(reader, machine)?.nics : undefined;
  return nics !== undefined && !nics.some(({ mac }) => mac !== undefined && other.spec.macs.includes(mac));
}

/**
 * The machine of which this record is probably another NIC. Firmware that gets no boot file on one NIC tries the next,
 * so without this a machine would be installed again through its other MAC.
 */
export function twinOf(reader: Reader, machine: MachineRecord): Twin | undefined {
  const { approval, uuids = [] } = machine.lifecycle;
  if (approval === "separate" || hasSystem(machine.lifecycle)) return undefined;
  for (const uuid of uuids) {
    const sharing = { index: "uuid", prefix: `${uuid}/`, limit: 2 } as const;
    const other = [...reader.list(machines, sharing)].find(({ id }) => id !== machine.id);
    if (other && yieldsTo(machine, stakeOf(other)) && !isToldApart(reader, machine, other))
      return {
        name: other.spec.name,
        inventoryMayTell: other.inventory?.by === "agent" && machine.inventory?.by !== "agent",
      };
    const [retired] = reader.get(configuration, "retired") ? reader.list(retiredMacs, sharing) : [];
    if (retired) return { name: retired.id, inventoryMayTell: false };
  }
  return undefined;
}
