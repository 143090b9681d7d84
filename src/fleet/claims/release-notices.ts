// Providers are told when a machine that they were asked about is released, so that they can free what they gave it.
import { typeOf } from "../../resources/claim.js";
import { newId } from "../../store/database.js";
import type { Transaction } from "../../store/transaction.js";
import { releaseNotices, machines, type ReleaseNotice } from "../records/index.js";
import type { Registry } from "../registry.js";
import { boundMachineOf } from "./config.js";
import { bodyFor } from "./values.js";

const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 3_600_000;
/** These tries take about a day. */
const TRIES = 36;

/** Stores a notice for each Provider of the machine's claim. Call it while the machine is still bound. */
export function queueReleaseNotices(registry: Registry, tx: Transaction, machine: string): void {
  const bound = boundMachineOf(registry, tx, tx.get(machines, machine));
  const { providers } = registry.catalog(tx);
  for (const use of bound?.claim.spec.providers ?? []) {
    const provider = providers.get(typeOf(use));
    if (!bound || !provider) continue;
    const body = bodyFor(bound, use);
    tx.put(releaseNotices, { id: newId(), provider, body, due: registry.clock(), failures: 0 });
  }
}

export function* dueReleaseNotices({ db, clock }: Registry): Generator<ReleaseNotice> {
  for (const notice of db.list(releaseNotices, { index: "due" })) {
    if (notice.due > clock()) return;
    yield notice;
  }
}

/** Records the result of sending a notice. `failure` says why it didn't arrive. */
export function settleReleaseNotice(registry: Registry, id: string, failure: string | undefined): Promise<void> {
  return registry.db.transact((tx) => {
    const notice = tx.get(releaseNotices, id);
    if (!notice) return;
    const failures = notice.failures + 1;
    const due = registry.clock() + Math.min(FIRST_PAUSE_MS * 2 ** notice.failures, LONGEST_PAUSE_MS);
    if (failure !== undefined && failures < TRIES) tx.put(releaseNotices, { ...notice, due, failures });
    else tx.delete(releaseNotices, id);
    if (failure === undefined) return;
    const next = failures < TRIES ? "it will be tried again" : "it is given up";
    const message = `Provider "${notice.provider.name}" can't be told of a release: it ${failure}; ${next}`;
    tx.afterCommit(() => registry.events.emitThrottled({ type: "provider", level: "warn", message }));
  });
}
