import { isDeepStrictEqual } from "node:util";
import { isBuiltIn, typeOf, type ProviderUse } from "../../resources/claim.js";
import { equalsStored } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import type { Leases } from "../leases/leases.js";
import { after } from "../machine/transition.js";
import { bindings, machines, runs, type BindingRecord, type Supply } from "../records/index.js";
import type { Registry } from "../registry.js";
import { NotReady, RenderError } from "../render/renderer.js";
import { addressToKeep } from "./bind.js";
import { provide, type BoundMachine } from "./built-in.js";
import { boundMachineOf, fingerprint, freeze, frozenOf } from "./config.js";

function supplyFor(use: ProviderUse, bound: BoundMachine): Supply {
  const { registry, reader, binding } = bound;
  const { name, spec } = use;
  const type = typeOf(use);
  const key = fingerprint(type, spec);
  if (isBuiltIn(type)) return { name, key, ...provide(type, use, bound) };
  const earlier = binding.supplies.find((supply) => supply.name === name && supply.key === key);
  const provider = registry.catalog(reader).providers.get(type);
  // A corrected Provider is asked at once, rather than after its predecessor's backoff.
  const via = provider && fingerprint(provider);
  if (earlier && (earlier.state === "Ready" || earlier.via === via)) return earlier;
  return provider
    ? { name, key, via, state: "Pending", message: "waits for its webhook", due: registry.clock(), failures: 0 }
    : { name, key, state: "Pending", message: "waits for its values to be PUT" };
}

function outcomeFor(bound: BoundMachine): Pick<BindingRecord, "config" | "frozen"> {
  const lacking = bound.binding.supplies.filter(({ state }) => state !== "Ready");
  if (lacking.length > 0) {
    const each = lacking.map(({ name, state, message = "" }) => `provider "${name}" is ${state}: ${message}`);
    return { config: { state: "Pending", message: each.join("; ") }, frozen: undefined };
  }
  try {
    return { config: { state: "Ready" }, frozen: freeze(bound) };
  } catch (error) {
    if (!(error instanceof RenderError)) throw error;
    const state = error instanceof NotReady ? "Pending" : "Failed";
    return { config: { state, message: error.message }, frozen: undefined };
  }
}

/** Brings a claimed machine's address, built-in values and config up to date. It writes only what has changed. */
export function reconcile(registry: Registry, tx: Transaction, pool: Leases, id: string): void {
  let machine = tx.get(machines, id);
  const claim = machine?.lifecycle.claim;
  const address = machine && claim && !claim.address ? addressToKeep(registry, tx, pool, machine) : undefined;
  if (machine && address) machine = tx.put(machines, after(machine, { type: "addressKept", address }));
  const bound = boundMachineOf(registry, tx, machine);
  if (!bound || frozenOf(bound)) return;

  const before = bound.binding;
  const supplied = { ...before, supplies: (bound.claim.spec.providers ?? []).map((use) => supplyFor(use, bound)) };
  // Rendered as they will be read back, without the keys that have no value.
  const binding = JSON.parse(JSON.stringify(supplied)) as BindingRecord;
  const updated = { ...binding, ...outcomeFor({ ...bound, binding }) };
  if (equalsStored(before, updated)) return;
  tx.put(bindings, updated);
  // The Run repeats what its config last waited for, and is told again when the machine next asks.
  const run = tx.get(runs, bound.machine.openRun ?? "");
  if (run?.cause === "claim" && run.message !== undefined && !isDeepStrictEqual(before.config, updated.config))
    tx.put(runs, { ...run, message: undefined });
  const { state, message } = updated.config;
  if (state === "Pending" || isDeepStrictEqual(before.config, updated.config)) return;
  registry.announce(tx, bound.machine, {
    type: state === "Failed" ? "config-failed" : "config-ready",
    level: state === "Failed" ? "warn" : "info",
    message: `its config for claim "${bound.claim.spec.name}" is ${state}${message ? `: ${message}` : ""}`,
  });
}
