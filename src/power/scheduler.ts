// Decides when each order of the outbox, and each poll, has its turn.
import { setTimeout as sleep } from "node:timers/promises";
import { MachineContext } from "../fleet/machine/context.js";
import { machines, powers, runs, type PowerOrder, type PowerQueue } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { Attempt } from "../fleet/switching/attempt.js";
import { armNextNetboot } from "../fleet/switching/netboots.js";
import { SettingsError, targetOf } from "../fleet/switching/settings.js";
import { Polls } from "./polls.js";

const TICK_MS = 250;
/** The least time between two passes, which leaves the event loop to DHCP. */
const PASS_GAP_MS = 10;
/** How long a device is left alone after an error that couldn't be stored. */
const ERROR_PAUSE_MS = 5000;
/** How many orders have their settings rendered in one pass. */
const SLICE = 20;

/** A limit on how many attempts begin in a second. A slow one keeps no other from beginning, and its timeout bounds how many are open. */
class Pace {
  #begun: number[] = [];

  constructor(private readonly perSecond: number) {}

  get hasRoom(): boolean {
    this.#begun = this.#begun.filter((time) => performance.now() - time < 1000);
    return this.#begun.length < this.perSecond;
  }

  begin(): void {
    this.#begun.push(performance.now());
  }
}

/** Carries out the outbox. It holds nothing that it can't work out again from the store. Only the leader acts. */
export class PowerScheduler {
  readonly #registry: Registry;
  readonly #polls: Polls;
  // Machines that start together trip breakers.
  readonly #paces = { switch: new Pace(4), read: new Pace(16), poll: new Pace(8) };
  /** Those under way, by machine. */
  readonly #attempts = new Map<string, { readonly stop: AbortController; readonly done: Promise<void> }>();
  /** A device has one attempt at a time, so that it hears a wrong password once however many machines share it. */
  readonly #busyDevices = new Set<string>();
  /** By machine: the device that its order was last found to wait for. */
  readonly #blocked = new Map<string, string>();
  /** Machines whose Runs may have come to need another netboot. */
  readonly #changed = new Set<string>();
  #isInUse = false;
  #wake = (): void => undefined;

  constructor(registry: Registry) {
    this.#registry = registry;
    this.#polls = new Polls(registry);
    const { db, election } = registry;
    const note = (id: string): void => {
      if (!election.leads) return;
      this.#changed.add(id);
      this.#wake();
    };
    db.watch(powers, (id) => {
      this.#isInUse = true;
      this.#blocked.delete(id);
      note(id);
    });
    db.watch(runs, (_id, run) => {
      if (this.#isInUse && run?.state === "Running") note(run.machine);
    });
    this.#isInUse = db.count(powers) > 0;
  }

  async run(stop: AbortSignal): Promise<void> {
    const { db, election } = this.#registry;
    stop.addEventListener("abort", () => this.#wake());
    while (!stop.aborted) {
      const woken = new Promise<void>((resolve) => (this.#wake = resolve));
      if (!election.leads) this.#abort();
      else if (!db.fault) this.#pass();
      const timer = setTimeout(this.#wake, TICK_MS);
      await woken;
      clearTimeout(timer);
      if (this.#isInUse || this.#polls.isUnderWay) await sleep(PASS_GAP_MS);
    }
    this.#abort();
    await Promise.all(Array.from(this.#attempts.values(), ({ done }) => done));
  }

  #abort(): void {
    for (const { stop } of this.#attempts.values()) stop.abort();
  }

  #warn(error: unknown): void {
    const message = `power can't be switched: ${(error as Error).message}`;
    if (!this.#registry.db.fault) this.#registry.events.emitThrottled({ type: "error", level: "warn", message });
  }

  #pass(): void {
    const registry = this.#registry;
    try {
      for (const id of this.#polls.advance()) this.#changed.add(id);
      if (this.#polls.isUnderWay) this.#wake();
      for (const id of this.#changed)
        if (registry.db.get(powers, id))
          registry.db.transact((tx) => armNextNetboot(registry, tx, id)).catch((error: unknown) => this.#warn(error));
      this.#changed.clear();
      if (this.#isInUse) {
        this.#startOrders("resume", this.#paces.switch);
        this.#startOrders("switch", this.#paces.switch);
        this.#startOrders("read", this.#paces.read);
      }
      this.#startPolls();
    } catch (error) {
      this.#warn(error);
    }
  }

  #startOrders(queue: PowerQueue, pace: Pace): void {
    const { db, clock } = this.#registry;
    const now = clock();
    let looked = 0;
    for (const { id, pending } of db.list(powers, { index: "due", prefix: `${queue}/` })) {
      if ((pending?.due ?? Infinity) > now) return;
      if (this.#attempts.has(id) || this.#busyDevices.has(this.#blocked.get(id) ?? "")) continue;
      if (!pace.hasRoom) return;
      if (++looked > SLICE) return this.#wake();
      const device = this.#deviceOf(id);
      if (this.#busyDevices.has(device)) this.#blocked.set(id, device);
      else this.#start(id, device, pending, pace);
    }
  }

  #startPolls(): void {
    const { waiting } = this.#polls;
    for (const [id, device] of waiting) {
      if (this.#busyDevices.has(device) || this.#attempts.has(id)) continue;
      if (!this.#paces.poll.hasRoom) return;
      const current = this.#deviceOf(id);
      if (this.#busyDevices.has(current)) continue;
      waiting.delete(id);
      // An order reads the state anyway.
      if (this.#registry.db.get(powers, id)?.pending?.due === undefined)
        this.#start(id, current, undefined, this.#paces.poll);
    }
  }

  #deviceOf(id: string): string {
    const { db } = this.#registry;
    const machine = db.get(machines, id);
    const target = machine && targetOf(machine, new MachineContext(this.#registry, db, machine));
    return !target || target instanceof SettingsError ? id : target.device;
  }

  #start(id: string, device: string, order: PowerOrder | undefined, pace: Pace): void {
    const registry = this.#registry;
    const stop = new AbortController();
    pace.begin();
    this.#busyDevices.add(device);
    // A site without `power` never loads the drivers.
    const done = import("./sequence.js")
      .then(({ carryOut }) => carryOut(registry, new Attempt(registry, id, order), stop.signal))
      .catch((error: unknown) => {
        this.#warn(error);
        return sleep(ERROR_PAUSE_MS, undefined, { signal: stop.signal }).catch(() => undefined);
      })
      .finally(() => {
        this.#busyDevices.delete(device);
        this.#attempts.delete(id);
        this.#wake();
      });
    this.#attempts.set(id, { stop, done });
  }
}
