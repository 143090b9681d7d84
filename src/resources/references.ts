import type { Path } from "../documents/problems.js";
import { parseTemplate } from "../template/index.js";
import { isTemplate, isUrl } from "./fields.js";
import { sourceOf, type BootFields } from "./boot-profile.js";
import type { BootProfile, Definition, Resource, Template } from "./kinds.js";
import { secretOf, textsIn } from "./power.js";
import type { Step } from "./steps.js";

export interface Reference {
  readonly kind: Definition["kind"];
  readonly name: string;
  readonly path: Path;
  /** Of a Template: those that it may have here. */
  readonly formats?: readonly Template["format"][];
}

const IGNITION = ["butane", "ignition"] as const;
const USER_DATA = ["cloud-config", "text"] as const;

/** A profile's own fields and each architecture's and firmware's, with where they stand. */
export function variantsOf(profile: BootProfile): [Path, BootFields][] {
  const under = <T>(path: Path, overrides: Record<string, T | undefined> = {}): [Path, T][] =>
    Object.entries(overrides).flatMap(([key, fields]) => (fields ? [[[...path, key], fields] as [Path, T]] : []));
  return [[[], profile] as [Path, BootProfile], ...under(["arch"], profile.arch)].flatMap(([path, fields]) => [
    [path, fields] as [Path, BootFields],
    ...under([...path, "firmware"], fields.firmware),
  ]);
}

/** The files that a resource names under the assets folder, with their fields. */
export function filesOf(resource: Resource): [Path, string][] {
  const named: [Path, string | undefined][] =
    resource.kind === "BootProfile"
      ? variantsOf(resource).flatMap(([path, { kernel, initrd = [] }]): [Path, string | undefined][] => [
          [[...path, "kernel"], kernel],
          ...initrd.map((file, index): [Path, string] => [[...path, "initrd", index], sourceOf(file)]),
        ])
      : resource.kind === "Workflow"
        ? resource.steps.map((step, index) => [
            ["steps", index, "url"],
            step.do === "writeImage" ? step.url : undefined,
          ])
        : [];
  return named.filter(
    (entry): entry is [Path, string] => entry[1] !== undefined && !isUrl(entry[1]) && !isTemplate(entry[1]),
  );
}

function templatesInStep(step: Step): [Path, string][] {
  const own = Object.entries(step).filter(([key]) => ["run", "url", "sha256", "disk", "user"].includes(key));
  const env = Object.entries((step.do === "script" && step.env) || {});
  const keys = ("sshKeys" in step && step.sshKeys) || [];
  return [
    ...keys.map((source, index): [Path, string] => [["sshKeys", index], source]),
    ...own.flatMap(([key, source]): [Path, string][] => (typeof source === "string" ? [[[key], source]] : [])),
    ...env.map(([key, source]): [Path, string] => [["env", key], source]),
  ];
}

/** The fields of a resource that hold template text. */
export function templatesIn(resource: Resource): [Path, string][] {
  if (resource.kind === "Template") return resource.literal ? [] : [[["body"], resource.body]];
  if (resource.kind === "Rule") return textsIn(resource.power, ["power"]);
  if (resource.kind === "Workflow") {
    return resource.steps.flatMap((step, index) =>
      templatesInStep(step).map(([path, source]): [Path, string] => [["steps", index, ...path], source]),
    );
  }
  if (resource.kind === "OperatingSystem") {
    const variants = [
      [[], resource] as const,
      ...Object.entries(resource.arch ?? {}).map(([arch, fields]) => [["arch", arch], fields] as const),
    ];
    return variants.flatMap(([path, { answers, boot }]): [Path, string][] => [
      ...(answers ? [[[...path, "answers", "body"], answers.body] as [Path, string]] : []),
      ...(boot?.args ?? []).map((arg, index): [Path, string] => [[...path, "boot", "args", index], arg]),
    ]);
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
  const addConfig = (formats: Reference["formats"], name: string | undefined, ...path: Path): void => {
    if (name !== undefined) found.push({ kind: "Template", name, path, formats });
  };
  for (const [path, source] of templatesIn(resource)) {
    for (const name of new Set(namesInTemplate(source))) add("Template", name, ...path);
  }
  if (resource.kind === "Rule" || resource.kind === "Claim") add("Workflow", resource.workflow, "workflow");
  if (resource.kind === "Rule") resource.menu?.forEach((name, index) => add("Workflow", name, "menu", index));
  if (resource.kind === "Claim") {
    add("Workflow", resource.onRelease, "onRelease");
    addConfig(IGNITION, resource.ignition, "ignition");
  }
  if (resource.kind === "Rule" || resource.kind === "Machine") {
    add("HardwareProfile", resource.hardwareProfile, "hardwareProfile");
    add("Secret", secretOf(resource.power), "power", "passwordSecret");
  }
  if (resource.kind === "Provider") add("Secret", resource.tokenSecret, "tokenSecret");
  if (resource.kind === "Asset") add("Secret", resource.passwordSecret, "passwordSecret");
  if (resource.kind === "Webhook") add("Secret", resource.signingSecret, "signingSecret");
  if (resource.kind === "Workflow") {
    resource.steps.forEach((step, index) => {
      if (step.do === "boot") add("BootProfile", step.bootProfile, "steps", index, "bootProfile");
      if ("os" in step) add("OperatingSystem", step.os, "steps", index, "os");
      if ("config" in step) add("Template", step.config, "steps", index, "config");
      if (step.do === "assert") add("HardwareProfile", step.hardwareProfile, "steps", index, "hardwareProfile");
    });
  }
  if (resource.kind === "BootProfile") {
    add("Template", resource.rpi?.config, "rpi", "config");
    for (const [path, fields] of variantsOf(resource)) {
      addConfig(IGNITION, fields.ignition, ...path, "ignition");
      addConfig(IGNITION, fields.installIgnition, ...path, "installIgnition");
      addConfig(USER_DATA, fields.cloudInit, ...path, "cloudInit");
    }
  }
  return found;
}
