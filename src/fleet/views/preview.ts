// What a machine would be served, or was. Nothing is started, and TOKEN stands for the token.
import { Refusal } from "../../documents/problems.js";
import type { Preview } from "../../resources/run-status.js";
import type { Transaction } from "../../store/transaction.js";
import { boundMachineOf, frozenSteps } from "../claims/config.js";
import { runs, runSecrets, type MachineRecord, type RenderedStep } from "../records/index.js";
import type { Registry } from "../registry.js";
import { RenderError } from "../render/renderer.js";
import { IGNITION, INSTALL_IGNITION, STAND_IN_TOKEN } from "../render/urls.js";
import { advanceRun } from "../runs/advance.js";
import { prepare, stepsOf } from "../runs/plan.js";

/** The next step that boots or installs a system, or the last if none is left. */
function stepOfRun(registry: Registry, tx: Transaction, machine: MachineRecord, server: string): RenderedStep {
  const decision = advanceRun(registry, tx, machine.id, false);
  const run =
    decision.action === "run" ? decision.run : tx.get(runs, tx.get(runSecrets, machine.tokenRun ?? "")?.id ?? "");
  if (!run) throw new RenderError(decision.reason);
  const steps = stepsOf(registry, tx, run)?.steps ?? [];
  const boots = steps.flatMap((step, index) => (step.do === "boot" || step.do === "install" ? index : []));
  const step = boots.find((index) => index >= run.step) ?? boots.at(-1);
  if (step === undefined) throw new RenderError(`workflow "${run.workflow}" has no boot step`);
  return prepare(registry, tx, machine, { run: { ...run, step }, attempt: 1, server, token: STAND_IN_TOKEN }).rendered;
}

/** `choose` gets the steps, the last first, and the words for what they come from. */
function preview<R>(
  registry: Registry,
  machine: MachineRecord,
  server: string,
  choose: (steps: RenderedStep[], source: string) => R,
): R {
  try {
    return registry.db.preview((tx) => {
      const bound = boundMachineOf(registry, tx, machine);
      return bound
        ? choose(frozenSteps(bound, server), "claim")
        : choose([stepOfRun(registry, tx, machine, server)], "boot profile");
    });
  } catch (error) {
    if (!(error instanceof RenderError)) throw error;
    throw new Refusal("conflict", `Machine "${machine.spec.name}" has no config: ${error.message}`);
  }
}

export function previewIgnition(registry: Registry, machine: MachineRecord, server: string, install: boolean): string {
  return preview(registry, machine, server, (steps, source) => {
    const config = steps
      .map(({ files }) => (install ? undefined : files[IGNITION]) ?? files[INSTALL_IGNITION])
      .find(Boolean);
    if (config) return config.body;
    throw new RenderError(`its ${source} has no ${install ? "installIgnition" : "ignition"}`);
  });
}

export function previewStep(registry: Registry, machine: MachineRecord, server: string): Preview {
  return preview(registry, machine, server, (steps) => {
    const step = steps.find(({ files }) => Object.keys(files).length > 0) ?? steps.find(({ task }) => !task);
    if (!step) throw new RenderError("its claim has no workflow that boots or installs a system");
    const { kernel, initrd, args, rpi } = step;
    const files = Object.fromEntries(Object.entries(step.files).map(([path, { body }]) => [path, body]));
    return { kernel, initrd: [...initrd], args, files: rpi?.config ? { ...files, "config.txt": rpi.config } : files };
  });
}
