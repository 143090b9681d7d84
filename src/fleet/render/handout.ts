import type { BootProfile } from "../../resources/kinds.js";
import type { Handout, MachineRecord, RenderedFile } from "../registry/records.js";
import type { Renderer } from "./renderer.js";
import { ASSETS_PATH, attemptPath, IGNITION, INSTALL_IGNITION, runPath, templateFile } from "./urls.js";

/** Everything about one attempt that a template may ask for. */
export interface Occasion {
  readonly machine: MachineRecord;
  readonly address: string | undefined;
  readonly labels: Readonly<Record<string, string>>;
  readonly vars: Readonly<Record<string, unknown>>;
  /** The daemon as the machine reaches it, such as http://10.0.0.1:8080. */
  readonly server: string;
  readonly token: string;
  readonly step: number;
  readonly attempt: number;
}

/** Leaves out what is unknown, so that a template that needs it fails rather than prints nothing. */
const known = (fields: Record<string, unknown>): Record<string, unknown> =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));

function machineData({ machine: { spec, boot, presence }, address, labels }: Occasion): Record<string, unknown> {
  const { name, hostname = name, macs } = spec;
  return known({ name, hostname, mac: presence?.mac ?? macs[0], ip: address, labels, ...boot });
}

/** Adds what makes Ignition fetch its config, unless the author's own arguments see to it. */
function withIgnition(args: string[], url: string): string[] {
  if (args.some((arg) => arg.includes(url))) return args;
  const given = new Set(args.map((arg) => arg.split("=", 1).join("")));
  const defaults = ["ignition.firstboot", "ignition.platform.id=metal"];
  return [...args, ...defaults.filter((arg) => !given.has(arg.split("=", 1).join(""))), `ignition.config.url=${url}`];
}

/** Renders and validates all that the machine will fetch, so that a fault shows before its kernel is served. */
export function renderHandout(base: BootProfile, occasion: Occasion, renderer: Renderer): Handout {
  const arch = occasion.machine.boot?.arch;
  const profile = { ...base, ...(arch && base.arch?.[arch]) };
  const { kernel, initrd = [], ignition, installIgnition } = profile;

  const { server, token, step, attempt, vars } = occasion;
  const urlOf = (path: string): string => `${server}${runPath(token)}/${path}`;
  /** Templates by the path that serves them. A token opens only those whose URL was asked for. */
  const linked = new Map<string, string>();
  if (ignition) linked.set(IGNITION, ignition);
  if (installIgnition) linked.set(INSTALL_IGNITION, installIgnition);
  const templates = {};
  for (const name of renderer.names) {
    const get = (): string => {
      linked.set(templateFile(name), name);
      return urlOf(templateFile(name));
    };
    Object.defineProperty(templates, name, { enumerable: true, get });
  }
  const urls = known({
    ignition: ignition && urlOf(IGNITION),
    installIgnition: installIgnition && urlOf(INSTALL_IGNITION),
    done: `${server}${attemptPath(token, step, attempt)}/done`,
    fail: `${server}${attemptPath(token, step, attempt)}/fail`,
    assets: server + ASSETS_PATH,
    templates,
  });
  const data = { machine: machineData(occasion), vars, urls };

  const own = (profile.args ?? [])
    .map((arg, index) => renderer.arguments(`${base.name} args[${index}]`, arg, data))
    .flatMap((text) => text.match(/\S+/g) ?? []);
  const forPi = occasion.machine.boot?.firmware === "rpi" ? base.rpi : undefined;
  const rpi = forPi && { firmware: forPi.firmware, config: forPi.config && renderer.lines(forPi.config, data) };
  const files: Record<string, RenderedFile> = {};
  // A Map's iterator also reaches the entries that rendering adds.
  for (const [path, name] of linked) files[path] = renderer.file(name, data);
  const args = (ignition ? withIgnition(own, urlOf(IGNITION)) : own).join(" ");
  return { profile: base.name, kernel, initrd, args, rpi, files };
}
