// Debian's packages for the daemon. The work is done in another process, which costs the daemon no time or memory.
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ArchiveSettings, DebianArch, Reporter } from "./archive.js";
import { runSubprocess } from "./subprocess.js";

const CHILD = new URL("packages-child.js", import.meta.url);

/** By each package's name, the paths of the files to take from it, such as `usr/lib/ipxe/ipxe.efi`. */
export type Wanted = Readonly<Record<string, readonly string[]>>;

export interface PackageFiles {
  readonly version: string;
  /** The files' contents, by path. A symlink gives the file that it leads to. */
  readonly files: Readonly<Record<string, Uint8Array>>;
}

export interface FetchOptions extends Partial<Reporter> {
  /** The daemon's config will do. */
  readonly settings: ArchiveSettings;
  readonly signal: AbortSignal;
}

export interface FetchTask {
  readonly arch: DebianArch;
  readonly wanted: Wanted;
  readonly settings: ArchiveSettings;
  readonly scratch: string;
}

const ignore = (): void => undefined;

/**
 * Small files from the current versions of packages, verified, by each package's name. Every call reads the archive's
 * index, of 10 MB. A package of which no file is wanted isn't downloaded.
 */
export async function fetchPackageFiles(
  arch: DebianArch,
  wanted: Wanted,
  { settings: { mirrors, debian }, signal, say = ignore, warn = ignore }: FetchOptions,
): Promise<Record<string, PackageFiles>> {
  const scratch = await mkdtemp(join(tmpdir(), "bootsmith-packages-"));
  try {
    const task: FetchTask = { arch, wanted, settings: { mirrors, debian }, scratch };
    return await runSubprocess(CHILD, task, { signal, say, warn });
  } finally {
    await rm(scratch, { recursive: true, force: true });
  }
}
