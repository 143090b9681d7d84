import { readFile } from "node:fs/promises";

const ARP_COMPLETE = 0x2;

/** The MAC that the kernel last saw at an address, on one interface or on any. */
export async function neighbourAt(address: string, device?: string): Promise<string | undefined> {
  // A sandbox may hide the table, which is no reason to leave a client unanswered.
  const table = await readFile("/proc/net/arp", "latin1").catch(() => "");
  const rows = table.split("\n").map((line) => line.split(/\s+/));
  return rows.find(
    ([ip, , flags, , , name]) => ip === address && name === (device ?? name) && Number(flags) & ARP_COMPLETE,
  )?.[3];
}
