import { setTimeout as sleep } from "node:timers/promises";
import type { ClaimKeeper } from "../fleet/claims/keeper.js";
import { expireMachines, expireRuns } from "../fleet/runs/expiry.js";
import type { Registry } from "../fleet/registry.js";

const TICK_MS = 500;
const TICKS_BETWEEN_MACHINE_SWEEPS = 20;
const TICKS_BETWEEN_CLAIM_SWEEPS = 120;
/** Machines whose reports the store refused have this long to repeat them before their steps time out. */
const TICKS_AFTER_FAULT = 30;

/** Acts on what has run out of time, until `stop` is aborted. */
export async function sweep(registry: Registry, claims: ClaimKeeper, stop: AbortSignal): Promise<void> {
  const { db } = registry;
  let cursor: string | undefined;
  let resting = 0;
  db.watchFault(() => (resting = TICKS_AFTER_FAULT));
  for (let tick = 0; !stop.aborted; tick++) {
    try {
      if (!db.fault && resting-- <= 0 && registry.election.leads) {
        await expireRuns(registry);
        if (tick % TICKS_BETWEEN_MACHINE_SWEEPS === 0) cursor = await expireMachines(registry, cursor);
        if ((tick + 1) % TICKS_BETWEEN_CLAIM_SWEEPS === 0) claims.refresh();
      }
    } catch (error) {
      const message = `timeouts can't be acted on: ${(error as Error).message}`;
      if (!db.fault) registry.events.emitThrottled({ type: "error", level: "warn", message });
    }
    await sleep(TICK_MS, undefined, { signal: stop }).catch(() => undefined);
  }
}
