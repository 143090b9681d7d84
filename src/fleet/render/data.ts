import type { Inventory } from "../../inventory/inventory.js";
import { HIDDEN } from "../../resources/hidden-fields.js";
import { BootProfile } from "../../resources/kinds.js";
import type { Reader } from "../../store/table.js";
import { intendedAddressOf } from "../leases/address.js";
import { isOutsider } from "../machine/context.js";
import { bootMacOf, type MachineRecord } from "../records/index.js";
import type { Registry } from "../registry.js";
import { inventoryOf, type RuleMatches } from "../rules/matches.js";
import { ClaimData } from "./claims.js";
import { ASSETS_PATH, attemptPath, IGNITION, INSTALL_IGNITION, NOCLOUD, runPath, templateFile } from "./urls.js";

type Dict = Readonly<Record<string, unknown>>;

/** Everything about one machine that a template may ask for. */
export interface TemplateSubject {
  readonly machine: MachineRecord;
  readonly inventory: Inventory | undefined;
  readonly address: string | undefined;
  readonly outsider: boolean;
  readonly labels: Readonly<Record<string, string>>;
  /** The fields of `.machine` that must stay as they were. */
  readonly frozen?: Dict;
  readonly vars: Dict;
  readonly secrets: Dict;
  readonly claims: ClaimData;
  readonly claim?: object;
  readonly providers?: Dict;
}

export function subjectFor(
  registry: Registry,
  reader: Reader,
  machine: MachineRecord,
  { labels }: RuleMatches,
): TemplateSubject {
  const address = intendedAddressOf(registry, reader, machine);
  const claims = new ClaimData(registry, reader);
  return {
    machine,
    inventory: inventoryOf(reader, machine),
    address,
    outsider: isOutsider(registry, machine),
    labels,
    vars: {},
    secrets: Object.fromEntries(registry.catalog(reader).secrets),
    claims,
  };
}

/** Template data for one attempt at a step. */
export interface AttemptContext extends Omit<TemplateSubject, "claims"> {
  readonly claims: Pick<ClaimData, "all">;
  /** The daemon as the machine reaches it, such as http://10.0.0.1:8080. */
  readonly server: string;
  readonly token: string;
  readonly step: number;
  readonly attempt: number;
}

/** Leaves out what is unknown, so that a template that needs it fails rather than prints nothing. */
const known = (fields: Record<string, unknown>): Record<string, unknown> =>
  Object.fromEntries(Object.entries(fields).filter(([, value]) => value !== undefined));

export function machineData({
  machine,
  inventory,
  address,
  labels,
  frozen,
}: Omit<TemplateSubject, "claims">): Record<string, unknown> {
  const { name, hostname = name } = machine.spec;
  return known({ name, hostname, mac: bootMacOf(machine), ip: address, labels, ...machine.boot, inventory, ...frozen });
}

/**
 * Hides the Secrets, for a render that people will see. Masking afterwards would miss a value that a template had
 * encoded.
 */
export const withStandIns = <S extends TemplateSubject>(subject: S): S => ({
  ...subject,
  secrets: Object.fromEntries(Object.keys(subject.secrets).map((name) => [name, HIDDEN])),
});

export const fileUrl = ({ server, token }: AttemptContext, path: string): string =>
  `${server}${runPath(token)}/${path}`;

/** Where the machine reports on this attempt. */
export const attemptUrl = ({ server, token, step, attempt }: AttemptContext): string =>
  server + attemptPath(token, step, attempt);

/** What a template sees as its dot. `link` hears of each Template whose URL is asked for. */
export function templateData(
  context: AttemptContext,
  configs: Pick<BootProfile, "ignition" | "installIgnition" | "cloudInit">,
  templateNames: Iterable<string>,
  link: (path: string, template: string) => void,
): Record<string, unknown> {
  const { vars, secrets, claims, claim, providers, server } = context;
  const offer = (into: object, key: string, path: string, template: string): void => {
    const get = (): string => {
      link(path, template);
      return fileUrl(context, path);
    };
    Object.defineProperty(into, key, { enumerable: true, get });
  };
  const reports = attemptUrl(context);
  const urls = { done: `${reports}/done`, fail: `${reports}/fail`, assets: server + ASSETS_PATH, templates: {} };
  if (configs.cloudInit) Object.assign(urls, { cloudInit: fileUrl(context, NOCLOUD) });
  for (const template of templateNames) offer(urls.templates, template, templateFile(template), template);
  if (configs.ignition) offer(urls, "ignition", IGNITION, configs.ignition);
  if (configs.installIgnition) offer(urls, "installIgnition", INSTALL_IGNITION, configs.installIgnition);
  return {
    machine: machineData(context),
    vars,
    secrets,
    claims: claims.all,
    ...known({ claim, providers }),
    urls,
  };
}
