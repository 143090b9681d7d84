// Which addresses a machine has, and when it was last heard from.
import type { EventType } from "../../resources/event-types.js";
import type { MachineSummary } from "../../resources/status.js";
import { isoTime } from "../../store/clock.js";
import { inForce } from "../leases/leases.js";
import { LAST_SEEN_STEP_MS } from "../netboot/dhcp-request.js";
import { fixedAddressesOf, holderKey, leases, macsOf, type LeaseRecord, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";

/** Only a request of the machine's own causes these. */
// prettier-ignore
const SIGNS_OF_LIFE = new Set<string>([
  "offered", "released", "declined", "file", "script", "menu", "kernel", "config", "not-ready", "step-taken", "written",
] satisfies EventType[]);

function leasesOf({ db }: Registry, machine: MachineRecord): LeaseRecord[] {
  if (machine.lastSeen === undefined) return [];
  return macsOf(machine).flatMap((mac) => [...db.list(leases, { index: "holder", prefix: holderKey(mac, "") })]);
}

/** The machine's addresses, each with the NIC that has it. Those that are in use come first. */
export function addressesOf(registry: Registry, machine: MachineRecord): MachineSummary["addresses"] {
  const { clock } = registry;
  const { address, presence } = machine;
  const fixed = fixedAddressesOf(machine);
  const isFixed = (ip: string): boolean => fixed.some((one) => one.ip === ip);
  const own = leasesOf(registry, machine);
  const leased = own.filter((lease) => inForce(lease, clock()));
  const observed = address && presence && registry.networkOf(machine)?.mode === "proxy" && !isFixed(address);
  return [
    ...leased.map(({ ip, mac, expires }) => {
      return { ip, mac, state: isFixed(ip) ? "fixed" : "leased", expires: isoTime(expires, clock) } as const;
    }),
    ...(observed ? [{ ip: address, mac: presence.mac, state: "observed" } as const] : []),
    ...fixed.flatMap(({ ip, mac }) =>
      leased.some((one) => one.ip === ip) ? [] : ({ ip, mac, state: "fixed" } as const),
    ),
    ...own.flatMap(({ ip, mac, expires }) =>
      isFixed(ip) || leased.some((one) => one.ip === ip)
        ? []
        : ({ ip, mac, state: "ended", expires: isoTime(expires, clock) } as const),
    ),
  ];
}

/** The record's own time moves only now and then, to spare DHCP a write. Its leases and its timeline tell the rest. */
export function lastSeenOf(registry: Registry, machine: MachineRecord): string | undefined {
  const { db, clock, events } = registry;
  const { lastSeen, inventory } = machine;
  const grants = leasesOf(registry, machine)
    .flatMap(({ ip, state, expires }) => (state === "Active" ? expires - (registry.networkAt(ip)?.leaseMs ?? NaN) : []))
    // A later one would have moved the record's time, so it is of another `leaseTime` than today's.
    .filter((time) => time <= Math.min(clock(), (lastSeen ?? 0) + LAST_SEEN_STEP_MS));
  const stored = [lastSeen, inventory?.by === "agent" ? inventory.taken : undefined, ...grants];
  return [
    ...stored.flatMap((time) => (time === undefined ? [] : isoTime(time, clock))),
    ...events.timelines.of(db, macsOf(machine)).flatMap(({ type, time }) => (SIGNS_OF_LIFE.has(type) ? time : [])),
  ]
    .sort()
    .at(-1);
}
