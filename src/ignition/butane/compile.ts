import type { Document } from "yaml";
import { Findings, type CompiledConfig } from "../findings.js";
import { readConfig } from "../read.js";
import { checkConfig } from "../rules/config.js";
import { butaneConfig, type Config } from "../schema.js";
import { compileTree } from "../tree.js";
import { expandInline } from "./inline.js";
import { checkDecimalModes } from "./modes.js";
import { declaredVariant } from "./variants.js";

/**
 * Each step replaces one kind of sugar by Ignition's own fields, in place and before the rules run. To translate another
 * kind, give its field a shape in the schema instead of `refused`, and add its step here.
 */
const EXPANSIONS: ((config: Config, findings: Findings) => void)[] = [expandInline];

/** Translates a Butane config to Ignition, and validates the result. */
export function compileButane(document: Document): CompiledConfig {
  return compileTree(document, (tree) => {
    const { variant, version, dialect } = declaredVariant(tree);
    const findings = new Findings(dialect);
    const config = readConfig(tree, butaneConfig, findings);

    for (const expand of EXPANSIONS) expand(config, findings);
    checkDecimalModes(config, findings);
    checkConfig(config, findings);
    variant.check(config, findings, version);

    const { ignition, kernelArguments, passwd, storage, systemd } = config;
    return findings.result(() =>
      JSON.stringify({ ignition: { version: dialect.spec, ...ignition }, kernelArguments, passwd, storage, systemd }),
    );
  });
}
