import { fstatSync } from "node:fs";
import { whyPublic } from "../../daemon/assets-guard.js";
import { Refusal } from "../../documents/problems.js";
import type { ServerInfo } from "../../resources/server-status.js";
import type { Client } from "./client.js";

/** A path to the file that standard output is redirected to. Where a pipe ends can't be known. */
function redirection(): string | undefined {
  const { fd } = process.stdout as { fd?: number };
  return fd !== undefined && fstatSync(fd).isFile() ? `/proc/self/fd/${fd}` : undefined;
}

/** Refuses a place for secrets that the daemon would serve. Without `path`, the place is standard output. */
export async function checkPrivateOutput(client: Client, path: string | undefined): Promise<void> {
  const place = path ?? redirection();
  if (place === undefined) return;
  // Bootsmith 0.1 doesn't name its assets folder, and must still be backed up before its upgrade.
  const { assets } = await client.call<Partial<ServerInfo>>("GET", "server");
  const exposure = assets && whyPublic(place, assets);
  if (exposure)
    throw new Refusal("invalid", `${path ?? "standard output"} ${exposure}. Nothing was written: choose another place`);
}
