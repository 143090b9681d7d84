// What the agent tells as it writes a system's image.
import type { Registry } from "../registry.js";
import { runs } from "../records/index.js";
import { currentStep, withStep } from "../runs/run.js";
import { announce } from "../runs/steps.js";
import type { RunAccess } from "./downloads.js";
import { ACCEPTED, duringAttempt, refused, type AttemptRef, type ReportResult } from "./reports.js";

const NO_DISK = refused("that step hasn't been given a disk to install on");

/** The attempt, if it has been given its disk and is still writing it. */
export async function writingAttempt(registry: Registry, to: AttemptRef): Promise<RunAccess | ReportResult> {
  let found: RunAccess | undefined;
  const answer = await duringAttempt(registry, to, undefined, (_tx, access) => {
    const { diskSize, configFetched } = currentStep(access.run);
    found = diskSize === undefined || configFetched ? undefined : access;
    return NO_DISK;
  });
  return found ?? answer;
}

export function reportProgress(registry: Registry, to: AttemptRef, bytes: number, size: number): Promise<ReportResult> {
  return duringAttempt(registry, to, undefined, (tx, { run }) => {
    tx.put(runs, withStep(run, { progress: { bytes, size } }));
    return ACCEPTED;
  });
}

/** From now on the machine boots its disk, and the step waits for that system as it would for any installer's. */
export function reportWritten(registry: Registry, to: AttemptRef): Promise<ReportResult> {
  return duringAttempt(registry, to, "success", (tx, { run }) => {
    const { diskSize, configFetched } = currentStep(run);
    if (diskSize === undefined) return NO_DISK;
    if (configFetched) return { result: "duplicate", text: "duplicate" };
    tx.put(runs, withStep(run, { configFetched: true, until: "callback", progress: undefined }));
    announce(
      registry,
      tx,
      run,
      "written",
      `has ${run.system?.os ?? ""} ${run.system?.version ?? ""} on its disk, and boots it`,
    );
    return ACCEPTED;
  });
}
