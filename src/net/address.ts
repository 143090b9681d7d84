import { isIPv4 } from "node:net";

export const isAddress = isIPv4;

export const NO_ADDRESS = "0.0.0.0";

/** An inclusive span of IPv4 addresses, as numbers. */
export interface Span {
  readonly first: number;
  readonly last: number;
}

export interface Subnet extends Span {
  readonly cidr: string;
  readonly mask: string;
}

const [DOT, ZERO] = [46, 48];

export function toNumber(address: string): number {
  let sum = 0;
  let part = 0;
  for (let at = 0; at < address.length; at++) {
    const code = address.charCodeAt(at);
    if (code === DOT) sum = (sum + part) * 256;
    part = code === DOT ? 0 : part * 10 + code - ZERO;
  }
  return sum + part;
}

export function toAddress(value: number): string {
  return `${value >>> 24}.${(value >>> 16) & 255}.${(value >>> 8) & 255}.${value & 255}`;
}

export function contains(span: Span, address: string): boolean {
  const value = toNumber(address);
  return value >= span.first && value <= span.last;
}

/** The subnet of `10.0.0.0/24`, or of an address in it, such as `10.0.0.1/24`. */
export function parseSubnet(text: string): Subnet | undefined {
  const [, address = "", length] = /^\s*([\d.]+)\/(\d\d?)\s*$/.exec(text) ?? [];
  const prefix = Number(length);
  if (!isIPv4(address) || prefix > 32) return undefined;
  const size = 2 ** (32 - prefix);
  const first = toNumber(address) - (toNumber(address) % size);
  return { first, last: first + size - 1, cidr: `${toAddress(first)}/${prefix}`, mask: toAddress(2 ** 32 - size) };
}

/** `10.0.0.100-10.0.0.200`, or with a comma as dnsmasq has it. */
export function parseRange(text: string): Span | undefined {
  const [, first = "", last = ""] = /^\s*([\d.]+)\s*[-–, ]\s*([\d.]+)\s*$/.exec(text) ?? [];
  return isIPv4(first) && isIPv4(last) ? { first: toNumber(first), last: toNumber(last) } : undefined;
}

export function isLoopback(address: string): boolean {
  return address.startsWith("127.");
}
