import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "../../dist/test/lab/support/wait.js";

const START_MS = 60_000;
const SAMPLE_MS = 100;

function readProc(pid, name) {
  try {
    return readFileSync(`/proc/${pid}/${name}`, "utf8");
  } catch {
    return ""; // It has ended.
  }
}

function memoryOf(pid, field) {
  return 1024 * (new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(readProc(pid, "status"))?.[1] ?? 0);
}

/** Starts a server in the servers' namespace, with its output going to a file, and watches its memory. */
export function launch({ lab, host }, name, command, { folder = lab.folder(name), cwd = folder } = {}) {
  const log = join(folder, "output.log");
  writeFileSync(log, "");
  const script = 'echo $$; cd "$1" && exec >"$2" 2>&1 && shift 2 && exec "$@"';
  const program = host.start(name, ["sh", "-c", script, "sh", cwd, log, ...command]);
  const output = () => readFileSync(log, "utf8");
  const memory = (field) => memoryOf(parseInt(program.output), field);

  const peak = { resident: 0, anonymous: 0 };
  function sample() {
    const pid = parseInt(program.output);
    // tftpd-hpa forks for each transfer. Its children share their mapped files with it, so those count once.
    const children = readProc(pid, `task/${pid}/children`).match(/\d+/g) ?? [];
    const forked = children.reduce((sum, child) => sum + memoryOf(child, "RssAnon"), 0);
    peak.resident = Math.max(peak.resident, memory("VmHWM") + forked);
    peak.anonymous = Math.max(peak.anonymous, memory("RssAnon") + forked);
    return peak;
  }
  const sampler = setInterval(sample, SAMPLE_MS).unref();
  lab.defer(() => clearInterval(sampler));

  const alive = () => {
    if (program.output && memory("VmRSS") === 0) throw new Error(`${name} ended:\n${output().slice(-2000)}`);
  };
  return {
    name,
    memory,
    peak: sample,
    /** Of the threads that it has now. */
    cpuSeconds() {
      const pid = parseInt(program.output);
      const nanoseconds = (thread) => parseInt(readProc(pid, `task/${thread}/schedstat`)) || 0;
      return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + nanoseconds(thread), 0) / 1e9;
    },
    alive,
    /** Resolves once `check` holds for the output so far. */
    ready: (check) => until(`${name} to start`, () => (alive(), check(output())), START_MS),
    /** Gives the peaks of its memory, in bytes. */
    async stop() {
      alive();
      sample();
      clearInterval(sampler);
      await program.stop();
      return peak;
    },
  };
}
