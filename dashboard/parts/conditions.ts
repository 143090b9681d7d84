// A match, in words.
import { html } from "lit-html";

const WORDS = new Map([
  ["regex", "like"],
  ["min", "at least"],
  ["max", "at most"],
  ["contains", "with"],
]);

function describe(condition: unknown, joint = "or"): string {
  if (Array.isArray(condition)) return condition.map((one) => describe(one)).join(` ${joint} `);
  if (typeof condition !== "object" || condition === null) return String(condition);
  const parts = Object.entries(condition).map(([key, inner]: [string, unknown]) => {
    if (key === "exists") return inner === false ? "unknown" : "known";
    const text = describe(inner, key === "contains" ? "and" : "or");
    const isCompound = typeof inner === "object" && Object.keys(inner ?? {}).length > 1;
    return `${WORDS.get(key) ?? key} ${isCompound ? `(${text})` : text}`;
  });
  return parts.join(", ");
}

/** One line for each fact. */
export function conditionsOf(match: Record<string, unknown>): unknown {
  const entries = Object.entries(match);
  if (entries.length === 0) return "Any machine";
  return entries.map(([fact, condition]) => html`<div><span class="quiet">${fact}</span> ${describe(condition)}</div>`);
}
