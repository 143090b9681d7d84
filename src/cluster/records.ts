import type { Table } from "../store/table.js";

/** How far the daemon's own time had got, for the next daemon to go on from. */
export interface ClockRecord {
  readonly id: "mark";
  readonly time: number;
  /** Which boot of the host that was in, and how far into it. */
  readonly boot?: string;
  readonly uptime: number;
  /** How far the system's clock was ahead of `time`. */
  readonly skew?: number;
}

export const clocks: Table<ClockRecord> = { name: "clock", indexes: {} };

/** A running daemon that shares the store. It writes this anew every second. */
export interface DaemonRecord {
  readonly id: string;
  /** The daemons' own time, as it has it. */
  readonly time: number;
  readonly addresses: readonly string[];
  /** The settings in which all daemons should agree, as words. */
  readonly serves: string;
}

export const daemons: Table<DaemonRecord> = { name: "daemon", indexes: {} };
/** Each address at which a daemon has shared the store. Its host keeps that while the daemon is stopped. */
export const daemonAddresses: Table<{ readonly id: string }> = { name: "daemon-address", indexes: {} };
export const leaders: Table<{ readonly id: "leader"; readonly daemon: string }> = { name: "leader", indexes: {} };
/** A daemon writes one to wait for the leader, which deletes it after acting on every earlier commit. */
export const syncRequests: Table<{ readonly id: string }> = { name: "errand", indexes: {} };

/** These tables say who is running now, so a backup leaves them out. */
export const EPHEMERAL_TABLES = [daemons, leaders, syncRequests];
