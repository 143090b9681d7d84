import type { Path } from "../documents/problems.js";
import { parseTemplate } from "../template/index.js";
import { isUrl } from "./fields.js";
import type { BootProfile, Definition, Resource } from "./kinds.js";
import type { Step } from "./steps.js";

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

/** The files that a resource names under the assets folder, with their fields. */
export function filesOf(resource: Resource): [Path, string][] {
  const named: [Path, string | undefined][] =
    resource.kind === "BootProfile"
      ? variantsOf(resource).flatMap(([path, { kernel, initrd = [] }]): [Path, string | undefined][] => [
          [[...path, "kernel"], kernel],
          ...initrd.map((file, index): [Path, string] => [[...path, "initrd", index], file]),
        ])
      : resource.kind === "Workflow"
        ? resource.steps.map((step, index) => [
            ["steps", index, "url"],
            step.do === "writeImage" ? step.url : undefined,
          ])
        : [];
  return named.filter(
    (entry): entry is [Path, string] => entry[1] !== undefined && !isUrl(entry[1]) && !entry[1].includes("{{"),
  );
}

function templatesInStep(step: Step): [Path, string][] {
  const own = Object.entries(step).filter(([key]) => ["run", "url", "sha256", "disk"].includes(key));
  const env = Object.entries((step.do === "script" && step.env) || {});
  return [
    ...own.flatMap(([key, source]): [Path, string][] => (typeof source === "string" ? [[[key], source]] : [])),
    ...env.map(([key, source]): [Path, string] => [["env", key], source]),
  ];
}

/** The fields of a resource that hold template text. */
export function templatesIn(resource: Resource): [Path, string][] {
  if (resource.kind === "Template") return [[["body"], resource.body]];
  if (resource.kind === "Workflow") {
    return resource.steps.flatMap((step, index) =>
      templatesInStep(step).map(([path, source]): [Path, string] => [["steps", index, ...path], source]),
    );
  }
  if (resource.kind !== "BootProfile") return [];
  return variantsOf(resource).flatMap(([path, { args = [] }]) =>
    args.map((arg, index): [Path, string] => [[...path, "args", index], arg]),
  );
}

const LINK = /\.urls\.templates(?:\.(\w+)|\s+["`]([^"`]+)["`])/g;

/** True if it may link to a Template whose name is known only when it is rendered. */
export const linksByValue = (resource: Resource): boolean =>
  templatesIn(resource).some(([, source]) => /[."`]templates\b/.test(source.replace(LINK, "")));

function namesInTemplate(source: string): string[] {
  const linked = source.replace(/\{\{-? ?\/\*.*?\*\/ ?-?\}\}/gs, "").matchAll(LINK);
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
  if (resource.kind === "Rule" || resource.kind === "Claim") add("Workflow", resource.workflow, "workflow");
  if (resource.kind === "Claim") {
    add("Workflow", resource.onRelease, "onRelease");
    add("Template", resource.ignition, "ignition");
  }
  if (resource.kind === "Rule" || resource.kind === "Machine")
    add("HardwareProfile", resource.hardwareProfile, "hardwareProfile");
  if (resource.kind === "Workflow") {
    resource.steps.forEach((step, index) => {
      if (step.do === "boot") add("BootProfile", step.bootProfile, "steps", index, "bootProfile");
      if (step.do === "assert") add("HardwareProfile", step.hardwareProfile, "steps", index, "hardwareProfile");
    });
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
