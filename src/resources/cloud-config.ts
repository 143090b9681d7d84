// cloud-init's own format, which it reads as YAML 1.1.
import { Document, isMap, Scalar, visit } from "yaml";
import type { RenderedDocument } from "../template/index.js";

const HEADER = "#cloud-config";

/** cloud-init renders it on the machine, so it needn't be YAML before that. */
export const isJinja = (text: string): boolean => /^## *template: *jinja *$/i.test(text.split("\n", 1).join(""));

/** Without its first line, cloud-init would ignore the file. */
export function withHeader(text: string): string {
  const start = isJinja(text) ? text.indexOf("\n") + 1 : 0;
  return text.startsWith(HEADER, start) ? text : `${text.slice(0, start)}${HEADER}\n${text.slice(start)}`;
}

/** The value, with the author's `yes` and `0644` meaning what they do to cloud-init. Undefined unless it is a map. */
export function cloudConfigOf({ document, isAuthored }: RenderedDocument): Record<string, unknown> | undefined {
  visit(document, {
    Scalar(key, node) {
      const { source = "" } = node;
      if (key === "key" || node.type !== Scalar.PLAIN || node.tag || !isAuthored(node)) return;
      if (/^([Yy]es|YES|[Oo]n|ON)$/.test(source)) node.value = true;
      if (/^([Nn]o|NO|[Oo]ff|OFF)$/.test(source)) node.value = false;
      if (/^0\d+$/.test(source)) node.value = /[89]/.test(source) ? source : parseInt(source, 8);
    },
  });
  if (document.contents !== null && !isMap(document.contents) && document.toJS() !== null) return undefined;
  return (document.toJS({ maxAliasCount: -1 }) ?? {}) as Record<string, unknown>;
}

/** YAML that means the same in versions 1.1 and 1.2. */
export function portableYaml(value: unknown): string {
  const document = new Document(value, { compat: "yaml-1.1", aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_key, node) {
      if (typeof node.value === "string" && !/^[A-Za-z/][\w./@+-]*$/.test(node.value)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  // YAML 1.1 ends a line at some of these, and refuses the rest.
  const escape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return document
    .toString({ doubleQuotedAsJSON: true, lineWidth: 0 })
    .replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, escape);
}

export const cloudConfigText = (value: unknown): string => `${HEADER}\n${portableYaml(value)}`;

/** Whether user data partitions, formats or installs, or brings in more that can't be read from here. */
export const userDataWritesDisks = (text: string): boolean =>
  /^#include|^content-type: *multipart|(^|[{,])\s*["']?(disk_setup|fs_setup|autoinstall)["']?\s*:/im.test(text);
