import { parseDocument } from "yaml";
import { compileIgnition } from "../compile.js";
import { encodeDataUrl } from "../data-url.js";
import type { ConfigProblem, Findings, Place } from "../findings.js";
import { parseJson } from "../json.js";
import { childConfigs, resourcesOf } from "../rules/resources.js";
import type { Config } from "../schema.js";

/** Replaces each `inline` by a `source` that holds a data URL. */
export function expandInline(config: Config, findings: Findings): void {
  for (const child of childConfigs(config)) {
    if (child.inline && !child.compression) checkChild(child.inline.toString(), findings.at(child, "inline"), findings);
  }

  for (const resource of resourcesOf(config)) {
    if (!resource.inline) continue;
    if (resource.source !== undefined) findings.error(findings.at(resource), "takes inline or source, not both");
    // Without this, a config that is merged over another would inherit its gzip. Butane omits it for 3.0.0.
    if (findings.dialect.spec !== "3.0.0") resource.compression ??= "";
    resource.source = encodeDataUrl(resource.inline);
    delete resource.inline;
  }
}

function checkChild(text: string, place: Place, findings: Findings): void {
  if (parseJson(text) === undefined) {
    findings.error(place, "must be an Ignition config, in JSON");
    return;
  }
  const child = compileIgnition(parseDocument(text));
  const describe = ({ path, message }: ConfigProblem): string => (path ? `${path}: ${message}` : message);
  if (child.ok) for (const warning of child.warnings) findings.warn(place, describe(warning));
  else for (const problem of child.problems) findings.error(place, describe(problem));
}
