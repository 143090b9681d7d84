import { isDeepStrictEqual } from "node:util";
import { Refusal } from "../../documents/problems.js";
import { isBuiltIn, typeOf, type Provider, type ProviderUse } from "../../resources/claim.js";
import type { ProviderValues } from "../../resources/claim-status.js";
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { didYouMean } from "../../text/spelling.js";
import { bindings, claims, machines, type ClaimRecord, type Supply } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { machineData, subjectFor } from "../render/data.js";
import { matchRules } from "../rules/matches.js";
import type { BoundMachine } from "./built-in.js";
import { boundMachineOf, fingerprint, frozenOf } from "./config.js";

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 60_000;
/** A webhook that promised values and has sent none may have lost the request. */
const ASK_AGAIN_MS = 300_000;

export function requireClaim(reader: Reader, name: string): ClaimRecord {
  const claim = reader.find(claims, "name", name);
  if (!claim) throw new Refusal("missing", `Claim "${name}" doesn't exist`);
  return claim;
}

/** One provider of a claim, for one of its machines or for all. */
export interface ProviderRef {
  readonly claim: string;
  readonly machine?: string;
  readonly provider: string;
}

function targetsOf(
  registry: Registry,
  reader: Reader,
  ref: ProviderRef,
): { key: string; type: string; targets: BoundMachine[] } {
  const { spec, members, id } = requireClaim(reader, ref.claim);
  const use = spec.providers?.find(({ name }) => name === ref.provider);
  if (!use) {
    const hint = didYouMean(ref.provider, spec.providers?.map(({ name }) => name) ?? []);
    throw new Refusal("missing", `Claim "${spec.name}" has no provider "${ref.provider}".${hint}`);
  }
  const named = ref.machine === undefined ? undefined : requireMachine(reader, ref.machine);
  if (named && named.lifecycle.claim?.id !== id)
    throw new Refusal("conflict", `Machine "${named.spec.name}" isn't bound to claim "${spec.name}"`);
  const held = named ? [named] : members.map(({ machine }) => reader.get(machines, machine));
  const targets = held.flatMap((machine) => boundMachineOf(registry, reader, machine) ?? []);
  return { key: fingerprint(typeOf(use), use.spec), type: typeOf(use), targets };
}

const supplyOf = ({ binding }: BoundMachine, name: string): Supply | undefined =>
  binding.supplies.find((supply) => supply.name === name);

export function getValues(registry: Registry, ref: ProviderRef): ProviderValues[] {
  return targetsOf(registry, registry.db, ref).targets.map((bound) => {
    const { state = "Pending", message, values } = supplyOf(bound, ref.provider) ?? {};
    return { machine: bound.machine.spec.name, binding: bound.binding.binding, state, message, values };
  });
}

function store(tx: Transaction, bound: BoundMachine, supply: Supply): void {
  const { registry, machine, claim, binding } = bound;
  const before = supplyOf(bound, supply.name);
  const supplies = before
    ? binding.supplies.map((other) => (other === before ? supply : other))
    : [...binding.supplies, supply];
  tx.put(bindings, { ...binding, supplies, frozen: undefined, config: { state: "Pending" } });
  const { name, state, message } = supply;
  if (before?.state === state && before.message === message) return;
  registry.announce(tx, machine, {
    type: "provider",
    level: supply.failures ? "warn" : "info",
    message: `provider "${name}" of claim "${claim.spec.name}" is ${state}${message ? `: ${message}` : ""}`,
  });
}

