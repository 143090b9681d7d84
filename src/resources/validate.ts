import { isUtf8 } from "node:buffer";
import { check, MAX_PROBLEMS, type Path, type Problem } from "../documents/problems.js";
import { isMap } from "../match/condition.js";
import { atOnce, mapping, type Interruptible } from "../net/slices.js";
import { parseTemplate, TemplateError } from "../template/index.js";
import { didYouMean } from "../text/spelling.js";
import { catalogue } from "./catalogue.js";
import { BUILT_IN, typeOf } from "./claim.js";
import { structureFaults } from "./config-structure.js";
import { renderConfig } from "./config-template.js";
import { isWritable, parseKind, SCHEMAS, titleOf, type Definition, type Resource, type Template } from "./kinds.js";
import type { OperatingSystem } from "./operating-system.js";
import { PASSWORD } from "./power.js";
import { referencesOf, templatesIn, variantsOf, type Reference } from "./references.js";
import { hiddenIn } from "./hidden-fields.js";
import { installs, provisions } from "./steps.js";
import { installsNothing, stepFaults } from "./system-steps.js";

/** A resource, and its place among the documents that were given. */
export interface Given<R extends Resource = Resource> {
  readonly resource: R;
  readonly document?: number;
  /** It came with the status that `get` shows. */
  readonly listed?: boolean;
}

export interface Validation {
  readonly resources: Given[];
  readonly problems: Problem[];
  readonly warnings: Problem[];
}

export function problemIn({ resource, document }: Given, path: Path, message: string, textLine?: number): Problem {
  return { document, resource: titleOf(resource), path, message, textLine };
}

/** Everything that will exist once the documents are applied. An invalid one has a name but no resource. */
type Site = Map<string, { kind: string; name: string; given?: Given }>;

type Names = (kind: string) => string[];

function namesIn(site: Site): Names {
  const byKind = new Map(Object.keys(SCHEMAS).map((kind): [string, string[]] => [kind, []]));
  for (const { kind, name } of site.values()) byKind.get(kind)?.push(name);
  return (kind) => byKind.get(kind) ?? [];
}

function parseDocument(value: unknown, document: number, site: Site, problems: Problem[]): Given | [] {
  const complain = (path: Path, message: string, resource?: string): [] => {
    problems.push({ document, resource, path, message });
    return [];
  };
  if (!isMap(value)) return complain([], "a resource is a map with a kind and a name");
  const kinds = Object.keys(SCHEMAS);
  const kind = typeof value.kind === "string" ? parseKind(value.kind) : undefined;
  if (!kind) {
    const hint = typeof value.kind === "string" ? didYouMean(value.kind, kinds) : "";
    return complain(["kind"], `must be one of ${kinds.join(", ")}.${hint}`);
  }
  if (!isWritable(kind)) return complain(["kind"], `a ${kind} is read-only`);

  const name = typeof value.name === "string" || typeof value.name === "number" ? String(value.name) : undefined;
  const title = name === undefined ? kind : titleOf({ kind, name });
  // The output of `get` can be applied again.
  const { status, ...fields } = value;
  const before = problems.length;
  for (const path of hiddenIn(value))
    complain(path, "was hidden when it was listed: get the resource with the admin token", title);
  const resource =
    problems.length === before
      ? check<Resource>(SCHEMAS[kind], { ...fields, kind }, problems, { document, resource: title })
      : undefined;
  if (resource) checkSyntax({ resource, document }, problems);
  const given =
    resource && problems.length === before ? { resource, document, listed: status !== undefined } : undefined;
  if (site.has(title)) return complain(["name"], "is given twice", title);
  if (name !== undefined) site.set(title, { kind, name, given });
  return given ?? [];
}

function templateProblem(given: Given, path: Path, error: unknown): Problem {
  if (!(error instanceof TemplateError)) throw error;
  return problemIn(
    given,
    path,
    `${error.reason} (line ${error.line}, column ${error.column} of the template)`,
    error.line,
  );
}

