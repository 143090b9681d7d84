import { closeSync, writeSync } from "node:fs";
import { Worker } from "node:worker_threads";
import koffi from "koffi";
import type { Content } from "../assets/content.js";
import { connectedUdp, openDoorbell } from "../net/libc.js";
import type { Terms } from "./negotiate.js";
import type { Ending, Sending, TransferHost } from "./transfer.js";

/** A smaller file is sent sooner than the thread starts. */
const MIN_BYTES = 64 * 1024;
/** The thread takes about 10 MB. */
const IDLE_MS = 30_000;
const RING = Buffer.from(BigUint64Array.of(1n).buffer);

export type Order = { readonly id: number; readonly fd: number } & (
  | { readonly kind: "send"; readonly address: bigint; readonly size: number; readonly terms: Terms }
  | { readonly kind: "started" }
  | { readonly kind: "state" }
  | { readonly kind: "end"; readonly ending: Ending; readonly farewell?: Uint8Array }
);

export type Report = { readonly id: number } & (
  | { readonly kind: "starting" }
  | { readonly kind: "state"; readonly stalled: boolean }
  | { readonly kind: "ended"; readonly ending: Ending; readonly whole: boolean }
);

type Hooks = Pick<TransferHost, "starting" | "ended">;

interface Loan {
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
  readonly #loans = new Map<number, Loan>();
  #thread: { readonly worker: Worker; readonly doorbell: number } | undefined;
  #idle: NodeJS.Timeout | undefined;
  #count = 0;

  constructor(private readonly minBytes = MIN_BYTES) {}

  /** Undefined for a transfer that isn't for this thread. `local` is the address to send from. */
  send(
    { bytes }: Content,
    terms: Terms,
    local: string,
    client: { address: string; port: number },
    hooks: Hooks,
  ): Sending | undefined {
    if (process.platform !== "linux" || !bytes || bytes.length < this.minBytes || terms.windowSize > 1)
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
    const loan: Loan = { fd, bytes, hooks, asking: [] };
    this.#loans.set(id, loan);
    return {
      start: () => this.#order({ kind: "send", id, fd, address: koffi.address(bytes), size: bytes.length, terms }),
      end: (ending, farewell) => this.#end(id, loan, ending, farewell),
      isUnderWay: () =>
        new Promise((resolve) => {
          if (!this.#loans.has(id)) return resolve(false);
          loan.asking.push(resolve);
          this.#order({ kind: "state", id, fd });
        }),
    };
  }

  #start(): { worker: Worker; doorbell: number } {
    const doorbell = openDoorbell();
    const worker = new Worker(new URL("sender-thread.js", import.meta.url), {
      workerData: doorbell,
      resourceLimits: { maxYoungGenerationSizeMb: 4 },
    });
    let error: unknown;
    worker.on("error", (cause) => (error = cause));
    worker.on("message", (report: Report) => this.#hear(report));
    worker.on("exit", () => {
      closeSync(doorbell);
      if (this.#thread?.worker !== worker) return;
      this.#thread = undefined;
      for (const id of [...this.#loans.keys()])
        this.#hear({ kind: "ended", id, ending: { kind: "failed", error }, whole: false });
    });
    return { worker, doorbell };
  }

  /** A socket is closed only here, after its last order, so the thread never takes a later one's number for it. */
  #order(order: Order): void {
    if (!this.#thread || !this.#loans.has(order.id)) return;
    this.#thread.worker.ref();
    this.#thread.worker.postMessage(order);
    writeSync(this.#thread.doorbell, RING);
  }

  #end(id: number, loan: Loan, ending: Ending, farewell?: Buffer): void {
    if (ending.kind === "failed") loan.failure = ending;
    const told = ending.kind === "failed" ? { ...ending, error: undefined } : ending;
    this.#order({ kind: "end", id, fd: loan.fd, ending: told, farewell });
  }

  #hear(report: Report): void {
    const { id } = report;
    const loan = this.#loans.get(id);
    if (!loan) return;
    const { fd, hooks, asking } = loan;
    if (report.kind === "starting") {
      hooks.starting().then(
        () => this.#order({ kind: "started", id, fd }),
        (error: unknown) => this.#end(id, loan, { kind: "failed", error }),
      );
    } else if (report.kind === "state") {
      asking.shift()?.(!report.stalled);
    } else {
      this.#loans.delete(id);
      closeSync(fd);
      if (this.#loans.size === 0) this.#rest();
      hooks.ended(loan.failure ?? report.ending, report.whole);
      for (const answer of asking) answer(false);
    }
  }

  #rest(): void {
    this.#thread?.worker.unref();
    this.#idle = setTimeout(() => {
      void this.#thread?.worker.terminate();
      this.#thread = undefined;
    }, IDLE_MS).unref();
  }
}
