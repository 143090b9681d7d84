// The client half of the `tftp` package, which ships no types.
declare module "tftp" {
  import type { Readable } from "node:stream";

  export interface ClientOptions {
    host?: string;
    port?: number;
    /** 1468 by default. */
    blockSize?: number;
    /** 4 by default. The client doesn't put a window's blocks back in order, so use 1 where packets may be reordered. */
    windowSize?: number;
    /** 3 by default. */
    retries?: number;
    /** In milliseconds, 3000 by default. It also goes out as the `timeout` option, so keep it above 255. */
    timeout?: number;
  }

  /** What the "stats" event carries, once the options are settled. */
  export interface Stats {
    /** Null if the server gave no `tsize`. */
    size: number | null;
    blockSize: number;
    windowSize: number;
  }

  /**
   * It emits "close" before "end" or "error", which `for await` and `pipeline` take for a premature close: listen for
   * "data", "end" and "error". A server's error has the message "(Server) " and the server's text, and no code.
   */
  export interface GetStream extends Readable {
    /** Sends the server an error, and emits "abort". */
    abort(reason?: string | Error): void;
  }

  export interface Client {
    /** Throws if `name` starts with `..` or isn't ASCII. */
    createGetStream(name: string): GetStream;
  }

  const tftp: { createClient(options?: ClientOptions): Client };
  export default tftp;
}
