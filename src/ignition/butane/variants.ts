import type { Dialect, Findings } from "../findings.js";
import { textOf } from "../scalars.js";
import type { Config } from "../schema.js";
import { hasFeature, type Spec } from "../specs.js";
import { oneOf } from "../../text/spelling.js";
import { offsetOf, Unreadable, type Tree } from "../tree.js";
import { checkFcos } from "./fcos.js";

interface Variant {
  readonly name: string;
  /** Each stable version with the spec that it is translated to, oldest first. */
  readonly versions: Readonly<Record<string, Spec>>;
  /** The rules of this operating system. */
  readonly check: (config: Config, findings: Findings) => void;
}

const VARIANTS: Variant[] = [
  {
    name: "fcos",
    versions: {
      "1.0.0": "3.0.0",
      "1.1.0": "3.1.0",
      "1.2.0": "3.2.0",
      "1.3.0": "3.2.0",
      "1.4.0": "3.3.0",
      "1.5.0": "3.4.0",
      "1.6.0": "3.5.0",
      "1.7.0": "3.6.0",
    },
    check: checkFcos,
  },
  { name: "flatcar", versions: { "1.0.0": "3.3.0", "1.1.0": "3.4.0" }, check: checkFlatcar },
];

function checkFlatcar(config: Config, findings: Findings): void {
  for (const { clevis } of config.storage?.luks ?? []) {
    if (clevis) findings.error(findings.at(clevis), "is not in any stable version of the flatcar variant");
  }
}

export function declaredVariant(tree: Tree): { variant: Variant; dialect: Dialect } {
  const choose = <Choice>(field: string, choices: [string, Choice][], hint = ""): [string, Choice] => {
    const node = tree.field(tree.root, field);
    const choice = choices.find(([name]) => name === textOf(node));
    if (choice) return choice;
    const place = { path: field, offset: offsetOf(node ?? tree.root) };
    throw new Unreadable(place, `must be ${oneOf(choices.map(([name]) => name))}${hint}`);
  };

  const looksLikeIgnition = tree.field(tree.field(tree.root, "ignition"), "version") !== undefined;
  const [name, variant] = choose(
    "variant",
    VARIANTS.map((known) => [known.name, known]),
    looksLikeIgnition ? ". This config has ignition.version: is it Ignition?" : "",
  );
  const versions = Object.entries(variant.versions);
  const [version, spec] = choose("version", versions, ` for ${name}`);

  const versionFor = (wanted: Spec): string => {
    const first = versions.find(([, given]) => hasFeature(given, wanted));
    return first ? `${name} ${first[0]} or later` : `Ignition spec ${wanted}, which no stable ${name} version gives`;
  };
  return { variant, dialect: { language: "butane", spec, variant: { name, version }, versionFor } };
}
