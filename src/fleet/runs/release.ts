import { Refusal } from "../../documents/problems.js";
import type { Transaction } from "../../store/transaction.js";
import { putClaim } from "../claims/bind.js";
import { queueReleaseNotices } from "../claims/release-notices.js";
import { requireClaim } from "../claims/values.js";
import { after } from "../machine/transition.js";
import { bindings, machines, type ClaimRecord, type MachineRecord } from "../records/index.js";
import { requireMachine, type Registry } from "../registry.js";
import { shortfallOf } from "../rules/compiled-claim.js";
import { cancelRun, endToken, mustExist } from "./run.js";

/** One machine of a claim. With `replace`, the claim takes another in its place. */
export interface MachineToRelease {
  readonly machine: string;
  readonly replace?: boolean;
}

/** The machine as its claim would leave it. */
export function releasedBy({ spec }: ClaimRecord, machine: MachineRecord): MachineRecord {
  const { onRelease: workflow, name, vars } = spec;
  const onRelease = workflow === undefined ? undefined : { workflow, claim: name, vars };
  return after(machine, { type: "released", onRelease, reserved: spec.workflow === undefined });
}

function releaseMachine(registry: Registry, tx: Transaction, claim: ClaimRecord, id: string): void {
  const { name } = claim.spec;
  queueReleaseNotices(registry, tx, id);
  // First, so that an install which this cuts short counts as what the claim left, and not as a failure.
  const released = tx.put(machines, releasedBy(claim, mustExist(tx.get(machines, id))));
  const machine = cancelRun(registry, tx, released, `claim "${name}" released the machine`);
  if (machine.tokenRun !== undefined) endToken(tx, machine.tokenRun);
  tx.delete(bindings, id);
  const { release } = tx.put(machines, { ...machine, tokenRun: undefined }).lifecycle;
  const next = release?.onRelease ? `; at its next netboot it runs workflow "${release.onRelease.workflow}"` : "";
  const message = `released by claim "${name}"${release ? next : ", and keeps what it has, which that claim didn't install"}`;
  registry.announce(tx, machine, { type: "unclaimed", message });
}

/** Releases one machine, or all. A claim whose last machine goes is Released. */
export function release(registry: Registry, tx: Transaction, claim: ClaimRecord, only?: MachineToRelease): ClaimRecord {
  const named = only && requireMachine(tx, only.machine);
  if (named && named.lifecycle.claim?.id !== claim.id)
    throw new Refusal("conflict", `Machine "${named.spec.name}" isn't bound to claim "${claim.spec.name}"`);
  if (claim.phase === "Released") return claim;
  const members = claim.members.filter(({ machine }) => named && machine !== named.id);
  for (const member of claim.members)
    if (!members.includes(member)) releaseMachine(registry, tx, claim, member.machine);
  if (named && only.replace)
    return putClaim(tx, { ...claim, phase: "Pending", members, replaced: [...(claim.replaced ?? []), named.id] });
  const rest = named && { ...claim, members, vacated: [...claim.vacated, named.id] };
  if (rest && members.length + shortfallOf(rest) > 0) return putClaim(tx, rest);
  const message = `Claim "${claim.spec.name}" is Released`;
  tx.afterCommit(() => registry.events.emit({ type: "claim-released", message }));
  return putClaim(tx, { ...claim, phase: "Released", members, seed: "" });
}

export function releaseClaim(
  registry: Registry,
  name: string,
  only: MachineToRelease | undefined,
  record?: (tx: Transaction) => void,
): Promise<ClaimRecord> {
  return registry.changeClaims((tx) => {
    record?.(tx);
    return release(registry, tx, requireClaim(tx, name), only);
  });
}
