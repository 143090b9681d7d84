import { randomBytes } from "node:crypto";
import { newId } from "../../store/database.js";
import type { Transaction } from "../../store/transaction.js";
import { inForce, type Leases } from "../leases/leases.js";
import { after } from "../machine/transition.js";
import {
  bindings,
  bootMacOf,
  claims,
  configuration,
  fixedAddressesOf,
  leaseId,
  leases,
  machines,
} from "../records/index.js";
import type { BindingRecord, ClaimRecord, FixedAddress, MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import type { CompiledClaim } from "../rules/compiled-claim.js";
import { switchOnFor } from "../switching/outbox.js";
import { canBind, availabilityOf } from "./availability.js";

export const newSeed = (): string => randomBytes(32).toString("hex");

/** Every write of a claim goes through here, so that a transaction which looked at the Pending ones is guarded. */
export function putClaim(tx: Transaction, claim: Omit<ClaimRecord, "version">): ClaimRecord {
  tx.put(configuration, { id: "claims" });
  return tx.put(claims, { ...claim, version: newId(), obstacle: undefined });
}

/** A binding with no values and no config. Its new id keeps a Provider's late answer from being taken. */
export const freshBinding = ({ id, seed }: Pick<BindingRecord, "id" | "seed">): BindingRecord => ({
  id,
  seed,
  binding: newId(),
  supplies: [],
  config: { state: "Pending" },
});

/** The address that a machine keeps while it is claimed. Undefined if this daemon can't tell yet, or doesn't give it. */
export function addressToKeep(
  registry: Registry,
  tx: Transaction,
  pool: Leases,
  machine: MachineRecord,
): FixedAddress | undefined {
  const [declared] = fixedAddressesOf(machine);
  if (declared) return declared;
  const { networks } = registry.settings;
  const network = machine.presence ? registry.networkOf(machine) : networks.length === 1 ? networks[0] : undefined;
  const mac = bootMacOf(machine);
  const ip = network?.mode === "authoritative" ? pool.offer(network, mac)?.address : undefined;
  if (ip === undefined || tx.owner(machines, "ip", ip) !== undefined) return undefined;
  const lease = tx.get(leases, leaseId(ip));
  return lease && lease.mac !== mac && inForce(lease, registry.clock()) ? undefined : { ip, mac };
}

/** Binds all of these machines, or none if the claim has changed or any of them is no longer available. */
export function bind(
  registry: Registry,
  pool: Leases,
  compiled: CompiledClaim,
  ids: readonly string[],
): Promise<boolean> {
  return registry.changeClaims((tx) => {
    const claim = tx.get(claims, compiled.claim.id);
    const chosen = ids.flatMap((id) => tx.get(machines, id) ?? []);
    if (claim?.version !== compiled.claim.version || chosen.length !== compiled.shortfall) return false;
    if (!chosen.every((machine) => canBind(compiled, availabilityOf(registry, tx, machine)))) return false;
    const added = chosen.map((machine, offset) => {
      const index = claim.nextIndex + offset;
      const address = addressToKeep(registry, tx, pool, machine);
      tx.put(machines, after(machine, { type: "claimed", claim: { id: claim.id, index, address } }));
      tx.put(bindings, freshBinding({ id: machine.id, seed: newSeed() }));
      registry.announce(tx, machine, {
        type: "claimed",
        message: `claimed by "${claim.spec.name}", with index ${index}`,
      });
      switchOnFor(registry, tx, machine, claim);
      return { machine: machine.id, index };
    });
    putClaim(tx, {
      ...claim,
      phase: "Bound",
      members: [...claim.members, ...added],
      nextIndex: claim.nextIndex + added.length,
    });
    tx.afterCommit(() => registry.events.emit({ type: "claim-bound", message: `Claim "${claim.spec.name}" is Bound` }));
    return true;
  });
}
