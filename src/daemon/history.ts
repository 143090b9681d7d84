import { setTimeout as sleep } from "node:timers/promises";
import { trimAudit } from "../fleet/apply/audit.js";
import { isStranger, machines } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";

const TICK_MS = 1000;
const TICKS_BETWEEN_TRIMS = 30;
/** The most commits that a stopping daemon makes to save its timelines. */
const LAST_SAVES = 50;

/** Keeps timelines in the store, and those and the audit trail within their bounds, until `stop` is aborted. */
export async function keepHistory(registry: Registry, stop: AbortSignal): Promise<void> {
  const { db, events } = registry;
  const { timelines } = events;
  // Timelines of phones and other passers-by aren't kept, since they would push the machines' out.
  const isKept = (mac: string): boolean => {
    const machine = db.find(machines, "mac", mac);
    return machine !== undefined && (machine.boot !== undefined || !isStranger(machine));
  };
  const attempt = async (work: () => Promise<void>): Promise<void> => {
    if (db.fault) return;
    await work().catch((error: unknown) => {
      const message = `the history can't be kept: ${(error as Error).message}`;
      if (!db.fault) events.emitThrottled({ type: "error", level: "warn", message });
    });
  };
  const save = (): Promise<void> => attempt(() => timelines.save(db, isKept));
  for (let tick = 1; await sleep(TICK_MS, true, { signal: stop }).catch(() => false); tick++) {
    await save();
    if (tick % TICKS_BETWEEN_TRIMS > 0) continue;
    await attempt(() => timelines.trim(db));
    if (registry.election.leads) await attempt(() => trimAudit(registry));
  }
  for (let left = LAST_SAVES; left > 0 && !timelines.isSaved; left--) await save();
}
