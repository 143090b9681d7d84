import { compileButane, compileIgnition } from "../ignition/index.js";
import { renderDocument, type Place, type RenderOptions, type Template } from "../template/index.js";
import { cloudConfigOf, cloudConfigText, isJinja, withHeader } from "./cloud-config.js";
import type { Template as TemplateResource } from "./template.js";

export interface ConfigFault {
  readonly place?: Place;
  readonly message: string;
}

/** `spec` is the version of an Ignition config. */
export type RenderedConfig = { body: string; spec?: string; warnings: ConfigFault[] } | { faults: ConfigFault[] };

function renderCloudConfig(
  template: Template,
  { body, literal }: TemplateResource,
  data: unknown,
  options?: RenderOptions,
): RenderedConfig {
  const value = isJinja(body) ? {} : cloudConfigOf(renderDocument(template, data, "yaml", options));
  if (!value) return { faults: [{ message: "a cloud-config must be a map; give a script `format: text`" }] };
  return { body: literal ? withHeader(body) : cloudConfigText(value), warnings: [] };
}

/** Renders to validated Ignition, or to cloud-config. Throws a TemplateError if it can't be rendered. */
export function renderConfig(
  template: Template,
  resource: TemplateResource,
  data: unknown,
  options?: RenderOptions,
): RenderedConfig {
  const { format, files } = resource;
  if (format === "cloud-config") return renderCloudConfig(template, resource, data, options);
  const rendered = renderDocument(template, data, format === "butane" ? "yaml" : "json", options);
  const result = format === "butane" ? compileButane(rendered.document, files) : compileIgnition(rendered.document);
  const faults = (result.ok ? result.warnings : result.problems).map(({ path, message, offset }) => ({
    place: offset === undefined ? undefined : rendered.locate(offset),
    message: path ? `${path}: ${message}` : message,
  }));
  return result.ok ? { body: result.json, spec: result.version, warnings: faults } : { faults };
}
