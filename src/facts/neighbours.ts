import { readFile } from "node:fs/promises";

const ARP_COMPLETE = 0x2;

/** The MAC that the kernel last saw at an address, on one interface or on any. */
export async function neighbourAt(address: string, device?: string): Promise<string | undefined> {
  if (process.platform !== "linux") return undefined;
  const rows = (await readFile("/proc/net/arp", "latin1")).split("\n").map((line) => line.split(/\s+/));
  return rows.find(
    ([ip, , flags, , , name]) => ip === address && name === (device ?? name) && Number(flags) & ARP_COMPLETE,
  )?.[3];
}
