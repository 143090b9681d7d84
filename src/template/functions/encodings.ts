import { isUtf8 } from "node:buffer";
import { createHash } from "node:crypto";
import { Fault } from "../error.js";
import { escapeForHtml, toJson, toYaml } from "../serialize.js";
import { isDict, newDict } from "../values.js";
import { anything, fixed, type FunctionTable, type TemplateFunction, text } from "./signature.js";

function decodeBase64(source: string): string {
  const compact = source.replace(/[\r\n]/g, "");
  if (compact.length % 4 !== 0 || !/^[A-Za-z\d+/]*={0,2}$/.test(compact)) throw new Fault("this is not base64");
  const bytes = Buffer.from(compact, "base64");
  if (!isUtf8(bytes)) throw new Fault("the result is not UTF-8 text; leave binary data encoded");
  return bytes.toString();
}

export function fromJson(source: string): unknown {
  try {
    return JSON.parse(source, (_key, value: unknown) => (isDict(value) ? newDict(Object.entries(value)) : value));
  } catch {
    // The parser's own message quotes the text.
    throw new Fault("this is not JSON");
  }
}

const digest = (algorithm: string): TemplateFunction =>
  fixed([text], (source) => createHash(algorithm).update(source).digest("hex"));

export const encodings: FunctionTable = {
  b64enc: fixed([text], (source) => Buffer.from(source).toString("base64")),
  b64dec: fixed([text], decodeBase64),
  sha1sum: digest("sha1"),
  sha256sum: digest("sha256"),
  sha512sum: digest("sha512"),
  toJson: fixed([anything], (value) => escapeForHtml(toJson(value))),
  toPrettyJson: fixed([anything], (value) => escapeForHtml(toJson(value, "  "))),
  toRawJson: fixed([anything], (value) => toJson(value)),
  fromJson: fixed([text], fromJson),
  toYaml: fixed([anything], (value) => toYaml(value)),
};
