// A diskless machine, now in its initrd, asks for its root.
import { randomBytes } from "node:crypto";
import { disklessOf } from "../../resources/steps.js";
import { parseSize } from "../../text/size.js";
import { bootMacOf, machines, runs, trustedMacsOf } from "../records/index.js";
import type { Registry } from "../registry.js";
import { mustExist, machineOf } from "../runs/run.js";
import { stepOf } from "../runs/steps.js";
import { resetsRoot } from "../runs/systems.js";
import { ACCEPTED, duringAttempt, refused, type AttemptRef, type ReportResult } from "./reports.js";

export interface RootOrder {
  readonly machine: string;
  readonly claim?: string;
  readonly macs: readonly string[];
  readonly os: string;
  readonly version: string;
  readonly image: string;
  readonly persistent?: { readonly size: number; readonly reset: boolean };
  /** The machine's secret, which is the same at every boot. */
  readonly secret: string;
  readonly files: Readonly<Record<string, { readonly body: string }>>;
}

export async function orderRoot(registry: Registry, to: AttemptRef): Promise<RootOrder | ReportResult> {
  let order: RootOrder | undefined;
  const answer = await duringAttempt(registry, to, undefined, (tx, { run, secrets: { rendered } }) => {
    const step = disklessOf(stepOf(tx, run));
    if (!step) return refused("that step has no root");
    const machine = machineOf(tx, run);
    const secret =
      machine.secret ?? mustExist(tx.put(machines, { ...machine, secret: randomBytes(32).toString("hex") }).secret);
    const { os, version } = mustExist(rendered.system);
    const reset = Boolean(step.persistent) && resetsRoot(machine, run);
    if (reset) tx.put(runs, { ...run, erasedRoot: true });
    // If the registry is lost, the machine comes back by the NIC that it boots from.
    const isBooting = (mac: string): number => Number(mac === bootMacOf(machine));
    const macs = trustedMacsOf(machine).toSorted((a, b) => isBooting(b) - isBooting(a));
    order = {
      ...{ machine: machine.spec.name, claim: run.claim, macs, os, version, image: mustExist(rendered.image) },
      persistent: step.persistent ? { size: mustExist(parseSize(step.size)), reset } : undefined,
      secret,
      files: rendered.files,
    };
    return ACCEPTED;
  });
  return answer === ACCEPTED ? mustExist(order) : answer;
}
