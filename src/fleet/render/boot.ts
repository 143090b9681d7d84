import type { BootProfile } from "../../resources/kinds.js";
import type { StepOf } from "../../resources/steps.js";
import { bootMacOf, type MachineRecord, type RenderedFile, type RenderedStep, type Task } from "../records/index.js";
import { fileUrl, templateData, type AttemptContext } from "./data.js";
import { RenderError, type Renderer } from "./renderer.js";
import { renderTask } from "./task.js";
import { IGNITION, INSTALL_IGNITION } from "./urls.js";
import { bootWrites } from "./writes.js";

/** The discovery OS gives a machine that may be somebody else's back after this long without reaching the daemon. */
export const OUTSIDER_PATIENCE_S = 40;

const keyOf = (arg: string): string => arg.split("=", 1).join("");

function withDefaults(args: readonly string[], defaults: readonly string[]): string[] {
  const given = new Set(args.map(keyOf));
  return [...args, ...defaults.filter((arg) => !given.has(keyOf(arg)))];
}

/** Adds what makes Ignition fetch its config, unless the author's own arguments see to it. */
function withIgnition(args: string[], url: string): string[] {
  if (args.some((arg) => arg.includes(url))) return args;
  return [...withDefaults(args, ["ignition.firstboot", "ignition.platform.id=metal"]), `ignition.config.url=${url}`];
}

const agentArguments = ({ server, machine, outsider }: AttemptContext): string[] => [
  `bootsmith.server=${server}`,
  `bootsmith.mac=${bootMacOf(machine)}`,
  ...(outsider ? [`bootsmith.patience=${OUTSIDER_PATIENCE_S}`] : []),
];

export const variantFor = (profile: BootProfile, { boot }: Pick<MachineRecord, "boot">): BootProfile => ({
  ...profile,
  ...(boot?.arch && profile.arch?.[boot.arch]),
});

/**
 * Renders and validates all that the machine will fetch, so that a fault shows before its kernel is served. With a step
 * for the agent, `profile` is the discovery OS.
 */
export function renderBoot(
  profile: BootProfile,
  context: AttemptContext,
  renderer: Renderer,
  forAgent?: { readonly step: StepOf<Task["do"]>; readonly place: string },
): RenderedStep {
  const { machine } = context;
  const { kernel, initrd = [], ignition, installIgnition } = profile;

  /** Templates by the path that serves them. A token opens only those whose URL was asked for. */
  const linked = new Map<string, string>();
  if (ignition) linked.set(IGNITION, ignition);
  if (installIgnition) linked.set(INSTALL_IGNITION, installIgnition);
  let linksInstallIgnition: true | undefined;
  const data = templateData(context, profile, renderer.names, (path, name) => {
    linked.set(path, name);
    if (path === INSTALL_IGNITION) linksInstallIgnition = true;
  });

  const task = forAgent && renderTask(forAgent.step, forAgent.place, data, renderer);
  const own = withDefaults(
    (profile.args ?? [])
      .map((arg, index) => renderer.arguments(`${profile.name} args[${index}]`, arg, data))
      .flatMap((text) => text.match(/\S+/g) ?? []),
    task ? agentArguments(context) : [],
  );
  const forPi = machine.boot?.firmware === "rpi" ? profile.rpi : undefined;
  const rpi = forPi && { firmware: forPi.firmware, config: forPi.config && renderer.lines(forPi.config, data) };
  const files: Record<string, RenderedFile> = {};
  // A Map's iterator also reaches the entries that rendering adds.
  for (const [path, name] of linked) files[path] = renderer.file(name, data);
  // A claim's Template may have been given that format since the claim was checked.
  const unchecked = [IGNITION, INSTALL_IGNITION].find((path) => files[path] && files[path].spec === undefined);
  if (unchecked)
    throw new RenderError(`Template "${linked.get(unchecked) ?? ""}" has format text; it must be butane or ignition`);
  const args = (ignition ? withIgnition(own, fileUrl(context, IGNITION)) : own).join(" ");
  const isConfig = (url: string): boolean =>
    Object.entries(files).some(([path, { spec }]) => spec !== undefined && url === fileUrl(context, path));
  const writes = bootWrites(args, files, isConfig) || undefined;
  return { task, profile: profile.name, kernel, initrd, args, rpi, writes, linksInstallIgnition, files };
}
