// What a machine's downloads under its Run's token tell of its boot step.
import type { Reader } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { runs, runSecrets, type RenderedStep, type RunRecord, type RunSecrets } from "../records/index.js";
import type { Registry } from "../registry.js";
import { IGNITION, INSTALL_IGNITION, USER_DATA } from "../render/urls.js";
import { beginAct } from "../runs/guard.js";
import { currentStep, withStep } from "../runs/run.js";
import { announce, failStep, succeedStep } from "../runs/steps.js";

/** The Run that a token gives access to, as it was when the request came. */
export interface RunAccess {
  readonly secrets: RunSecrets;
  readonly run: RunRecord;
}

export function runWithToken(registry: Registry, token: string, reader: Reader): RunAccess | undefined {
  const secrets = reader.find(runSecrets, "token", token);
  const run = secrets && reader.get(runs, secrets.id);
  if (!secrets || !run || (run.ended !== undefined && registry.clock() >= (run.due ?? 0))) return undefined;
  return { secrets, run };
}

/**
 * Nothing is served that would begin an install which no Run records: between a failed attempt and its retry, or after
 * a Run has failed before its kernel was sent.
 */
export function accessOf(registry: Registry, token: string): RunAccess | undefined {
  const access = runWithToken(registry, token, registry.db);
  if (!access) return undefined;
  const { state, attempts, kernel } = currentStep(access.run);
  return (state === "Pending" && attempts > 0) || (access.run.state === "Failed" && !kernel) ? undefined : access;
}

/**
 * Changes the Run only while the attempt that `access` saw is still under way. False if the file must not be sent. The
 * discovery OS's files tell nothing.
 */
async function duringAttempt(
  registry: Registry,
  { run: seen }: RunAccess,
  change: (tx: Transaction, run: RunRecord) => boolean,
): Promise<boolean> {
  if (currentStep(seen).state !== "Running" || currentStep(seen).do !== "boot") return true;
  return registry.db.transact((tx) => {
    const run = tx.get(runs, seen.id);
    const step = run?.steps[seen.step];
    if (!run || step?.attempts !== currentStep(seen).attempts) return false;
    return step.state === "Running" ? change(tx, run) : step.state === "Succeeded";
  });
}

/** Like `duringAttempt`, for a file with which the machine may begin to write. */
const acting = (
  registry: Registry,
  access: RunAccess,
  change: (tx: Transaction, run: RunRecord) => void,
): Promise<boolean> =>
  duringAttempt(registry, access, (tx, open) => {
    const run = beginAct(registry, tx, open);
    if (run) change(tx, run);
    return run !== undefined;
  });

/** Must be durable before the kernel's first byte leaves: after a crash, nobody knows whether its last did. */
export async function kernelStarting(registry: Registry, access: RunAccess): Promise<boolean> {
  if (access.run.state === "Failed") return false;
  return acting(registry, access, (tx, run) => {
    if (!currentStep(run).kernel) tx.put(runs, withStep(run, { kernel: "sending" }));
  });
}

export function kernelFinished(registry: Registry, access: RunAccess, whole: boolean): Promise<boolean> {
  return acting(registry, access, (tx, run) => {
    const { kernel, until } = currentStep(run);
    if (kernel === "sent") return;
    const changed = tx.put(runs, withStep(run, { kernel: whole ? "sent" : undefined }));
    if (whole) announce(registry, tx, run, "kernel", "was sent its kernel");
    else announce(registry, tx, run, "kernel", "stopped before its kernel was whole", "warn");
    if (whole && until === "kernel") succeedStep(registry, tx, changed);
  });
}

const ANSWER_FILE = /(?:^| )(?:(?:inst\.)?ks|(?:preseed\/)?url)=\S*\/run\/\w+\/(\S+)/;

/** Of several files, the one that the arguments name as the kickstart or preseed, else cloud-init's user data. */
const mayBeAnswerFile = ({ args, files }: RenderedStep, path: string): boolean =>
  (ANSWER_FILE.exec(args)?.[1] ?? (USER_DATA in files ? USER_DATA : path)) === path;

/** Must be durable before the file is sent: with it the machine may install, and then must not be installed again. */
export function fileFetched(registry: Registry, access: RunAccess, path: string): Promise<boolean> {
  const { until } = currentStep(access.run);
  const { rendered } = access.secrets;
  const awaited = until === "ignition" && IGNITION in rendered.files ? IGNITION : INSTALL_IGNITION;
  return acting(registry, access, (tx, run) => {
    const changed = tx.put(runs, withStep(run, { kernel: "sent", configFetched: true }));
    announce(registry, tx, run, "config", `fetched ${path}`);
    // A kernel that asks for its config has plainly arrived, wherever it came from.
    if (
      until === "kernel" ||
      (until === "template" ? mayBeAnswerFile(rendered, path) : until !== "callback" && path === awaited)
    )
      succeedStep(registry, tx, changed);
  });
}

export function failAttempt(registry: Registry, access: RunAccess, why: string): Promise<boolean> {
  return duringAttempt(registry, access, (tx, run) => {
    failStep(registry, tx, run, "report", why);
    return false;
  });
}
