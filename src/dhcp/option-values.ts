import { isAddress, parseSubnet, toAddress } from "../net/address.js";
import { isMap } from "../match/condition.js";
import { boolean } from "../resources/fields.js";
import { addressBytes, uintBytes } from "./packet.js";

/** A longer value would leave no room in an Ethernet frame for the rest of a reply. */
const MAX_BYTES = 1024;
const DNS_POINTER = 0xc000;

class BadValue extends Error {}

function refuse(value: unknown, expected: string): never {
  throw new BadValue(`${JSON.stringify(value)} isn't ${expected}`);
}

function text(value: unknown): string {
  const scalar = typeof value === "string" || typeof value === "number" || typeof value === "boolean";
  return scalar ? String(value) : refuse(value, "a single value");
}

/** The items of a list, or of text with commas or spaces between them. */
const words = (value: unknown): string[] =>
  [value]
    .flat(2)
    .flatMap((item) => text(item).split(/[\s,]+/))
    .filter(Boolean);

function address(value: unknown): Buffer {
  return isAddress(text(value)) ? addressBytes(text(value)) : refuse(value, "an IPv4 address such as 10.0.0.1");
}

const addresses = (value: unknown): Buffer => Buffer.concat(words(value).map(address));

function addressPairs(value: unknown): Buffer {
  return words(value).length % 2 === 0 ? addresses(value) : refuse(value, "a list of addresses in pairs");
}

const integer =
  (size: number, min = 0) =>
  (value: unknown): Buffer => {
    const span = 256 ** size;
    const number = /^([-+]?\d+|0x[\da-f]+)$/i.test(text(value)) ? Number(value) : NaN;
    if (!(number >= min && number < min + span)) refuse(value, `a whole number from ${min} to ${min + span - 1}`);
    return uintBytes((number + span) % span, size);
  };

function flag(value: unknown): Buffer {
  const set = /^[01]$/.test(text(value)) ? text(value) === "1" : boolean.safeParse(value).data;
  return set === undefined ? refuse(value, "true or false") : Buffer.of(Number(set));
}

/** With separators a byte may drop its leading zero, as ISC dhcpd has it. */
function hex(value: unknown): Buffer {
  const groups = text(value)
    .trim()
    .replace(/^0x/i, "")
    .split(/[-:\s]+/);
  const pairs = groups.map((group) => (groups.length > 1 && group.length === 1 ? `0${group}` : group));
  const whole = pairs.every((group) => /^([\da-f]{2})+$/i.test(group));
  return whole ? Buffer.from(pairs.join(""), "hex") : refuse(value, "hex bytes such as 01:04:0a:00:00:01");
}

/** RFC 3397: names as DNS writes them, where a suffix that came before is a pointer to it. */
function domains(value: unknown): Buffer {
  const bytes: number[] = [];
  const written = new Map<string, number>();
  const write = (labels: string[]): void => {
    const [label, ...rest] = labels;
    const earlier = written.get(labels.join("."));
    if (label === undefined) bytes.push(0);
    else if (earlier !== undefined) bytes.push(...uintBytes((DNS_POINTER | earlier) & 0xffff, 2));
    else {
      written.set(labels.join("."), bytes.length);
      bytes.push(label.length, ...Buffer.from(label));
      write(rest);
    }
  };
  for (const word of words(value)) {
    const name = word.replace(/\.$/, "");
    const labels = name.split(".");
    if (name.length > 253 || !labels.every((label) => /^[\w-]{1,63}$/.test(label)))
      refuse(word, "a domain name such as example.org");
    write(labels);
  }
  return Buffer.from(bytes);
}

/** RFC 3442: for each route the prefix length, the bytes of the destination that it covers, and the router. */
function routes(value: unknown): Buffer {
  const parts = words(value).filter((word) => word !== "via");
  const encoded: Buffer[] = [];
  for (let at = 0; at < parts.length; at += 2) {
    const [to = "", via] = parts.slice(at, at + 2);
    const cidr = to === "default" ? "0.0.0.0/0" : to;
    const subnet = parseSubnet(cidr);
    if (!subnet || via === undefined) refuse(to, 'a route such as "10.1.0.0/16 via 10.0.0.1"');
    if (subnet.cidr !== cidr) refuse(to, `the start of a subnet. Did you mean ${subnet.cidr}?`);
    const prefix = Number(cidr.split("/")[1]);
    encoded.push(Buffer.of(prefix), address(toAddress(subnet.first)).subarray(0, Math.ceil(prefix / 8)), address(via));
  }
  return Buffer.concat(encoded);
}

/** Guesses only where no other reading is likely: a wrong guess would show on the client alone. */
function untyped(value: unknown): Buffer {
  const ambiguous = (...forms: string[]): never => {
    const choices = forms.map((form) => `{ ${form}: ${JSON.stringify(value)} }`).join(" or ");
    throw new BadValue(`is ambiguous, since this option's type isn't known: write ${choices}`);
  };
  const items = words(value);
  if (items.length > 0 && items.every((item) => isAddress(item)))
    return Array.isArray(value) ? addresses(value) : ambiguous("addresses", "text");
  const written = text(value);
  if (/^(0x[\da-f]+|[\da-f]{1,2}(:[\da-f]{1,2})+)$/i.test(written)) return hex(written);
  if (typeof value === "boolean") return ambiguous("boolean", "text");
  if (/^\d+$/.test(written)) return ambiguous("uint8", "uint16", "uint32", "text");
  if (/^[\da-f]{2}([- ]?[\da-f]{2})*$/i.test(written)) return ambiguous("hex", "text");
  return Buffer.from(written);
}

const ENCODERS = {
  text: (value: unknown): Buffer => Buffer.from(text(value)),
  hex,
  address,
  addresses,
  addressPairs,
  boolean: flag,
  uint8: integer(1),
  uint16: integer(2),
  uint16s: (value: unknown): Buffer => Buffer.concat(words(value).map(integer(2))),
  uint32: integer(4),
  int32: integer(4, -(2 ** 31)),
  domains,
  routes,
  untyped,
};

export type ValueType = keyof typeof ENCODERS;

/** The types that a value may name for itself, as in `{ hex: "01:02" }`. */
const FORMS: ValueType[] = ["text", "hex", "addresses", "boolean", "uint8", "uint16", "uint32", "int32", "domains"];

function encode(type: ValueType, value: unknown): Buffer {
  if (value === null || value === undefined) return Buffer.alloc(0);
  if (!isMap(value)) return ENCODERS[type](value);
  const form = FORMS.find((name) => name === Object.keys(value).join());
  return form ? encode(form, value[form]) : refuse(value, `a value, or a map with one of: ${FORMS.join(", ")}`);
}

/** The bytes of a value from the config file, or what is wrong with it. */
export function encodeValue(type: ValueType, value: unknown): Buffer | string {
  try {
    const bytes = encode(type, value);
    if (bytes.length === 0) return "is empty: give a value, or remove the option";
    return bytes.length > MAX_BYTES ? `is over the limit of ${MAX_BYTES} bytes` : bytes;
  } catch (error) {
    if (error instanceof BadValue) return error.message;
    throw error;
  }
}

/** Classless routes with a default one through `router`, unless they have their own. */
export function withDefaultRoute(encoded: Buffer, router: Buffer): Buffer {
  for (let at = 0; at < encoded.length; at += 5 + Math.ceil(encoded.readUInt8(at) / 8))
    if (encoded[at] === 0) return encoded;
  return Buffer.concat([encoded, Buffer.of(0), router.subarray(0, 4)]);
}
