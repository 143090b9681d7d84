import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";

/** A sandbox may hide the table, which is no reason to leave a client unanswered. */
const TABLE = "/proc/net/arp";
const ARP_COMPLETE = 0x2;

function macIn(table: string, address: string, device?: string): string | undefined {
  const rows = table.split("\n").flatMap((line) => (line.startsWith(`${address} `) ? [line.split(/\s+/)] : []));
  return rows.find(([, , flags, , , name]) => name === (device ?? name) && Number(flags) & ARP_COMPLETE)?.[3];
}

/**
 * The MAC that the kernel last saw at an address. A full table takes a millisecond to read. Requests that waited for it
 * would lose their turns in `pace`, and then go on all at once.
 */
export function neighbourAt(address: string): string | undefined {
  try {
    return macIn(readFileSync(TABLE, "latin1"), address);
  } catch {
    return undefined;
  }
}

/** The same on one interface, and read on another thread, for DHCP. */
export const neighbourOn = async (device: string, address: string): Promise<string | undefined> =>
  macIn(await readFile(TABLE, "latin1").catch(() => ""), address, device);
