// The requests that one order takes.
//
// A cycle is `off`, a mark in the store, and `on`, and never the BMC's own reset: after a crash nothing could tell whether
// a reset had been sent. `off` is sent only before the mark and `on` only after it, and either may be sent twice.
import { setTimeout as sleep } from "node:timers/promises";
import { MachineContext } from "../fleet/machine/context.js";
import { machines, trustedMacsOf, type MachineRecord, type PowerOrder } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import type { Attempt } from "../fleet/switching/attempt.js";
import { refusalOf } from "../fleet/switching/logins.js";
import { SettingsError, targetOf, type PowerTarget } from "../fleet/switching/settings.js";
import { PowerError, type PowerControl, type PowerState } from "./way.js";
import { openPower, type PowerContext } from "./ways/index.js";

const REQUEST_SECONDS = 30;
/** How long a machine may take to reach the state that it was asked for. */
const SETTLE_SECONDS = 30;
const SETTLE_POLL_MS = 1000;
/** How long a cycle leaves the power off. A power supply's capacitors would bridge a shorter gap. */
const OFF_MS = 5000;

function contextOf(registry: Registry, machine: MachineRecord, { password }: PowerTarget): PowerContext {
  const { spec, presence, boot } = machine;
  const { networks } = registry.settings;
  const declared = spec.ip === undefined ? undefined : registry.networkAt(spec.ip);
  return {
    password,
    macs: trustedMacsOf(machine).toSorted((a, b) => Number(b === presence?.mac) - Number(a === presence?.mac)),
    firmware: boot?.firmware,
    network: registry.networkOf(machine) ?? declared ?? (networks.length === 1 ? networks[0] : undefined),
  };
}

class Sequence {
  constructor(
    private readonly registry: Registry,
    private readonly attempt: Attempt,
    private readonly target: PowerTarget,
    private readonly control: PowerControl,
    private readonly stop: AbortSignal,
  ) {}

  async run(): Promise<void> {
    const { attempt, target, control } = this;
    const { order } = attempt;
    if (order?.action === "netboot") await this.#ask(async (signal) => control.bootFromNetwork?.(signal));
    const state = await this.#ask((signal) => control.status(signal));
    if (!order || order.action === "status" || order.action === "netboot") return attempt.succeed(target, state, state);
    if (order.action === "on" || order.starting) return this.#start(order, state);
    const isCutting = state !== "off" && control.off !== undefined;
    if (order.action === "off") {
      if (await attempt.proceed(isCutting ? "off" : undefined))
        await attempt.succeed(target, state, await this.#switchOff(state));
      return;
    }
    const isOnlyStarted = state === "off" ? !order.cut : state === "unknown" && !control.off;
    if (isOnlyStarted) return this.#start(order, state);
    if (await attempt.proceed(isCutting ? "off" : undefined)) await attempt.pause(await this.#switchOff(state), OFF_MS);
  }

  async #switchOff(state: PowerState): Promise<PowerState> {
    const { control } = this;
    if (state === "off") return state;
    if (!control.off) throw new PowerError("refused", "it is on, and its `power` has no `off` request");
    await this.#ask(async (signal) => control.off?.(signal));
    return this.#awaitState(state, "off");
  }

  async #start(order: PowerOrder, state: PowerState): Promise<void> {
    const { attempt, target, control } = this;
    if (state === "on") return attempt.succeed(target, state, state);
    if (!(await attempt.proceed("on"))) return;
    const netboots = order.action === "reboot" || (order.claim !== undefined && state === "off");
    const bootFault = netboots ? await this.#setNetboot(order) : undefined;
    await this.#ask((signal) => control.on(signal));
    await attempt.succeed(target, state, await this.#awaitState(state, "on"), bootFault);
  }

  /** A BMC that won't set the boot mustn't leave its machine off: its own boot order may have the network first. */
  async #setNetboot({ failures = 0 }: PowerOrder): Promise<PowerError | undefined> {
    try {
      await this.#ask(async (signal) => this.control.bootFromNetwork?.(signal));
      return undefined;
    } catch (error) {
      if (error instanceof PowerError && (error.kind === "refused" || (error.kind === "unreachable" && failures > 1)))
        return error;
      throw error;
    }
  }

  /** A switch that has never told a state is taken at its word. */
  async #awaitState(before: PowerState, wanted: "on" | "off"): Promise<PowerState> {
    const { clock } = this.registry;
    const deadline = clock() + SETTLE_SECONDS * 1000;
    for (let known = before !== "unknown"; ; known = true) {
      const state = await this.#ask((signal) => this.control.status(signal));
      if (state === wanted || (state === "unknown" && !known)) return state;
      if (clock() > deadline)
        throw new PowerError("unreachable", `it took the request, but isn't ${wanted} ${SETTLE_SECONDS} s later`);
      await sleep(SETTLE_POLL_MS, undefined, { signal: this.stop });
    }
  }

  async #ask<R>(request: (signal: AbortSignal) => Promise<R>): Promise<R> {
    this.stop.throwIfAborted();
    if (!this.registry.election.leads) throw new Error("another daemon leads");
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), REQUEST_SECONDS * 1000);
    try {
      return await request(AbortSignal.any([this.stop, late.signal]));
    } catch (error) {
      if (error instanceof PowerError) throw error;
      if (late.signal.aborted) throw new PowerError("unreachable", `no answer came in ${REQUEST_SECONDS} s`);
      throw new PowerError("refused", (error as Error).message);
    } finally {
      clearTimeout(timer);
    }
  }
}

/** Makes one try, and stores what came of it. If it is stopped, the next leader goes on from what is stored. */
export async function carryOut(registry: Registry, attempt: Attempt, stop: AbortSignal): Promise<void> {
  const { db, election } = registry;
  const machine = db.get(machines, attempt.id);
  const target = machine && targetOf(machine, new MachineContext(registry, db, machine));
  if (!machine || !target) return attempt.forget();
  if (attempt.order && !(await attempt.proceed())) return;
  if (target instanceof SettingsError) return attempt.fail({ kind: "settings", message: target.message });
  const refusal = refusalOf(db, machine.id, target, attempt.order);
  if (refusal !== undefined) return attempt.fail({ kind: "credentials", message: refusal });
  const control = openPower(target.settings, contextOf(registry, machine, target));
  try {
    await new Sequence(registry, attempt, target, control, stop).run();
  } catch (error) {
    if (error instanceof PowerError && error.kind === "credentials") await attempt.fail(error, target);
    else if (stop.aborted || !election.leads) return;
    else if (error instanceof PowerError) await attempt.fail(error);
    else throw error;
  } finally {
    await control.close?.();
  }
}
