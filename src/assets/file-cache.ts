import type { BigIntStats } from "node:fs";
import { LRUCache } from "lru-cache";
import { type Content, contentOf } from "./content.js";
import { openRegularFile, statRegularFile } from "./disk-file.js";

const DEFAULT_MAX_BYTES = 256 * 2 ** 20;
/** Roughly what an entry costs beside its bytes, so that empty files count too. */
const ENTRY_BYTES = 256;
/** File times advance in ticks. A file that changed within the last one could change again and look the same. */
export const SETTLE_MS = 50;

/** One version of a file, while it is being read or sent. */
interface Loan {
  bytes: Promise<Buffer | undefined>;
  borrowers: number;
}

/**
 * Keeps files of up to a quarter of `maxBytes` in memory. Slow clients can hold on to files that have since been
 * evicted, so the files in use have a bound of their own, also `maxBytes`. Whatever doesn't fit is read from disk.
 */
export class FileCache {
  private readonly kept: LRUCache<string, Buffer>;
  private readonly loans = new Map<string, Loan>();
  private lentBytes = 0;

  constructor(private readonly maxBytes = DEFAULT_MAX_BYTES) {
    this.kept = new LRUCache({
      maxSize: Math.max(1, maxBytes),
      sizeCalculation: (bytes) => bytes.length + ENTRY_BYTES,
    });
  }

  /** Opens a trusted absolute path, following symlinks. Undefined if it isn't a regular file. */
  async open(path: string): Promise<Content | undefined> {
    const stats = await statRegularFile(path);
    return stats && ((await this.borrow(path, stats)) ?? (await openRegularFile(path)));
  }

  private async borrow(path: string, stats: BigIntStats): Promise<Content | undefined> {
    const version = versionOf(stats);
    const size = Number(stats.size);
    const loan = this.loans.get(version) ?? this.lend(path, version, stats);
    if (!loan) return undefined;

    loan.borrowers++;
    let returned = false;
    const close = (): Promise<void> => {
      if (!returned && --loan.borrowers === 0) {
        this.loans.delete(version);
        this.lentBytes -= size;
      }
      returned = true;
      return Promise.resolve();
    };
    let bytes: Buffer | undefined;
    try {
      bytes = await loan.bytes;
    } finally {
      if (!bytes) await close();
    }
    return bytes && { ...contentOf(bytes, stats.mtime), close };
  }

  private lend(path: string, version: string, stats: BigIntStats): Loan | undefined {
    const size = Number(stats.size);
    const settled = Math.abs(Date.now() - Number(stats.ctimeMs)) >= SETTLE_MS;
    if (!settled || size > this.maxBytes / 4 || this.lentBytes + size > this.maxBytes) return undefined;
    const loan = { bytes: this.load(path, version, size), borrowers: 0 };
    this.loans.set(version, loan);
    this.lentBytes += size;
    return loan;
  }

  /** Undefined if the file changed on the way. */
  private async load(path: string, version: string, size: number): Promise<Buffer | undefined> {
    const kept = this.kept.get(version);
    if (kept) return kept;

    const file = await openRegularFile(path);
    if (!file) return undefined;
    // A slice of Node's shared pool would keep the whole pool alive.
    const bytes = Buffer.allocUnsafeSlow(size);
    const count = await file.read(bytes, 0).finally(() => file.close());
    const after = await statRegularFile(path);
    if (count < size || !after || versionOf(after) !== version) return undefined;
    this.kept.set(version, bytes);
    return bytes;
  }
}

/** `cp -p` and rsync restore mtime, but nothing restores ctime. */
export function versionOf(stats: BigIntStats): string {
  return [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join(":");
}
