import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { constants } from "node:fs/promises";
import { eventually } from "../../support/daemon.js";

/**
 * Traces every thread of a process that the test started. Resolves to the way to let go, which gives the trace. Its
 * `soFar` gives that without letting go.
 */
export async function strace(t, pid, ...options) {
  const tracer = spawn("setpriv", ["--pdeathsig", "KILL", "strace", "-f", "-p", String(pid), ...options]);
  t.teardown(() => tracer.kill("SIGKILL"));
  let trace = "";
  tracer.stderr.setEncoding("utf8").on("data", (text) => (trace += text));
  const closed = once(tracer, "close");
  await eventually(() => {
    if (tracer.exitCode !== null) throw new Error(`strace ended: ${trace}`);
    return trace.includes(" attached");
  });
  const detach = async (signal: NodeJS.Signals = "SIGTERM") => {
    tracer.kill(signal);
    await closed;
    return trace;
  };
  return Object.assign(detach, { soFar: () => trace });
}

/** The descriptor through which LMDB writes its meta pages: a write to it returns only once it is on disk. */
export function syncingDescriptor(pid, file) {
  return readdirSync(`/proc/${pid}/fd`).find((fd) => {
    try {
      const [, flags] = /^flags:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/fdinfo/${fd}`, "utf8"));
      return readlinkSync(`/proc/${pid}/fd/${fd}`).endsWith(file) && parseInt(flags, 8) & constants.O_DSYNC;
    } catch {
      return false;
    }
  });
}
