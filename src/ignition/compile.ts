import type { Document } from "yaml";
import { Findings, type CompiledConfig } from "./findings.js";
import { readConfig } from "./read.js";
import { checkConfig } from "./rules/config.js";
import { textOf } from "./scalars.js";
import { ignitionConfig } from "./schema.js";
import { SPECS, type Spec } from "./specs.js";
import { oneOf } from "../text/spelling.js";
import { compileTree, offsetOf, Unreadable, type Tree } from "./tree.js";

/** Validates an Ignition config that was parsed as YAML. The output equals the input as data. */
export function compileIgnition(document: Document): CompiledConfig {
  return compileTree(document, (tree) => {
    const findings = new Findings({
      language: "ignition",
      spec: declaredSpec(tree),
      versionFor: (spec) => `ignition.version ${spec} or later`,
    });
    const config = readConfig(tree, ignitionConfig, findings);
    checkConfig(config, findings);
    return findings.result(() => JSON.stringify(config, (_key, value: unknown) => value ?? null));
  });
}

function declaredSpec(tree: Tree): Spec {
  const settings = tree.field(tree.root, "ignition");
  const version = tree.field(settings, "version");
  const spec = SPECS.find((known) => known === textOf(version));
  if (spec) return spec;

  const place = { path: "ignition.version", offset: offsetOf(version ?? settings ?? tree.root) };
  const hint = tree.field(tree.root, "variant") ? ". This config has a variant: is it Butane?" : "";
  throw new Unreadable(place, `must be ${oneOf(SPECS)}${hint}`);
}
