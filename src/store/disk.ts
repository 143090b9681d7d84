import { randomBytes } from "node:crypto";
import { rm, writeFile } from "node:fs/promises";
import { getSystemErrorMap } from "node:util";

/** A full disk still takes a small commit into pages that were freed, which would pass for recovery. */
const ROOM_BYTES = 2 ** 20;

/** Rejects unless a file of 1 MiB can be written and synced there. The bytes are random, since some disks compress. */
export async function tryDisk(path: string): Promise<void> {
  try {
    await writeFile(path, randomBytes(ROOM_BYTES), { mode: 0o600, flush: true });
  } finally {
    await rm(path, { force: true });
  }
}

/**
 * Describes an error of Node's or lmdb's without a path or an offset, so the text is safe to show and the same each
 * time.
 */
export function causeOf(error: unknown): string {
  const { errno, code, message } = error as { errno?: number; code?: unknown; message: string };
  const [name, meaning] = getSystemErrorMap().get(errno ?? -Number(code)) ?? [];
  return name ? `${meaning} (${name})` : (/^MDB_\w+/.exec(message)?.[0] ?? "LMDB refused the write");
}
