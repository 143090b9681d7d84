import { parseDocument } from "yaml";
import { compileIgnition } from "../compile.js";
import { encodeDataUrl } from "../data-url.js";
import type { ConfigProblem, Findings, Place } from "../findings.js";
import { parseJson } from "../../text/json.js";
import { childConfigs, resourcesOf } from "../rules/resources.js";
import type { Config, Resource } from "../schema.js";
import { fill, type FilesDir } from "./files-dir.js";

const SOURCES = ["inline", "local", "source"] as const;

/** Replaces each `inline` and `local` by a `source` that holds a data URL. */
export function expandResources(config: Config, findings: Findings, files: FilesDir): void {
  const children = new Set(childConfigs(config));
  for (const resource of resourcesOf(config)) {
    const given = SOURCES.filter((key) => resource[key] !== undefined);
    if (given.length > 1) findings.error(findings.at(resource), "takes only one of inline, local and source");

    const { inline, local } = resource;
    const place = findings.at(resource, given[0]);
    delete resource.inline;
    delete resource.local;
    const content = local === undefined ? inline : fill(resource, "source", place, findings, () => files.read(local));
    if (!content) continue;
    if (children.has(resource) && !resource.compression) checkChild(content.toString(), place, findings);
    embed(resource, content, findings);
  }
}

export function embed(resource: Resource, content: Buffer, { dialect }: Findings): void {
  // Without this, a config that is merged over another would inherit its gzip. Butane omits it for 3.0.0.
  if (dialect.spec !== "3.0.0") resource.compression ??= "";
  resource.source = encodeDataUrl(content);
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
