import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { lstatSync, renameSync, writeFileSync } from "node:fs";
import { chmod, lstat, mkdir, mkdtemp, readdir } from "node:fs/promises";
import { getPriority, hostname, setPriority, tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { DISCOVERY } from "../fleet/rules/discovery.js";
import { type Architecture, ARCHITECTURE_NAMES } from "./architecture.js";
import { runTool } from "./tool.js";

const CHILD = fileURLToPath(new URL("build-child.js", import.meta.url));
const NICER_BY = 10;

export const IMAGE_FILES = ["vmlinuz", "initrd.img"];

/** Lets the daemon win the CPU, and makes the build the first to go if memory runs out. */
function demote(pid: number): void {
  const nice = Math.min(getPriority() + NICER_BY, 19);
  const attempts = [
    () => setPriority(pid, nice),
    // Linux may schedule each session as a group, and the build has a session of its own.
    () => writeFileSync(`/proc/${pid}/autogroup`, String(nice)),
    () => writeFileSync(`/proc/${pid}/oom_score_adj`, "1000"),
  ];
  for (const attempt of attempts) {
    try {
      attempt();
    } catch {
      // Not every host allows each, and the build works without them.
    }
  }
}

async function runChild(args: string[], stop: AbortSignal, onProgress: (line: string) => void): Promise<void> {
  stop.throwIfAborted();
  // It leads a process group, so that apt and xz can be ended with it.
  const child = spawn(process.execPath, [CHILD, ...args], { detached: true });
  const { pid } = child;
  if (pid === undefined) throw (await once(child, "error"))[0];
  const killGroup = (): void => {
    try {
      process.kill(-pid, "SIGKILL");
    } catch {
      // All of them have ended.
    }
  };
  demote(pid);
  stop.addEventListener("abort", killGroup);
  child.once("exit", () => {
    stop.removeEventListener("abort", killGroup);
    killGroup();
  });
  createInterface({ input: child.stdout }).on("line", onProgress);
  const [complaint] = await Promise.all([text(child.stderr), once(child, "close")]);
  stop.throwIfAborted();
  if (child.signalCode) throw new Error(`the build was ended by ${child.signalCode}, perhaps for lack of memory`);
  if (child.exitCode !== 0) throw new Error(complaint);
}

/** Builds images in another process, one at a time, so that the daemon spends neither time nor memory on them. */
export class BuildProcess {
  /** In the names of temporary folders. Only one daemon has a data folder, so no other's build is taken for a leftover. */
  readonly #mark: string;

  constructor(
    private readonly assets: string,
    dataFolder: string,
  ) {
    this.#mark = createHash("sha256").update(`${hostname()} ${dataFolder}`).digest("hex").slice(0, 12);
  }

  folderOf(arch: Architecture): string {
    return join(this.assets, DISCOVERY, arch);
  }

  /** Replaces no file. */
  async build(arch: Architecture, stop: AbortSignal, onProgress: (line: string) => void): Promise<void> {
    const draft = this.#draftOf(arch);
    try {
      this.#refuseToReplace(arch);
      // Fail before the download, not after it.
      await mkdir(draft, { recursive: true });
      const scratch = await mkdtemp(join(tmpdir(), this.#scratchPrefix));
      // Run by root, apt downloads as a user of its own.
      await chmod(scratch, 0o755);
      await runChild([arch, scratch, draft], stop, onProgress);
      this.#refuseToReplace(arch);
      for (const name of IMAGE_FILES) renameSync(join(draft, name), join(this.folderOf(arch), name));
    } finally {
      await this.clear();
    }
  }

  /** Removes this daemon's temporary folders, including those that a crash left. Never fails. */
  async clear(): Promise<void> {
    const names = await readdir(tmpdir()).catch(() => []);
    const scratches = names.filter((name) => name.startsWith(this.#scratchPrefix)).map((name) => join(tmpdir(), name));
    for (const folder of [...scratches, ...ARCHITECTURE_NAMES.map((arch) => this.#draftOf(arch))]) {
      const stats = await lstat(folder).catch(() => undefined);
      if (!stats || stats.uid !== process.getuid?.()) continue;
      // Node's own rm would put thousands of files in the thread pool's queue, ahead of the store's commits.
      await runTool("remove a temporary folder", "rm", ["-rf", "--", folder]).catch(() => undefined);
    }
  }

  get #scratchPrefix(): string {
    return `bootsmith-discovery-${this.#mark}-`;
  }

  /** On the image's own file system, under a name that isn't served. */
  #draftOf(arch: Architecture): string {
    return join(this.folderOf(arch), `.partial-${this.#mark}`);
  }

  #refuseToReplace(arch: Architecture): void {
    const folder = this.folderOf(arch);
    const existing = IMAGE_FILES.filter((name) => lstatSync(join(folder, name), { throwIfNoEntry: false }));
    if (existing.length === 0) return;
    const files = existing.join(" and ");
    throw new Error(`${folder} has ${files} but no usable image. Delete ${files} to let the daemon build`);
  }
}
