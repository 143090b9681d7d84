// What one attempt at a power order, or one poll, writes to the store.
import { isDeepStrictEqual } from "node:util";
import { describePowerFailure, POWER_DEEDS, type PowerStatus } from "../../resources/power-status.js";
import type { Transaction } from "../../store/transaction.js";
import { printable } from "../../telemetry/events.js";
import { MachineContext } from "../machine/context.js";
import { machines, powers, refusedLogins } from "../records/index.js";
import type { MachineRecord, PowerFailure, PowerOrder, PowerRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { masked } from "../rules/masks.js";
import { LOGIN_ADVICE } from "./logins.js";
import { hasRunSince, whyNotOffAgain, whyObsolete } from "./obsolete.js";
import { restoringOrder, unparked } from "./outbox.js";
import { givenPower, type PowerTarget } from "./settings.js";

/** Between the tries of a switch that doesn't answer. Few, so that no machine loses its power long after somebody asked. */
const RETRY_SECONDS = [2, 5, 15];

type State = PowerStatus["state"];
type Fault = Pick<PowerFailure, "kind" | "message">;

const asStored = (record: object): unknown => JSON.parse(JSON.stringify(record));

/** Only what ends with the machine on is worth waiting for, for however long. */
function afterLastTry(registry: Registry, order: PowerOrder): PowerOrder | undefined {
  const waits = order.claim !== undefined || (order.cut && (order.starting || order.action === "on"));
  return waits ? { ...order, due: undefined, parked: registry.clock() } : restoringOrder(registry, order);
}

/** What a daemon that takes over must know, if this one dies while it sends `request`. */
function marked(order: PowerOrder, request: "off" | "on", now: number): PowerOrder {
  if (request === "on") return order.action === "on" ? order : { ...order, starting: true };
  return { ...order, offSent: now, cut: order.action !== "off" || undefined };
}

function describeSuccess({ action, by, claim, cut, restores }: PowerOrder, before: State, after: State): string {
  if (action === "netboot") return "its next boot is set to the network";
  if (claim !== undefined && before === "on") return `it is on already, and ${by ?? "a claim"} leaves it running`;
  if (before === action) return `it is ${action} already`;
  if (restores) return "it is switched on again";
  const deed = POWER_DEEDS[cut || action === "off" ? action : "on"];
  return after === "unknown" ? `it was sent the request to be ${deed}, and can't tell its state` : `it was ${deed}`;
}

/** An order's try, or with no order a poll. The order may be withdrawn or replaced at any time, and is then left alone. */
export class Attempt {
  constructor(
    private readonly registry: Registry,
    readonly id: string,
    readonly order: PowerOrder | undefined,
  ) {}

  /** Resolves to whether the order still stands, once it is on disk that `request` is about to be sent. */
  async proceed(request?: "off" | "on"): Promise<boolean> {
    const { registry } = this;
    const stands = await this.#change((tx, machine, record, order) => {
      // An earlier leader's commit may have landed after this attempt began.
      if (!order || (request === "off" && order.starting)) return false;
      const now = registry.clock();
      const why =
        whyObsolete(tx, order, machine, new MachineContext(registry, tx, machine), request === "off") ??
        (request === "off" ? whyNotOffAgain(order, now) : undefined);
      if (why === undefined) {
        if (request) this.#put(tx, { ...record, pending: marked(order, request, now) });
        return true;
      }
      const left = hasRunSince(order, machine) ? undefined : restoringOrder(registry, order);
      tx.put(powers, { ...record, pending: left, failure: undefined });
      const message = `it is no longer to be ${POWER_DEEDS[order.action]}: ${why}`;
      registry.announce(tx, machine, { type: "power", message });
      return false;
    });
    return stands ?? false;
  }

  /** `bootFault` is why the next boot couldn't be set to the network. */
  async succeed({ login }: PowerTarget, before: State, state: State, bootFault?: Fault): Promise<void> {
    const { registry } = this;
    await this.#change((tx, machine, record, order) => {
      tx.delete(refusedLogins, login);
      const { pending, failure } = record;
      // A poll, or switching on again, doesn't clear the failure of a cycle: somebody has yet to learn of it.
      const isOver = failure?.action === "status" || (order && !(order.restores && failure?.action !== "on"));
      const bootFailure = bootFault && {
        action: "netboot" as const,
        kind: bootFault.kind,
        message: this.#masked(tx, bootFault.message),
        time: registry.clock(),
      };
      if (bootFailure) this.#announceFailure(tx, machine, bootFailure);
      const updated = {
        ...this.#inState(record, state),
        pending: order ? undefined : pending && unparked(pending, registry.clock()),
        failure: isOver ? bootFailure : failure,
      };
      this.#put(tx, updated);
      if (order && order.action !== "status")
        registry.announce(tx, machine, { type: "power", message: describeSuccess(order, before, state) });
      else if (updated.state !== record.state && updated.state)
        registry.announce(tx, machine, { type: "power", message: `its power is ${state}`, unlogged: !record.state });
    });
  }

  /** The first half of a cycle is done, and the second is due in `ms`. */
  async pause(state: State, ms: number): Promise<void> {
    await this.#change((tx, _machine, record, order) => {
      const pending = order && { ...order, starting: true, failures: undefined, due: this.registry.clock() + ms };
      this.#put(tx, { ...this.#inState(record, state), pending: pending ?? record.pending });
    });
  }

  /** `tried` is the login that has just been turned down. */
  async fail({ kind, message: said }: Fault, tried?: PowerTarget): Promise<void> {
    const { registry, id } = this;
    const action = this.order?.action ?? "status";
    await registry.db.transact((tx) => {
      const time = registry.clock();
      const words = this.#masked(tx, said);
      if (tried) tx.put(refusedLogins, { id: tried.login, time, message: words, machine: id, settings: tried.version });
      const message = kind === "credentials" ? `${words}. ${LOGIN_ADVICE}` : words;
      this.#within(tx, (_tx, machine, record, order) => {
        const earlier = record.failure;
        const isKnown = earlier?.action === action && earlier.message === message;
        // The failure of what somebody asked for says more than those that follow from it, unless one ends the polls.
        const endsPolls = kind === "credentials" && earlier?.kind !== kind;
        const isLesser = earlier && earlier.action !== "status" && (!order || order.restores) && !endsPolls;
        const isStale = this.order && !order;
        const failure = isKnown || isLesser || isStale ? earlier : { action, kind, message, time };
        const pending = order ? this.#retried(order, kind) : record.pending;
        this.#put(tx, { ...this.#inState(record, "unknown"), pending, failure });
        if (failure && failure !== earlier) this.#announceFailure(tx, machine, failure);
      });
    });
  }

  /** Deletes the record of a machine that is gone, or has no `power` any more. */
  async forget(): Promise<void> {
    await this.#change(() => undefined);
  }

  #masked(tx: Transaction, said: string): string {
    return printable(masked(this.registry.catalog(tx), said));
  }

  #announceFailure(tx: Transaction, machine: MachineRecord, failure: PowerFailure): void {
    this.registry.announce(tx, machine, {
      type: "power-failed",
      level: "warn",
      message: describePowerFailure(failure),
    });
  }

  #retried(order: PowerOrder, kind: Fault["kind"]): PowerOrder | undefined {
    const failures = order.failures ?? 0;
    const seconds = kind === "unreachable" && order.action !== "status" ? RETRY_SECONDS[failures] : undefined;
    if (seconds === undefined) return afterLastTry(this.registry, order);
    return { ...order, failures: failures + 1, due: this.registry.clock() + seconds * 1000 };
  }

  #inState(record: PowerRecord, found: State): PowerRecord {
    const state = found === "unknown" ? undefined : found;
    return state === record.state ? record : { ...record, state, since: state && this.registry.clock() };
  }

  /** A poll that finds nothing new writes nothing. */
  #put(tx: Transaction, record: PowerRecord): void {
    if (!isDeepStrictEqual(asStored(record), asStored(tx.get(powers, this.id) ?? {}))) tx.put(powers, record);
  }

  #change<R>(work: Change<R>): Promise<R | undefined> {
    return this.registry.db.transact((tx) => this.#within(tx, work));
  }

  #within<R>(tx: Transaction, work: Change<R>): R | undefined {
    const machine = tx.get(machines, this.id);
    if (!machine || !givenPower(machine, new MachineContext(this.registry, tx, machine))) {
      tx.delete(powers, this.id);
      return undefined;
    }
    const record = tx.get(powers, this.id) ?? { id: this.id };
    return work(tx, machine, record, record.pending?.id === this.order?.id ? record.pending : undefined);
  }
}

/** `order` is the attempt's own as it is stored now, if it still is. */
type Change<R> = (tx: Transaction, machine: MachineRecord, record: PowerRecord, order: PowerOrder | undefined) => R;
