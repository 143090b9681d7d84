import type { BigIntStats } from "node:fs";
import { LRUCache } from "lru-cache";
import { type Content, contentOf } from "./content.js";
import { openRegularFile, statRegularFile } from "./disk-file.js";

const DEFAULT_MAX_BYTES = 256 * 2 ** 20;
/** Roughly what an entry costs beside its bytes, so that empty files count too. */
const ENTRY_BYTES = 256;
/** File times advance in ticks. A file that changed within the last one could change again and look the same. */
export const SETTLE_MS = 50;

/** Bytes that may be kept: the whole or a part of one version of a file. */
interface Source {
  readonly path: string;
  readonly stats: BigIntStats;
  readonly key: string;
  readonly size: number;
  /** Resolves to the count, or to undefined if the file has gone. */
  readonly fill: (bytes: Buffer) => Promise<number | undefined>;
}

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
    if (!stats) return undefined;
    const fill = async (bytes: Buffer): Promise<number | undefined> => {
      const file = await openRegularFile(path);
      if (!file) return undefined;
      return file.read(bytes, 0).finally(() => file.close());
    };
    const source = { path, stats, key: versionOf(stats), size: Number(stats.size), fill };
    return (await this.borrow(source)) ?? openRegularFile(path);
  }

  /**
   * A copy in memory of `content`, which is one part of a file, such as a file inside an ISO. `part` is its key within
   * that file. Undefined if it must be read from disk. `content` is left open.
   */
  openPart(path: string, stats: BigIntStats, part: string, content: Content): Promise<Content | undefined> {
    const key = `${versionOf(stats)} ${part}`;
    return this.borrow({ path, stats, key, size: content.size, fill: (bytes) => content.read(bytes, 0) });
  }

  private async borrow(source: Source): Promise<Content | undefined> {
    const { key, size, stats } = source;
    const loan = this.loans.get(key) ?? this.lend(source);
    if (!loan) return undefined;

    loan.borrowers++;
    let returned = false;
    const close = (): Promise<void> => {
      if (!returned && --loan.borrowers === 0) {
        this.loans.delete(key);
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

  private lend(source: Source): Loan | undefined {
    const { key, size, stats } = source;
    if (!isSettled(stats) || size > this.maxBytes / 4 || this.lentBytes + size > this.maxBytes) return undefined;
    const loan = { bytes: this.load(source), borrowers: 0 };
    this.loans.set(key, loan);
    this.lentBytes += size;
    return loan;
  }

  /** Undefined if the file changed while it was read. */
  private async load({ path, stats, key, size, fill }: Source): Promise<Buffer | undefined> {
    const kept = this.kept.get(key);
    if (kept) return kept;

    // A slice of Node's shared pool would keep the whole pool alive.
    const bytes = Buffer.allocUnsafeSlow(size);
    const count = await fill(bytes);
    const after = await statRegularFile(path);
    if (count !== size || !after || versionOf(after) !== versionOf(stats)) return undefined;
    this.kept.set(key, bytes);
    return bytes;
  }
}

/** Whether any further write would give the file another version. */
export const isSettled = (stats: BigIntStats): boolean => Math.abs(Date.now() - Number(stats.ctimeMs)) >= SETTLE_MS;

/** `cp -p` and rsync restore mtime, but nothing restores ctime. */
export function versionOf(stats: BigIntStats): string {
  return [stats.dev, stats.ino, stats.size, stats.mtimeNs, stats.ctimeNs].join(":");
}
