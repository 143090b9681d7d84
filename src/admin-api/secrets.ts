import { HIDDEN } from "../resources/claim.js";
import { changeSecrets } from "../resources/secrets.js";

/**
 * What follows these in a message is a machine's own words, or may quote a Template. Messages are built into one
 * another, so where that ends isn't known, and all the rest goes.
 */
const QUOTATION = /(it exited with \d+|the machine reported a failure|template ".*?"(?::\d+:\d+)?): .*/s;

/** Any reply, as these get it. An operator reads logs, and must know why a machine failed. */
export function withoutSecrets(reply: unknown, role: "viewer" | "operator"): unknown {
  const hide = (_key: string, value: unknown): unknown =>
    typeof value === "string" && role === "viewer"
      ? value.replace(QUOTATION, `$1: ${HIDDEN}`)
      : changeSecrets(value, () => HIDDEN);
  return JSON.parse(JSON.stringify(reply, hide));
}
