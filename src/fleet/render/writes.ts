// Which steps may write a disk.
import { configWritesDisks } from "../../ignition/index.js";
import { userDataWritesDisks } from "../../resources/cloud-config.js";
import type { Workflow } from "../../resources/kinds.js";
import { installs, onlyLooks, writesDisk } from "../../resources/steps.js";
import type { RenderedStep } from "../records/index.js";
import { INSTALL_IGNITION, USER_DATA } from "./urls.js";

/** With one of these, Fedora CoreOS, Anaconda, Debian's installer or Ubuntu's installs and asks nobody. */
const UNATTENDED = /(^| )(coreos\.inst\.install_dev=|(inst\.)?ks=|preseed\/(url|file)=|auto=true|autoinstall( |$))/;
const CONFIG_URL = /(?<=(?:^| )ignition\.config\.url=)\S+/g;

/** `isOwn` tells the URLs of the step's own files, each of which is judged by itself. */
export const bootWrites = (args: string, files: RenderedStep["files"], isOwn: (url: string) => boolean): boolean =>
  INSTALL_IGNITION in files ||
  UNATTENDED.test(args) ||
  userDataWritesDisks(files[USER_DATA]?.body ?? "") ||
  !(args.match(CONFIG_URL) ?? []).every(isOwn) ||
  Object.values(files).some(({ spec, body }) => spec !== undefined && configWritesDisks(body, isOwn));

/** Without `rendered`, as far as the workflow alone tells. */
export function stepWrites(workflow: Workflow, index: number, rendered?: RenderedStep): boolean {
  const step = workflow.steps[index];
  return (
    step !== undefined && !onlyLooks(step) && (installs(workflow) || writesDisk(step) || Boolean(rendered?.writes))
  );
}

/** `rendered` holds the steps from `first` on. */
export function firstWriteOf(
  workflow: Workflow,
  rendered: readonly RenderedStep[] = [],
  first = 0,
): number | undefined {
  const index = workflow.steps.findIndex((_step, at) => stepWrites(workflow, at, rendered[at - first]));
  return index < 0 ? undefined : index;
}
