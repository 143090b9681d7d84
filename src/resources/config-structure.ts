// Finds the faults of a Butane or Ignition template that no machine's values could cure.
import { TemplateError, UNKNOWN, type RenderOptions, type Template } from "../template/index.js";
import { renderConfig, type ConfigFault } from "./config-template.js";
import type { Template as TemplateResource } from "./template.js";

/** Faults of keys and nesting. Those of values are left out, since a placeholder has the wrong value for most fields. */
const STRUCTURAL =
  /: (unknown field|is a Butane field|is not in any stable|needs \S+ \S+ or later|must be a (list, not a map|map of fields, not a list))/;
const MISSPELT = /: unknown field\. Did you mean/;

function faultsWith(template: Template, resource: TemplateResource, options: RenderOptions): ConfigFault[] {
  try {
    const result = renderConfig(template, resource, UNKNOWN, options);
    return "faults" in result ? result.faults.filter(({ message }) => STRUCTURAL.test(message)) : [];
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    return /^invalid YAML|^the key .* appears twice/.test(error.reason)
      ? [{ place: error, message: error.reason }]
      : [];
  }
}

const keyOf = ({ place, message }: ConfigFault): string =>
  `${place?.template ?? ""}:${place?.line ?? 0}:${message.split(": ").at(-1) ?? ""}`;

/**
 * Renders it with a placeholder for every value, once into each `if` and once into each `else`. Real values may never
 * combine the branches that way, so a fault must show both times, unless it is a misspelt key.
 */
export function structureFaults(
  template: Template,
  resource: TemplateResource,
  lookup: RenderOptions["lookup"],
): ConfigFault[] {
  const [first = [], second = []] = (["body", "otherwise"] as const).map((branch) =>
    faultsWith(template, resource, { lookup, unknown: { branch } }),
  );
  const again = new Set(second.map(keyOf));
  const sure = [
    ...first.filter((fault) => again.has(keyOf(fault))),
    ...[...first, ...second].filter(({ message }) => MISSPELT.test(message)),
  ];
  return [...new Map(sure.map((fault) => [keyOf(fault), fault])).values()];
}
