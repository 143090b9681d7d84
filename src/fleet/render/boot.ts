import { sourceOf, type BootProfile } from "../../resources/boot-profile.js";
import { bootMacOf, type RenderedFile, type RenderedStep } from "../records/index.js";
import { fileUrl, templateData, type AttemptContext } from "./data.js";
import { noCloudFiles } from "./nocloud.js";
import { RenderError, type Renderer } from "./renderer.js";
import { IGNITION, INSTALL_IGNITION, NOCLOUD } from "./urls.js";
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

/** What a step brings besides its profile. With a task, the profile is the discovery OS. */
export type Additions = Partial<Pick<RenderedStep, "task" | "files" | "system" | "target" | "image">>;

/**
 * Renders and validates all that the machine will fetch, so that a fault shows before its kernel is served. `add` may
 * also add to the data that the profile's own templates then see.
 */
export function renderBoot(
  profile: BootProfile,
  context: AttemptContext,
  renderer: Renderer,
  add?: (data: Record<string, unknown>) => Additions,
): RenderedStep {
  const { machine } = context;
  const { kernel, initrd = [], ignition, installIgnition, cloudInit } = profile;

  /** Templates by the path that serves them. A token opens only those whose URL was asked for. */
  const linked = new Map<string, string>();
  if (ignition) linked.set(IGNITION, ignition);
  if (installIgnition) linked.set(INSTALL_IGNITION, installIgnition);
  let linksInstallIgnition: true | undefined;
  const data = templateData(context, profile, renderer.names, (path, name) => {
    linked.set(path, name);
    if (path === INSTALL_IGNITION) linksInstallIgnition = true;
  });

  const { task, files: given, ...about } = add?.(data) ?? {};
  const own = withDefaults(
    (profile.args ?? [])
      .map((arg, index) => renderer.arguments(`${profile.name} args[${index}]`, arg, data))
      .flatMap((text) => text.match(/\S+/g) ?? []),
    task ? agentArguments(context) : [],
  );
  const forPi = machine.boot?.firmware === "rpi" ? profile.rpi : undefined;
  const rpi = forPi && { firmware: forPi.firmware, config: forPi.config && renderer.lines(forPi.config, data) };
  const files: Record<string, RenderedFile> = {
    ...(cloudInit && noCloudFiles(machine, renderer.file(cloudInit, data).body)),
    ...given,
  };
  // A Map's iterator also reaches the entries that rendering adds.
  for (const [path, name] of linked) files[path] = renderer.file(name, data);
  // A claim's Template may have been given that format since the claim was checked.
  const unchecked = [IGNITION, INSTALL_IGNITION].find((path) => files[path] && files[path].spec === undefined);
  if (unchecked) throw new RenderError(`Template "${linked.get(unchecked) ?? ""}" must have format butane or ignition`);
  const seed = fileUrl(context, NOCLOUD);
  if (cloudInit && !own.some((arg) => arg.includes(seed))) own.push(`ds=nocloud-net;s=${seed}`);
  const args = (ignition ? withIgnition(own, fileUrl(context, IGNITION)) : own).join(" ");
  const isConfig = (url: string): boolean =>
    Object.entries(files).some(([path, { spec }]) => spec !== undefined && url === fileUrl(context, path));
  const writes = bootWrites(args, files, isConfig) || undefined;
  const names = initrd.map((entry) => (typeof entry === "string" ? "" : entry.name));
  const images = { kernel, initrd: initrd.map(sourceOf), fileNames: names.some(Boolean) ? names : undefined };
  return { task, ...about, profile: profile.name, ...images, args, rpi, writes, linksInstallIgnition, files };
}