/** Stores values that were PUT. With `binding`, only the binding that asked for them takes them. */
export function putValues(
  registry: Registry,
  ref: ProviderRef,
  values: Record<string, unknown>,
  binding: string | undefined,
  record?: (tx: Transaction) => void,
): Promise<void> {
  return registry.db.transact((tx) => {
    record?.(tx);
    const { key, type, targets } = targetsOf(registry, tx, ref);
    const refusal = (why: string): Refusal => new Refusal("conflict", `Claim "${ref.claim}": ${why}`);
    if (isBuiltIn(type)) throw refusal(`provider "${ref.provider}" is built in, and makes its own values`);
    if (targets.length === 0) throw refusal("it has no machines, and values belong to a machine");
    const meant = targets.filter((bound) => (binding ?? bound.binding.binding) === bound.binding.binding);
    if (meant.length === 0) throw refusal("that binding has ended");
    const changing = meant.filter((bound) => !isDeepStrictEqual(supplyOf(bound, ref.provider)?.values, values));
    const open = changing.filter((bound) => !frozenOf(bound));
    if (open.length === 0 && changing.length > 0)
      throw refusal("the config is frozen with other values; `bootsmith reprovision` asks for them again");
    for (const bound of open) store(tx, bound, { name: ref.provider, key, state: "Ready", values });
  });
}

/** A request that is due to a webhook. */
export interface Call {
  readonly machine: string;
  readonly binding: string;
  readonly supply: Supply;
  readonly provider: Provider;
  body(): object;
}

export function bodyFor(
  { registry, reader, machine, claim, binding }: BoundMachine,
  use: ProviderUse,
): Record<string, unknown> & { binding: string } {
  const subject = subjectFor(registry, reader, machine, matchRules(reader, machine, registry.catalog(reader)));
  return {
    claim: claim.spec.name,
    binding: binding.binding,
    provider: use.name,
    machine: { ...machineData(subject), index: machine.lifecycle.claim?.index },
    spec: use.spec ?? {},
  };
}

/** The requests that are due to webhooks, the longest overdue first. */
export function* dueCalls(registry: Registry): Generator<Call> {
  const { db, clock } = registry;
  const catalog = registry.catalog(db);
  for (const { id, binding, supplies } of db.list(bindings, { index: "due" })) {
    const due = supplies.filter((supply) => (supply.due ?? Infinity) <= clock());
    if (due.length === 0) return;
    const bound = boundMachineOf(registry, db, db.get(machines, id));
    for (const supply of due) {
      const use = bound?.claim.spec.providers?.find(({ name }) => name === supply.name);
      const provider = use && catalog.providers.get(typeOf(use));
      if (!bound || !provider || supply.key !== fingerprint(typeOf(use), use.spec)) continue;
      const body = (): object => bodyFor(bound, use);
      yield { machine: id, binding, supply, provider, body };
    }
  }
}

/** A webhook's reply. `final`: the error is probably permanent. The request is still retried. */
export type Reply =
  | { readonly kind: "values"; readonly values: Record<string, unknown> }
  | { readonly kind: "later" }
  | { readonly kind: "error"; readonly why: string; readonly final: boolean };

/** A reply to a question that is no longer open is dropped. */
export function recordReply(registry: Registry, call: Call, reply: Reply): Promise<void> {
  return registry.db.transact((tx) => {
    const bound = boundMachineOf(registry, tx, tx.get(machines, call.machine));
    const supply = bound?.binding.binding === call.binding ? supplyOf(bound, call.supply.name) : undefined;
    if (!bound || !supply || supply.state === "Ready") return;
    const { name, key, via, failures = 0 } = supply;
    if (key !== call.supply.key || via !== call.supply.via) return;
    const now = registry.clock();
    if (reply.kind === "values") return store(tx, bound, { name, key, state: "Ready", values: reply.values });
    if (reply.kind === "later") {
      const message = "its webhook will PUT the values";
      return store(tx, bound, { name, key, via, state: "Pending", message, due: now + ASK_AGAIN_MS });
    }
    const due = now + Math.min(FIRST_PAUSE_MS * 2 ** failures, LONGEST_PAUSE_MS);
    const state = reply.final ? "Failed" : "Pending";
    const message = `its webhook ${reply.why}; it will be asked again`;
    store(tx, bound, { name, key, via, state, message, due, failures: failures + 1 });
  });
}
