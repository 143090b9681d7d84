// A commit that is too large for the store must not hold up other claims. It is shown in the status, and tried again
// later.
import { TooLarge } from "../../store/contract.js";
import { bindings, claims, type ClaimRecord } from "../records/index.js";
import type { Registry } from "../registry.js";

/** Records that the claim is too large to bind. Any other error is thrown again. */
export async function noteClaimTooLarge(registry: Registry, tried: ClaimRecord, error: unknown): Promise<void> {
  if (!(error instanceof TooLarge)) throw error;
  const obstacle = `it can't be bound: ${error.message}`;
  await registry.changeClaims((tx) => {
    const claim = tx.get(claims, tried.id);
    if (claim?.version !== tried.version || claim.obstacle === obstacle) return;
    // Not by `putClaim`: a new version would be tried again at once.
    tx.put(claims, { ...claim, obstacle });
    const message = `Claim "${claim.spec.name}" can't be bound: ${error.message}`;
    tx.afterCommit(() => registry.events.emit({ type: "limit", level: "warn", message }));
  });
}

/** Records that a machine's config is too large to store. Any other error is thrown again. */
export async function noteConfigTooLarge({ db, events }: Registry, id: string, error: unknown): Promise<void> {
  if (!(error instanceof TooLarge)) throw error;
  const message = `a claimed machine's config can't be kept: ${error.message}`;
  events.emitThrottled({ type: "limit", level: "warn", message });
  await db.transact((tx) => {
    const binding = tx.get(bindings, id);
    if (binding && binding.config.message !== message)
      tx.put(bindings, { ...binding, config: { state: "Failed", message }, frozen: undefined });
  });
}
