import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

let registry: Map<string, string> | undefined;

/** Reads the IEEE registry, keeping the names alone. The daemon does this at start, so that no packet waits for it. */
export function loadVendors(): Map<string, string> {
  if (registry) return registry;
  const text = readFileSync(createRequire(import.meta.url).resolve("oui-data"), "utf8");
  const entries = Object.entries(JSON.parse(text) as Record<string, string>);
  return (registry = new Map(entries.map(([prefix, entry]) => [prefix, entry.split("\n", 1).join("").trim()])));
}

export function vendorOf(mac: string): string | undefined {
  const vendors = loadVendors();
  const digits = mac.replaceAll(":", "").toUpperCase();
  // The IEEE sells blocks of 36, 28 and 24 bits.
  return vendors.get(digits.slice(0, 9)) ?? vendors.get(digits.slice(0, 7)) ?? vendors.get(digits.slice(0, 6));
}
