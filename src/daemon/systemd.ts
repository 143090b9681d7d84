import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Logger } from "pino";

/** Ends the start of a unit with `Type=notify`. Its socket takes Unix datagrams, which Node can't send. */
export async function notifyReady(log: Logger): Promise<void> {
  try {
    await promisify(execFile)("systemd-notify", ["--ready"]);
  } catch (error) {
    log.warn("can't tell systemd that the daemon is ready: %s", (error as Error).message);
  }
}
