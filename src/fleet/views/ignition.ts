import { Refusal } from "../../documents/problems.js";
import type { Transaction } from "../../store/transaction.js";
import { boundOf, frozenFiles } from "../claims/config.js";
import { runs, runSecrets, type MachineRecord, type RenderedStep } from "../records/index.js";
import type { Registry } from "../registry.js";
import { RenderError } from "../render/renderer.js";
import { IGNITION, INSTALL_IGNITION } from "../render/urls.js";
import { advanceRun } from "../runs/advance.js";
import { prepare, stepsOf } from "../runs/plan.js";

/** Of the next boot step, or of the last if none is left. */
function filesOfRun(
  registry: Registry,
  tx: Transaction,
  machine: MachineRecord,
  server: string,
): RenderedStep["files"] {
  const decision = advanceRun(registry, tx, machine.id, false);
  const run =
    decision.action === "run" ? decision.run : tx.get(runs, tx.get(runSecrets, machine.tokenRun ?? "")?.id ?? "");
  if (!run) throw new RenderError(decision.reason);
  const boots = stepsOf(registry, tx, run)?.steps.flatMap((step, index) => (step.do === "boot" ? index : [])) ?? [];
  const step = boots.find((index) => index >= run.step) ?? boots.at(-1);
  if (step === undefined) throw new RenderError(`workflow "${run.workflow}" has no boot step`);
  return prepare(registry, tx, machine, { run: { ...run, step }, attempt: 1, server, token: "TOKEN" }).rendered.files;
}

/** The Ignition config that the machine would be served, or was. Nothing is started, and TOKEN stands for the token. */
export function previewIgnition(registry: Registry, machine: MachineRecord, server: string, install: boolean): string {
  try {
    return registry.db.preview((tx) => {
      const bound = boundOf(registry, tx, machine);
      const steps = bound ? frozenFiles(bound, server) : [filesOfRun(registry, tx, machine, server)];
      const config = steps
        .map((files) => (install ? undefined : files[IGNITION]) ?? files[INSTALL_IGNITION])
        .find(Boolean);
      if (config) return config.body;
      throw new RenderError(
        `its ${bound ? "claim" : "boot profile"} has no ${install ? "installIgnition" : "ignition"}`,
      );
    });
  } catch (error) {
    if (!(error instanceof RenderError)) throw error;
    throw new Refusal("conflict", `Machine "${machine.spec.name}" has no config: ${error.message}`);
  }
}
