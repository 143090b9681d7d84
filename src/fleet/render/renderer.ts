import { LRUCache } from "lru-cache";
import { cloudConfigOf } from "../../resources/cloud-config.js";
import { renderConfig } from "../../resources/config-template.js";
import type { Template } from "../../resources/kinds.js";
import * as go from "../../template/index.js";
import type { RenderedFile } from "../records/index.js";
import type { Catalog } from "../rules/catalog.js";
import { masked } from "../rules/masks.js";

/** A step can't be made ready for its machine. The message says what to correct, and holds no values. */
export class RenderError extends Error {}

/** Nothing is wrong, but something that the render needs isn't there yet. */
export class NotReady extends RenderError {}

/** No correction of a resource would help this Run, so it ends. */
export class FatalRenderError extends RenderError {}

/** A check of a config may quote the value that it refuses. */
export function withMaskedErrors<R>(catalog: Catalog, render: () => R): R {
  try {
    return render();
  } catch (error) {
    if (error instanceof RenderError) error.message = masked(catalog, error.message);
    throw error;
  }
}

const parsed = new LRUCache<string, go.Template>({ maxSize: 2 ** 24, sizeCalculation: (_template, key) => key.length });

function parse(name: string, source: string, literal = false): go.Template {
  const key = `${name}${literal ? "\0" : "\n"}${source}`;
  const template = parsed.get(key) ?? go.parseTemplate(name, source, literal);
  parsed.set(key, template);
  return template;
}

function explained<R>(render: () => R): R {
  try {
    return render();
  } catch (error) {
    throw error instanceof go.TemplateError ? new RenderError(error.message) : error;
  }
}

/** Renders with a set of Templates, and notes which of them it needed. */
export class Renderer {
  readonly used = new Set<Template>();
  protected readonly unknown: go.RenderOptions["unknown"];
  readonly #templates: ReadonlyMap<string, Template>;

  /** The Templates in `kept` take the place of the current ones of those names. */
  constructor(today: ReadonlyMap<string, Template>, kept: readonly Template[] = []) {
    this.#templates = kept.length > 0 ? new Map([...today, ...kept.map((old) => [old.name, old] as const)]) : today;
  }

  get names(): Iterable<string> {
    return this.#templates.keys();
  }

  file(name: string, data: unknown): RenderedFile {
    const resource = this.require(name);
    const { format, body, literal } = resource;
    if (format === "text") return { body: literal ? body : this.render(go.renderText, name, body, data) };
    const result = explained(() => renderConfig(parse(name, body, literal), resource, data, this.#options));
    if ("body" in result) return { body: result.body, spec: result.spec };
    const faults = result.faults.slice(0, 10).map(({ place, message }) => {
      const where = place ? `"${place.template}":${place.line}:${place.column}` : `"${name}"`;
      return `template ${where}: ${message}`;
    });
    throw new RenderError(faults.join("; "));
  }

  /** Renders a YAML map, in which an inserted value can't add structure. */
  settings(place: string, source: string, data: unknown): Record<string, unknown> {
    const value = explained(() => cloudConfigOf(go.renderDocument(parse(place, source), data, "yaml", this.#options)));
    if (value) return value;
    throw new RenderError(`template "${place}": it must be a map`);
  }

  /** For a file of one setting a line. */
  lines(name: string, data: unknown): string {
    const { body, literal } = this.require(name);
    return literal ? body : this.render(go.renderLines, name, body, data);
  }

  /** `place` names the arguments in an error. */
  arguments(place: string, source: string, data: unknown): string {
    return this.render(go.renderArguments, place, source, data);
  }

  text(place: string, source: string, data: unknown): string {
    return this.render(go.renderText, place, source, data);
  }

  shell(place: string, source: string, data: unknown): string {
    return this.render(go.renderShell, place, source, data);
  }

  protected render(as: typeof go.renderText, place: string, source: string, data: unknown): string {
    return explained(() => as(parse(place, source), data, this.#options));
  }

  require(name: string): Template {
    const template = this.#find(name);
    if (!template) throw new RenderError(`Template "${name}" doesn't exist`);
    return template;
  }

  #find(name: string): Template | undefined {
    const template = this.#templates.get(name);
    if (template) this.used.add(template);
    return template;
  }

  get #options(): go.RenderOptions {
    const lookup = (name: string): go.Template | undefined => {
      const template = this.#find(name);
      return template && parse(name, template.body, template.literal);
    };
    return { lookup, unknown: this.unknown };
  }
}