function checkSyntax(given: Given, problems: Problem[]): void {
  for (const [path, source] of templatesIn(given.resource)) {
    try {
      const { references } = parseTemplate(given.resource.name, source);
      if (path[0] === "power" && (references.length > 0 || /\{\{[^}]*\.secrets\b/.test(source))) {
        const message = `can't use Templates or .secrets: name a Secret as passwordSecret, and write ${PASSWORD} for it`;
        problems.push(problemIn(given, path, message));
      }
    } catch (error) {
      const problem = templateProblem(given, path, error);
      const isForeign = given.resource.kind === "Template" && /\{%|\{\{-? *[a-z_]\w*[.[]/.test(source);
      const hint = isForeign ? ". If its {{ }} are somebody else's, give it `literal: true`" : "";
      problems.push({ ...problem, message: problem.message + hint });
    }
  }
}

const resourceIn = <K extends Resource["kind"]>(
  site: Site,
  kind: K,
  name = "",
): Extract<Resource, { kind: K }> | undefined =>
  site.get(titleOf({ kind, name }))?.given?.resource as Extract<Resource, { kind: K }> | undefined;

const systemIn = (site: Site, name: string): OperatingSystem | undefined =>
  resourceIn(site, "OperatingSystem", name) ?? catalogue().get(name);

/** A menu, like `run`, also takes `inventory` and any system that installs nothing. */
function isBuiltIn({ kind, name, path }: Reference, site: Site): boolean {
  if (path[0] !== "menu") return kind === "OperatingSystem" && catalogue().has(name);
  const os = systemIn(site, name);
  return os ? installsNothing(os) : name === "inventory";
}

function checkReferences(
  given: Given,
  site: Site,
  namesOf: Names,
  pruned: ReadonlySet<string>,
  problems: Problem[],
): void {
  const { resource } = given;
  for (const reference of referencesOf(resource)) {
    if (problems.length > MAX_PROBLEMS) return;
    const found = site.get(titleOf(reference));
    const target = found?.given?.resource;
    if (!found && !isBuiltIn(reference, site)) {
      const names = [...namesOf(reference.kind), ...(reference.kind === "OperatingSystem" ? catalogue().keys() : [])];
      const fault = pruned.has(titleOf(reference))
        ? "would be pruned, since the site's files no longer have it."
        : `doesn't exist.${didYouMean(reference.name, names)}`;
      problems.push(problemIn(given, reference.path, `${titleOf(reference)} ${fault}`));
    } else if (target?.kind === "Template" && reference.formats?.includes(target.format) === false) {
      const message = `${titleOf(target)} has format ${target.format}; it must be ${reference.formats.join(" or ")}`;
      problems.push(problemIn(given, reference.path, message));
    }
  }
}

function checkSteps(given: Given, site: Site, problems: Problem[]): void {
  const { resource } = given;
  if (resource.kind !== "Workflow") return;
  resource.steps.forEach((step, index) => {
    const complain = (field: string, message: string): number =>
      problems.push(problemIn(given, ["steps", index, field], message));
    if (step.do !== "boot" && step.do !== "install" && step.do !== "diskless") return;
    const os = step.os === undefined ? undefined : systemIn(site, step.os);
    const config = step.do !== "boot" ? resourceIn(site, "Template", step.config) : undefined;
    for (const [field, message] of os ? stepFaults(step, os, config) : []) complain(field, message);
    if (step.do === "diskless") {
      if (resource.repeat !== "always" || !provisions(resource) || index < resource.steps.length - 1)
        complain(
          "do",
          "runs at every boot, so it must be the last step of a workflow that has `repeat: always` and provisions",
        );
      return;
    }
    if (step.do === "install") {
      if (!installs(resource)) complain("do", "installs a system, so its workflow must be `once` and provision");
      return;
    }
    const profile = step.until === "ignition" ? resourceIn(site, "BootProfile", step.bootProfile) : undefined;
    if (profile && !variantsOf(profile).some(([, fields]) => fields.ignition ?? fields.installIgnition))
      complain("until", `${titleOf(profile)} has no ignition to wait for`);
  });
}

/** Reports the faults that a config would have for every machine. */
function checkConfig(given: Given<Template>, site: Site, { problems, warnings }: Validation): void {
  const { name, format, body, literal } = given.resource;
  const template = parseTemplate(name, body, literal);
  if (format === "text") return;
  if (template.hasActions) {
    const lookup = (other: string): ReturnType<typeof parseTemplate> | undefined => {
      const found = resourceIn(site, "Template", other);
      return found && parseTemplate(other, found.body, found.literal);
    };
    for (const { place, message } of structureFaults(template, given.resource, lookup)) {
      const elsewhere = place && place.template !== name ? ` (line ${place.line} of Template "${place.template}")` : "";
      problems.push(problemIn(given, ["body"], message + elsewhere, elsewhere ? undefined : place?.line));
    }
    return;
  }
  try {
    const result = renderConfig(template, given.resource, {});
    const [into, faults] = "faults" in result ? [problems, result.faults] : [warnings, result.warnings];
    for (const { place, message } of faults) into.push(problemIn(given, ["body"], message, place?.line));
  } catch (error) {
    problems.push(templateProblem(given, ["body"], error));
  }
}

/** Local files reach the machine byte for byte, and few programs there accept CRLF or a BOM. */
function checkLocalText(given: Given, warnings: Problem[]): void {
  if (given.resource.kind !== "Template") return;
  given.resource.files?.forEach(({ path, text, base64 = "" }, index) => {
    const content = text === undefined ? Buffer.from(base64, "base64") : Buffer.from(text);
    const found = isUtf8(content) && !content.includes(0) && /^\ufeff|\r\n/.exec(content.toString())?.[0];
    if (!found) return;
    const message = `${path} has ${found === "\r\n" ? "CRLF line ends" : "a BOM"}, which only units and SSH keys lose on the way to the machine`;
    warnings.push(problemIn(given, ["files", index], message));
  });
}

function* checkMachinesDiffer(resources: readonly Given[], problems: Problem[]): Interruptible<void> {
  const owners = new Map<string, string>();
  for (const given of resources) {
    const { resource } = given;
    if (resource.kind !== "Machine") continue;
    const values = resource.macs.map((mac, index): [string, Path] => [mac, ["macs", index]]);
    if (resource.ip) values.push([resource.ip, ["ip"]]);
    if (resource.serial) values.push([resource.serial, ["serial"]]);
    for (const [value, path] of values) {
      const owner = owners.get(value);
      if (owner) problems.push(problemIn(given, path, `${value} is also given to ${owner}`));
      else owners.set(value, titleOf(resource));
    }
    yield;
  }
}

/** No two Assets may write one file, and one's file can't be another's folder. */
function checkAssetPaths(site: readonly Given[], problems: Problem[]): void {
  const files = new Map<string, string>();
  const folders = new Map<string, string>();
  // Those that exist already go first, so that the complaint lands on a document.
  for (const given of site.toSorted((a, b) => (a.document ?? -1) - (b.document ?? -1))) {
    const { resource } = given;
    if (resource.kind !== "Asset") continue;
    const { path } = resource;
    const parents = Array.from(path.matchAll(/\//g), ({ index }) => path.slice(0, index));
    const complain = (message: string): number => problems.push(problemIn(given, ["path"], message));
    for (const place of [...parents, path]) {
      const owner = files.get(place);
      if (owner) complain(`${place} is ${place === path ? "also " : ""}the file of ${owner}`);
    }
    const inside = folders.get(path);
    if (inside) complain(`${path} is a folder, which holds the file of ${inside}`);
    files.set(path, titleOf(resource));
    for (const parent of parents) folders.set(parent, titleOf(resource));
  }
}

/** A provider that is neither built in nor a Provider waits for a PUT, so a type that looks misspelt gets a warning. */
function checkProviderTypes(given: Given, namesOf: Names, warnings: Problem[]): void {
  if (given.resource.kind !== "Claim") return;
  const known = [...Object.keys(BUILT_IN), ...namesOf("Provider")];
  given.resource.providers?.map(typeOf).forEach((type, index) => {
    const hint = known.includes(type) ? "" : didYouMean(type, known);
    if (hint)
      warnings.push(problemIn(given, ["providers", index], `"${type}" will wait for its values to be PUT.${hint}`));
  });
}

/** Finds everything that is wrong with these documents, on their own and beside the definitions that already exist. */
export const validate = (documents: readonly unknown[], existing: readonly Definition[]): Validation =>
  atOnce(validating(documents, existing));

export function* validating(
  documents: readonly unknown[],
  existing: readonly Definition[],
  pruned: ReadonlySet<string> = new Set(),
): Interruptible<Validation> {
  const site: Site = new Map();
  const problems: Problem[] = [];
  const parsed = yield* mapping(documents, (value, index) =>
    problems.length > MAX_PROBLEMS ? [] : parseDocument(value, index, site, problems),
  );
  const resources = parsed.flat();
  const validation = { resources, problems, warnings: [] };
  if (problems.length > MAX_PROBLEMS) return validation;

  for (const resource of existing) {
    if (!site.has(titleOf(resource))) site.set(titleOf(resource), { ...resource, given: { resource } });
  }
  const all = [...site.values()].flatMap(({ given }) => given ?? []);
  const namesOf = namesIn(site);
  for (const given of all) {
    checkReferences(given, site, namesOf, pruned, problems);
    checkSteps(given, site, problems);
    yield;
  }

  const fragments = new Set(
    all.flatMap(({ resource }) =>
      resource.kind === "Template" ? parseTemplate("", resource.body, resource.literal).references : [],
    ),
  );
  for (const { resource, document } of resources) {
    if (resource.kind === "Template" && !fragments.has(resource.name))
      checkConfig({ resource, document }, site, validation);
    yield;
  }
  for (const given of resources) {
    checkProviderTypes(given, namesOf, validation.warnings);
    checkLocalText(given, validation.warnings);
  }
  yield* checkMachinesDiffer(resources, problems);
  checkAssetPaths(all, problems);
  return validation;
}
