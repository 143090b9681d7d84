import { closeSync, fstatSync, openSync, readSync, statSync, type BigIntStats } from "node:fs";
import { resolve } from "node:path";

/** Enough of a meta page for its roots and its transaction's number. */
const META_BYTES = 256;

/** What is written to the open file now wouldn't be there at the next start. */
export class FileReplaced extends Error {
  constructor() {
    super("its file has been deleted or replaced. Put it back, or stop the daemon and restore a backup");
  }
}

/** Tells whether a path still leads to the LMDB file that was opened, as this process last left it. */
export class FileIdentity {
  readonly #path: string;
  readonly #pageBytes: number;
  readonly #fd: number;
  readonly #opened: BigIntStats;
  #metas: Buffer;

  constructor(path: string, pageBytes: number) {
    this.#path = resolve(path);
    this.#pageBytes = pageBytes;
    this.#fd = openSync(path, "r");
    this.#opened = fstatSync(this.#fd, { bigint: true });
    this.#metas = this.#readMetas();
  }

  /** False once the file, or a folder above it, has been deleted or renamed. */
  get isInPlace(): boolean {
    const found = statSync(this.#path, { bigint: true, throwIfNoEntry: false });
    return found?.ino === this.#opened.ino && found.dev === this.#opened.dev;
  }

  /** Also false once it has been overwritten, as by `cp`, which keeps the inode. */
  get isIntact(): boolean {
    return this.isInPlace && this.#readMetas().equals(this.#metas);
  }

  /** Call it after each of this process's own writes. */
  noteWrite(): void {
    this.#metas = this.#readMetas();
  }

  close(): void {
    closeSync(this.#fd);
  }

  #readMetas(): Buffer {
    const metas = Buffer.alloc(2 * META_BYTES);
    for (const page of [0, 1]) readSync(this.#fd, metas, page * META_BYTES, META_BYTES, page * this.#pageBytes);
    return metas;
  }
}
