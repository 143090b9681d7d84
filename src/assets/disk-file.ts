import { type BigIntStats, constants } from "node:fs";
import { open, stat, type FileHandle } from "node:fs/promises";
import type { Content } from "./content.js";

const NOT_THERE = ["ENOENT", "ENOTDIR", "ELOOP", "ENAMETOOLONG"];
/** A folder that may not be searched, such as lost+found, holds nothing that can be served. */
const OUT_OF_REACH = [...NOT_THERE, "EACCES"];

/** Undefined if the path leads nowhere. Any other failure is the operator's to hear of, and is thrown. */
export async function unlessMissing<T>(lookup: Promise<T>, codes = OUT_OF_REACH): Promise<T | undefined> {
  try {
    return await lookup;
  } catch (error) {
    if (error instanceof Error && "code" in error && codes.includes(String(error.code))) return undefined;
    throw error;
  }
}

export async function statRegularFile(path: string): Promise<BigIntStats | undefined> {
  const stats = await unlessMissing(stat(path, { bigint: true }));
  return stats?.isFile() ? stats : undefined;
}

export interface DiskFile extends Content {
  /** As it was when it was opened. */
  readonly stats: BigIntStats;
  readonly handle: FileHandle;
}

/** Reads through one handle, so a file that is replaced by a rename is still sent as it was. */
export async function openRegularFile(path: string): Promise<DiskFile | undefined> {
  // Without O_NONBLOCK, opening a FIFO would wait for a writer.
  const handle = await unlessMissing(open(path, constants.O_RDONLY | constants.O_NONBLOCK), NOT_THERE);
  if (!handle) return undefined;
  const stats = await handle.stat({ bigint: true }).catch(async (error: unknown) => {
    await handle.close();
    throw error;
  });
  if (!stats.isFile()) {
    await handle.close();
    return undefined;
  }

  const size = Number(stats.size);
  return {
    size,
    stats,
    handle,
    modified: stats.mtime,
    async read(target, position) {
      const wanted = Math.min(target.length, size - position);
      let filled = 0;
      while (filled < wanted) {
        const { bytesRead } = await handle.read(target, filled, wanted - filled, position + filled);
        if (bytesRead === 0) break;
        filled += bytesRead;
      }
      return filled;
    },
    close: () => handle.close(),
  };
}
