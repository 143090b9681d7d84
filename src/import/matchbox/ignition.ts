import { isUtf8 } from "node:buffer";
import { gunzipSync } from "node:zlib";
import { isMap } from "../../match/condition.js";
import { Unconvertible } from "../results.js";
import { withPlaceholdersAsVars } from "../terraform.js";
import { asLiteral } from "./variables.js";

const MAX_CONTENT_BYTES = 64 * 2 ** 20;

export interface Editor {
  /** A template with its URLs rewritten. */
  rewrite(template: string): string;
  /** Keeps a file's contents as a text Template of their own, and returns its name. */
  keep(path: string, template: string): string;
  note(message: string): void;
  /** Hears of a var that takes the place of one of Terraform's placeholders. */
  needs(variable: string): void;
}

/** The contents of a `data:` URL. Undefined unless they are text. */
export function contentsOf(source: string, compression: unknown): string | undefined {
  const comma = source.indexOf(",");
  const data = source
    .slice(comma + 1)
    .replace(/%([\da-f]{2})/gi, (_escape, hex: string) => String.fromCharCode(parseInt(hex, 16)));
  const bytes = Buffer.from(data, source.slice(0, comma).endsWith(";base64") ? "base64" : "latin1");
  const plain = compression === "gzip" ? gunzipSync(bytes, { maxOutputLength: MAX_CONTENT_BYTES }) : bytes;
  return isUtf8(plain) ? plain.toString() : undefined;
}

/** A URL with a Run's token can't be compressed or hashed beforehand, so contents that hold one are served plain. */
export function editResource(
  resource: Record<string, unknown>,
  source: string,
  path: string,
  editor: Editor,
): Record<string, unknown> {
  let contents: string | undefined;
  try {
    contents = contentsOf(source, resource.compression);
  } catch (error) {
    editor.note(`${path} can't be unpacked (${(error as Error).message}), so any URL in it stays as it is`);
  }
  const literal = asLiteral(contents ?? "");
  const edited = editor.rewrite(literal);
  if (edited === literal) return { ...resource, source: asLiteral(source) };
  const { compression, verification, ...rest } = resource;
  if (isMap(verification) && verification.hash)
    editor.note(`the hash of ${path} isn't carried over, since a URL in it changes`);
  return { ...rest, source: `data:;base64,{{ include \`${editor.keep(path, edited)}\` $ | b64enc }}` };
}

/** Fields in which systemd, a shell or GRUB gives `${name}` a meaning. */
const EXPANDED = ["contents", "shouldExist", "shouldNotExist"];

function editText(text: string, field: string, file: string, editor: Editor): string {
  const template = editor.rewrite(asLiteral(text));
  return EXPANDED.includes(field) ? template : withPlaceholdersAsVars(template, file, (name) => editor.needs(name));
}

function edit(value: unknown, path: string, file: string, editor: Editor, field = ""): unknown {
  if (typeof value === "string") return editText(value, field, file, editor);
  if (Array.isArray(value)) return value.map((item) => edit(item, path, file, editor, field));
  if (!isMap(value)) return value;
  const here = typeof value.path === "string" ? value.path : path;
  if (typeof value.source === "string" && /^data:/i.test(value.source))
    return editResource(value, value.source, here, editor);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, edit(item, here, file, editor, key)]));
}

/** An Ignition config that Matchbox served as it was, as a template that gives the same but for its URLs. */
export function ignitionTemplate(text: string, file: string, editor: Editor): string {
  let config: unknown;
  try {
    config = JSON.parse(text);
  } catch (error) {
    throw new Unconvertible(`${file} isn't JSON: ${(error as Error).message}`);
  }
  const json = JSON.stringify(edit(config, "an embedded config", file, editor), undefined, 2);
  // An action is read before the JSON around it is, so it must not be escaped as JSON.
  return `${json.replace(/\{\{ \\"\\\\(r|ufeff)\\" \}\}/g, (_action, code: string) => `\\${code}`)}\n`;
}
