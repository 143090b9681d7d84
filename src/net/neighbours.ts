import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";

/** The kernel's ARP table. A sandbox may hide it, and it then counts as empty. */
const TABLE = "/proc/net/arp";
const ARP_COMPLETE = 0x2;

function macIn(table: string, address: string, device?: string): string | undefined {
  const rows = table.split("\n").flatMap((line) => (line.startsWith(`${address} `) ? [line.split(/\s+/)] : []));
  return rows.find(([, , flags, , , name]) => name === (device ?? name) && Number(flags) & ARP_COMPLETE)?.[3];
}

/**
 * The MAC that the kernel last saw at an address. The read is synchronous, so that `pace` counts it and the work after
 * it as part of the request's turn. A thousand entries take a millisecond.
 */
export function neighbourAt(address: string): string | undefined {
  try {
    return macIn(readFileSync(TABLE, "latin1"), address);
  } catch {
    return undefined;
  }
}

/** Like `neighbourAt`, but on one interface and without blocking, since DHCP's address probes aren't paced. */
export const neighbourOn = async (device: string, address: string): Promise<string | undefined> =>
  macIn(await readFile(TABLE, "latin1").catch(() => ""), address, device);
