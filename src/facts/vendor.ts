import { createRequire } from "node:module";

/** By hex prefix: the owner's name, then its address on further lines. */
type Vendors = Readonly<Record<string, string | undefined>>;

let registry: Vendors | undefined;

/** Reads the IEEE registry. The daemon does this at start, so that no packet waits for it. */
export function loadVendors(): Vendors {
  return (registry ??= createRequire(import.meta.url)("oui-data") as Vendors);
}

export function vendorOf(mac: string): string | undefined {
  const vendors = loadVendors();
  const digits = mac.replaceAll(":", "").toUpperCase();
  // The IEEE sells blocks of 36, 28 and 24 bits.
  const entry = vendors[digits.slice(0, 9)] ?? vendors[digits.slice(0, 7)] ?? vendors[digits.slice(0, 6)];
  return entry?.split("\n", 1)[0]?.trim();
}
