import { parseTemplate } from "../template/index.js";
import type { BootProfile, Definition, Resource } from "./kinds.js";
import type { Path } from "./problems.js";

export interface Reference {
  readonly kind: Definition["kind"];
  readonly name: string;
  readonly path: Path;
}

type BootFields = NonNullable<NonNullable<BootProfile["arch"]>[string]>;

/** A profile's own fields and each architecture's, with where they stand. */
export function variantsOf(profile: BootProfile): [Path, BootFields][] {
  const overrides = Object.entries(profile.arch ?? {});
  return [[[], profile], ...overrides.map(([arch, fields = {}]): [Path, BootFields] => [["arch", arch], fields])];
}

/** The fields of a resource that hold template text. */
export function templatesIn(resource: Resource): [Path, string][] {
  if (resource.kind === "Template") return [[["body"], resource.body]];
  if (resource.kind !== "BootProfile") return [];
  return variantsOf(resource).flatMap(([path, { args = [] }]) =>
    args.map((arg, index): [Path, string] => [[...path, "args", index], arg]),
  );
}

function namesInTemplate(source: string): string[] {
  const linked = source
    .replace(/\{\{-? ?\/\*.*?\*\/ ?-?\}\}/gs, "")
    .matchAll(/\.urls\.templates(?:\.(\w+)|\s+"([^"]+)")/g);
  return [...parseTemplate("", source).references, ...Array.from(linked, ([, field, key]) => field ?? key ?? "")];
}

/** Everything that a resource names. Its templates must parse. */
export function referencesOf(resource: Resource): Reference[] {
  const found: Reference[] = [];
  const add = (kind: Reference["kind"], name: string | undefined, ...path: Path): void => {
    if (name !== undefined) found.push({ kind, name, path });
  };
  for (const [path, source] of templatesIn(resource)) {
    for (const name of new Set(namesInTemplate(source))) add("Template", name, ...path);
  }
  if (resource.kind === "Rule") add("Workflow", resource.workflow, "workflow");
  if (resource.kind === "Workflow") {
    resource.steps.forEach((step, index) => add("BootProfile", step.bootProfile, "steps", index, "bootProfile"));
  }
  if (resource.kind === "BootProfile") {
    add("Template", resource.rpi?.config, "rpi", "config");
    for (const [path, fields] of variantsOf(resource)) {
      add("Template", fields.ignition, ...path, "ignition");
      add("Template", fields.installIgnition, ...path, "installIgnition");
    }
  }
  return found;
}
