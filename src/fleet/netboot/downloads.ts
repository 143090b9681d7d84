import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { runSecrets, runs, type RunSecrets, type RunRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { IGNITION, INSTALL_IGNITION } from "../render/urls.js";
import { currentStep, withStep } from "../runs/run.js";
import { announce, failStep, succeedStep } from "../runs/steps.js";

/** What a token opens, as it was when a request showed it. */
export interface Access {
  readonly grant: RunSecrets;
  readonly run: RunRecord;
}

export function holderOf(registry: Registry, token: string, reader: Reader): Access | undefined {
  const grant = reader.find(runSecrets, "token", token);
  const run = grant && reader.get(runs, grant.id);
  if (!grant || !run || (run.ended !== undefined && registry.clock() >= (run.due ?? 0))) return undefined;
  return { grant, run };
}

/** Nothing is served between a failed attempt and its retry: a machine that installed with it would be installed again. */
export function accessOf(registry: Registry, token: string): Access | undefined {
  const access = holderOf(registry, token, registry.db);
  const step = access && currentStep(access.run);
  return step?.state === "Pending" && step.attempts > 0 ? undefined : access;
}

/** Changes the Run only while the attempt that `access` saw is still under way. The discovery OS's files tell nothing. */
async function duringAttempt(
  registry: Registry,
  { run: seen }: Access,
  change: (tx: Transaction, run: RunRecord) => void,
): Promise<void> {
  if (currentStep(seen).state !== "Running" || currentStep(seen).do !== "boot") return;
  await registry.db.transact((tx) => {
    const run = tx.get(runs, seen.id);
    if (run?.step !== seen.step) return;
    const { state, attempts } = currentStep(run);
    if (state === "Running" && attempts === currentStep(seen).attempts) change(tx, run);
  });
}

/** Must be durable before the kernel's first byte leaves: after a crash, nobody knows whether its last did. */
export function kernelStarting(registry: Registry, access: Access): Promise<void> {
  return duringAttempt(registry, access, (tx, run) => {
    if (!currentStep(run).kernel) tx.put(runs, { ...withStep(run, { kernel: "sending" }), acted: true });
  });
}

export function kernelFinished(registry: Registry, access: Access, whole: boolean): Promise<void> {
  return duringAttempt(registry, access, (tx, run) => {
    const { kernel, until } = currentStep(run);
    if (kernel === "sent") return;
    const changed = tx.put(runs, {
      ...withStep(run, { kernel: whole ? "sent" : undefined }),
      acted: whole || run.acted,
    });
    if (whole) announce(registry, tx, run, "kernel", "was sent its kernel");
    else announce(registry, tx, run, "kernel", "stopped before its kernel was whole", "warn");
    if (whole && until === "kernel") succeedStep(registry, tx, changed);
  });
}

/** Must be durable before the file is sent: with it the machine may install, and then must not be installed again. */
export function fileFetched(registry: Registry, access: Access, path: string): Promise<void> {
  const awaited = IGNITION in access.grant.handout.files ? IGNITION : INSTALL_IGNITION;
  return duringAttempt(registry, access, (tx, run) => {
    const changed = tx.put(runs, { ...withStep(run, { kernel: "sent", configFetched: true }), acted: true });
    announce(registry, tx, run, "config", `fetched ${path}`);
    // A kernel that asks for its config has plainly arrived, wherever it came from.
    const { until } = currentStep(run);
    if (until === "kernel" || (until === "ignition" && path === awaited)) succeedStep(registry, tx, changed);
  });
}

export function failAttempt(registry: Registry, access: Access, why: string): Promise<void> {
  return duringAttempt(registry, access, (tx, run) => failStep(registry, tx, run, "report", why));
}
