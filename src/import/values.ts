import { isAddress } from "../net/address.js";
import { isUnicast, parseMac } from "../net/mac.js";
import type { ImportResults, Origin } from "./results.js";

const quoted = (text: string): string => JSON.stringify(text.slice(0, 80));

/** Parses a MAC. Reports a problem and returns undefined if no NIC could have it. */
export function macFrom(text: string, origin: Origin, results: ImportResults): string | undefined {
  const mac = parseMac(text);
  if (mac !== undefined && isUnicast(mac)) return mac;
  const mangled = /^(\d{1,11}|\d[.,]?\d*E\+\d+)$/i.test(text)
    ? ". A spreadsheet may have read it as a number: format the column as text"
    : "";
  const fault = mac ? "is a multicast or all-zero MAC, which no NIC has" : "isn't a MAC such as 52:54:00:ab:cd:ef";
  results.fail(origin, `${quoted(text)} ${fault}${mangled}`);
  return undefined;
}

/** Checks an IPv4 address. Reports a problem and returns undefined if no host could have it. */
export function addressFrom(text: string, origin: Origin, results: ImportResults): string | undefined {
  const first = parseInt(text, 10);
  if (isAddress(text) && first > 0 && first < 224) return text;
  results.fail(origin, `${quoted(text)} isn't a host's IPv4 address such as 10.0.0.11`);
  return undefined;
}
