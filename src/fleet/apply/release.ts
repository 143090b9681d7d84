import { Refusal } from "../../documents/problems.js";
import type { Transaction } from "../../store/transaction.js";
import { putClaim } from "../claims/bind.js";
import { requireClaim } from "../claims/values.js";
import { shortfallOf } from "../rules/demand.js";
import { bindings, machines, type ClaimRecord, type MachineRecord } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { cancelRun, endToken, linked, NO_FAILURE } from "../runs/run.js";

/** A system that was declared, and that the claim didn't put there, isn't the claim's to give away. */
export const outlastsClaim = ({ spec, provisioned, claim }: MachineRecord): boolean =>
  Boolean(spec.provisioned && provisioned && claim?.done === undefined && !claim?.ownsSystem);

function releaseMachine(registry: Registry, tx: Transaction, { spec }: ClaimRecord, id: string): void {
  const machine = cancelRun(registry, tx, linked(tx.get(machines, id)), `claim "${spec.name}" released the machine`);
  if (machine.grant !== undefined) endToken(tx, machine.grant);
  tx.delete(bindings, id);
  const { onRelease, name, vars } = spec;
  const unclaimed = { ...machine, claim: undefined, grant: undefined };
  if (outlastsClaim(machine)) {
    const message = `released by claim "${name}", and stays provisioned, as it was declared`;
    return registry.announce(tx, tx.put(machines, unclaimed), { type: "unclaimed", message });
  }
  tx.put(machines, {
    ...unclaimed,
    provisioned: undefined,
    diskless: undefined,
    rerun: undefined,
    released: true,
    // A failed install is no reason to leave its data on the disk.
    ...(onRelease !== undefined && { ...NO_FAILURE, releasing: { workflow: onRelease, claim: name, vars } }),
  });
  const next = onRelease === undefined ? "" : `; at its next netboot it runs workflow "${onRelease}"`;
  registry.announce(tx, machine, { type: "unclaimed", message: `released by claim "${name}"${next}` });
}

/** Releases one machine, or all. A claim whose last machine goes is Released. */
export function release(registry: Registry, tx: Transaction, claim: ClaimRecord, machineName?: string): ClaimRecord {
  const named = machineName === undefined ? undefined : requireMachine(tx, machineName);
  if (named && named.claim?.id !== claim.id)
    throw new Refusal("conflict", `Machine "${named.spec.name}" isn't bound to claim "${claim.spec.name}"`);
  if (claim.phase === "Released") return claim;
  const members = claim.members.filter(({ machine }) => named && machine !== named.id);
  for (const member of claim.members)
    if (!members.includes(member)) releaseMachine(registry, tx, claim, member.machine);
  const rest = named && { ...claim, members, vacated: [...claim.vacated, named.id] };
  if (rest && members.length + shortfallOf(rest) > 0) return putClaim(tx, rest);
  const message = `Claim "${claim.spec.name}" is Released`;
  tx.afterCommit(() => registry.events.emit({ type: "claim-released", message }));
  return putClaim(tx, { ...claim, phase: "Released", members, seed: "" });
}

export function releaseClaim(registry: Registry, name: string, machine: string | undefined): Promise<ClaimRecord> {
  return registry.changeClaims((tx) => release(registry, tx, requireClaim(tx, name), machine));
}
