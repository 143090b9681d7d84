// Which `power` a machine has, and where that leads.
import { createHash } from "node:crypto";
import { check, formatPath, formatProblem, type Path, type Problem } from "../../documents/problems.js";
import { isMap } from "../../match/condition.js";
import { contains, isAddress, parseSubnet } from "../../net/address.js";
import { isTemplate } from "../../resources/fields.js";
import {
  destinationsOf,
  hasTemplatedHost,
  parseHostPort,
  Power,
  secretOf,
  type RulePower,
} from "../../resources/power.js";
import { parseTemplate, renderWords, TemplateError } from "../../template/index.js";
import type { MachineContext } from "../machine/context.js";
import type { MachineRecord } from "../records/index.js";
import { varsOf } from "../rules/matches.js";

/** A machine's own comes before a Rule's. A pretend machine has none, or it could switch a real one. */
export function givenPower(
  machine: MachineRecord,
  context: MachineContext,
): { power: RulePower; rule?: string } | undefined {
  if (machine.simulated) return undefined;
  if (machine.spec.power) return { power: machine.spec.power };
  const rule = context.matched.rules.find(({ power }) => power);
  return rule?.power && { power: rule.power, rule: rule.name };
}

export const canSwitchOff = (power: Power): boolean =>
  power.via === "http" ? power.off !== undefined : power.via !== "wakeOnLan";

/** Its message follows "can't be switched on:". */
export class SettingsError extends Error {}

/** Only what people wrote. What a machine says of itself could lead to another machine's switch. */
function dataOf(machine: MachineRecord, { matched }: MachineContext): object {
  const { name, hostname = name, macs, ip, serial } = machine.spec;
  const fields = Object.entries({ name, hostname, mac: macs[0], ip, serial, labels: matched.labels });
  return {
    machine: Object.fromEntries(fields.filter(([, value]) => value !== undefined)),
    vars: varsOf(machine, matched, undefined),
  };
}

function rendered(value: unknown, data: object, path: Path): unknown {
  if (isMap(value))
    return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, rendered(item, data, [...path, key])]));
  if (typeof value !== "string" || !isTemplate(value)) return value;
  try {
    return renderWords(parseTemplate("power", value), data);
  } catch (error) {
    throw error instanceof TemplateError ? new SettingsError(`${formatPath(path)}: ${error.reason}`) : error;
  }
}

function endpointOf(destination: string): { host: string; port?: number | string } | undefined {
  if (!destination.includes("://")) return parseHostPort(destination.toLowerCase());
  const url = URL.parse(destination);
  return url ? { host: url.hostname.toLowerCase(), port: url.port } : undefined;
}

function liesIn(host: string, place: string): boolean {
  const subnet = parseSubnet(place);
  if (subnet) return isAddress(host) && contains(subnet, host);
  return host === place || (!isAddress(host) && !isAddress(place) && host.endsWith(`.${place}`));
}

/** An operator can set the values, so a host that the Rule doesn't spell out must lie where the Rule says. */
function fromRule(given: RulePower, data: object): Power {
  const { within = [], ...source } = { within: undefined, ...given };
  const problems: Problem[] = [];
  const power = check(Power, rendered(source, data, ["power"]), problems);
  const faults = problems.map((problem) => formatProblem({ ...problem, path: ["power", ...problem.path] }));
  if (!power) throw new SettingsError(`once rendered, ${faults.join("; ")}`);
  const written = destinationsOf(given);
  destinationsOf(power).forEach(([path, destination], index) => {
    const [, template = ""] = written[index] ?? [];
    const { host = "" } = endpointOf(destination) ?? {};
    const isSpelled = !hasTemplatedHost(template) && endpointOf(template.replace(/\{\{.*/s, ""))?.host === host;
    if (!isSpelled && !within.some((place) => liesIn(host, place)))
      throw new SettingsError(`${formatPath(["power", ...path])}: "${host}" isn't within ${within.join(" or ")}`);
  });
  return power;
}

/** A machine's switch, with all that it takes to use it. */
export interface PowerTarget {
  readonly settings: Power;
  readonly password?: string;
  /** The device that answers, which several machines may share. */
  readonly device: string;
  /** Stands for that device, the user and the password. */
  readonly login: string;
  /** Stands for all the settings and the password. */
  readonly version: string;
}

const hash = (...parts: unknown[]): string => createHash("sha256").update(JSON.stringify(parts)).digest("hex");

/** Undefined if the machine has no `power`. */
export function targetOf(machine: MachineRecord, context: MachineContext): PowerTarget | SettingsError | undefined {
  const given = givenPower(machine, context);
  if (!given) return undefined;
  let settings: Power;
  try {
    settings = machine.spec.power ?? fromRule(given.power, dataOf(machine, context));
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    return new SettingsError(`Rule "${given.rule ?? ""}": ${error.message}`);
  }
  const secret = secretOf(settings);
  // As `echo` and editors leave it.
  const password = secret === undefined ? undefined : context.catalog.secrets.get(secret)?.replace(/\r?\n$/, "");
  if (secret !== undefined && password === undefined) return new SettingsError(`Secret "${secret}" doesn't exist`);
  const [, destination] = destinationsOf(settings)[0] ?? [];
  const endpoint = destination === undefined ? undefined : endpointOf(destination);
  const device = endpoint ? `${settings.via} ${endpoint.host} ${endpoint.port ?? ""}` : machine.id;
  const login = hash(device, "user" in settings && settings.user, password);
  return { settings, password, device, login, version: hash(settings, password) };
}
