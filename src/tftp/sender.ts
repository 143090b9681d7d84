import { closeSync, writeSync } from "node:fs";
import { Worker } from "node:worker_threads";
import koffi from "koffi";
import type { Content } from "../assets/content.js";
import { connectedUdp, openEventFd } from "../net/libc.js";
import type { Negotiated } from "./negotiate.js";
import type { Ending, Sending, TransferHost } from "./transfer.js";

/** A smaller file is sent sooner than the thread starts. */
const MIN_BYTES = 64 * 1024;
/** The thread takes about 10 MB. */
const IDLE_MS = 30_000;
const WAKE_UP = Buffer.from(BigUint64Array.of(1n).buffer);

export type Command = { readonly id: number; readonly fd: number } & (
  | { readonly kind: "send"; readonly address: bigint; readonly size: number; readonly negotiated: Negotiated }
  | { readonly kind: "started" }
  | { readonly kind: "state" }
  | { readonly kind: "end"; readonly ending: Ending; readonly errorPacket?: Uint8Array }
);

export type Report = { readonly id: number } & (
  | { readonly kind: "starting" }
  | { readonly kind: "state"; readonly stalled: boolean }
  | { readonly kind: "ended"; readonly ending: Ending; readonly whole: boolean }
);

type Hooks = Pick<TransferHost, "starting" | "ended">;

interface Delegated {
  readonly fd: number;
  /** The thread reads these bytes in place, so they must be kept alive until it has finished. */
  readonly bytes: Buffer;
  readonly hooks: Hooks;
  readonly asking: ((underWay: boolean) => void)[];
  /** A failure on this thread. It is kept here, since not every error can be posted to another. */
  failure?: Ending;
}

/**
 * Sends files in lock step from a thread of its own. There a block costs three system calls, and no turn of the
 * event loop that DHCP needs.
 */
export class Sender {
  readonly #delegated = new Map<number, Delegated>();
  #thread: { readonly worker: Worker; readonly wakeFd: number } | undefined;
  #idle: NodeJS.Timeout | undefined;
  #count = 0;

  constructor(private readonly minBytes = MIN_BYTES) {}

  /** Undefined for a transfer that isn't for this thread. `local` is the address to send from. */
  send(
    { bytes }: Content,
    negotiated: Negotiated,
    local: string,
    client: { address: string; port: number },
    hooks: Hooks,
  ): Sending | undefined {
    if (process.platform !== "linux" || !bytes || bytes.length < this.minBytes || negotiated.windowSize > 1)
      return undefined;
    const fd = connectedUdp(local, client.address, client.port);
    try {
      this.#thread ??= this.#start();
    } catch (error) {
      closeSync(fd);
      throw error;
    }
    clearTimeout(this.#idle);
    const id = ++this.#count;
    const delegated: Delegated = { fd, bytes, hooks, asking: [] };
    this.#delegated.set(id, delegated);
    return {
      start: () => this.#post({ kind: "send", id, fd, address: koffi.address(bytes), size: bytes.length, negotiated }),
      end: (ending, errorPacket) => this.#end(id, delegated, ending, errorPacket),
      isUnderWay: () =>
        new Promise((resolve) => {
          if (!this.#delegated.has(id)) return resolve(false);
          delegated.asking.push(resolve);
          this.#post({ kind: "state", id, fd });
        }),
    };
  }

  #start(): { worker: Worker; wakeFd: number } {
    const wakeFd = openEventFd();
    const worker = new Worker(new URL("sender-thread.js", import.meta.url), {
      workerData: wakeFd,
      resourceLimits: { maxYoungGenerationSizeMb: 4 },
    });
    let error: unknown;
    worker.on("error", (cause) => (error = cause));
    worker.on("message", (report: Report) => this.#hear(report));
    worker.on("exit", () => {
      closeSync(wakeFd);
      if (this.#thread?.worker !== worker) return;
      this.#thread = undefined;
      for (const id of [...this.#delegated.keys()])
        this.#hear({ kind: "ended", id, ending: { kind: "failed", error }, whole: false });
    });
    return { worker, wakeFd };
  }

  /** A socket is closed only here, after its last command, so the thread never takes a later one's number for it. */
  #post(command: Command): void {
    if (!this.#thread || !this.#delegated.has(command.id)) return;
    this.#thread.worker.ref();
    this.#thread.worker.postMessage(command);
    writeSync(this.#thread.wakeFd, WAKE_UP);
  }

  #end(id: number, delegated: Delegated, ending: Ending, errorPacket?: Buffer): void {
    if (ending.kind === "failed") delegated.failure = ending;
    const told = ending.kind === "failed" ? { ...ending, error: undefined } : ending;
    this.#post({ kind: "end", id, fd: delegated.fd, ending: told, errorPacket });
  }

  #hear(report: Report): void {
    const { id } = report;
    const delegated = this.#delegated.get(id);
    if (!delegated) return;
    const { fd, hooks, asking } = delegated;
    if (report.kind === "starting") {
      hooks.starting().then(
        () => this.#post({ kind: "started", id, fd }),
        (error: unknown) => this.#end(id, delegated, { kind: "failed", error }),
      );
    } else if (report.kind === "state") {
      asking.shift()?.(!report.stalled);
    } else {
      this.#delegated.delete(id);
      closeSync(fd);
      if (this.#delegated.size === 0) this.#stopWhenIdle();
      hooks.ended(delegated.failure ?? report.ending, report.whole);
      for (const answer of asking) answer(false);
    }
  }

  #stopWhenIdle(): void {
    this.#thread?.worker.unref();
    this.#idle = setTimeout(() => {
      void this.#thread?.worker.terminate();
      this.#thread = undefined;
    }, IDLE_MS).unref();
  }
}
