import { changeSecrets, HIDDEN } from "../resources/hidden-fields.js";

/**
 * After one of these phrases, a message has a machine's own words or may quote a Template. Messages are nested, so the
 * quotation's end isn't known, and all the rest is hidden.
 */
const QUOTATION = /(it exited with \d+|the machine reported a failure|template ".*?"(?::\d+:\d+)?): .*/s;

/**
 * A reply with its secrets hidden. An operator still sees quotations, since that role reads logs and must know why a
 * machine failed.
 */
export function withoutSecrets(reply: unknown, role: "viewer" | "operator"): unknown {
  const hide = (_key: string, value: unknown): unknown =>
    typeof value === "string" && role === "viewer"
      ? value.replace(QUOTATION, `$1: ${HIDDEN}`)
      : changeSecrets(value, () => HIDDEN);
  return JSON.parse(JSON.stringify(reply, hide));
}
