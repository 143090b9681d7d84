// How a machine is switched on and off.
import { isIPv6 } from "node:net";
import { RE2JS } from "re2js";
import { z } from "zod";
import type { Path } from "../documents/problems.js";
import { isMap } from "../match/condition.js";
import { parseSubnet } from "../net/address.js";
import { didYouMean } from "../text/spelling.js";
import * as field from "./fields.js";

export const WAYS = ["ipmi", "redfish", "wakeOnLan", "libvirt", "http"] as const;

/** In an HTTP request's URL, headers or body, this stands for the value of `passwordSecret`. */
export const PASSWORD = "$PASSWORD";

const HOST_NAME = /^[a-z0-9]([\w.-]{0,251}[a-z0-9])?$/i;

/** `HOST`, `HOST:PORT`, an IPv6 address, or `[IPV6]:PORT`. */
export function parseHostPort(text: string): { host: string; port?: number } | undefined {
  if (isIPv6(text)) return { host: text };
  const [, bracketed, name = "", digits] = /^(?:\[(.+)\]|([^:]+))(?::(\d{1,5}))?$/.exec(text) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  const isHost = bracketed === undefined ? HOST_NAME.test(name) : isIPv6(bracketed);
  return isHost && port !== 0 && (port ?? 1) < 2 ** 16 ? { host: bracketed ?? name, port } : undefined;
}

function isPattern(text: string): boolean {
  try {
    return RE2JS.compile(text).pattern() !== "";
  } catch {
    return false;
  }
}

/**
 * The `ext` transport, parameters such as `command` and `netcat`, and a user or host that ssh takes for an option would each
 * run a program of the caller's choice. The `embed` path and other drivers would run a hypervisor, or read files, here.
 */
const LIBVIRT_URI =
  /^(qemu|xen)(\+(unix|ssh|tcp|tls))?:\/\/((\w[\w.-]*@)?(\w[\w.-]*|\[[\dA-Fa-f:]+\])(:\d+)?)?\/(system|session)$/;

/** A template passes, and its result is checked once it is rendered. No error quotes it, since people put passwords in URLs. */
const text = (isValid: (text: string) => boolean, error: string): z.ZodPreprocess<z.ZodString> =>
  field.textual(
    z
      .string()
      .trim()
      .max(2048)
      .refine((value) => field.isTemplate(value) || isValid(value), error),
  );

const line = text((value) => /^[^\p{Cc}]+$/u.test(value), "must be one line of text");
const url = text(field.isHttpUrl, "must be an http or https URL with no user or password");
const passwordSecret = field.name.describe("The Secret that holds the password");
const fingerprint = text(
  (value) => /^(sha256[:=])?([\da-f]{2}:?){32}$/i.test(value),
  "must be the certificate's SHA-256: 64 hex digits, with or without colons",
).describe("The SHA-256 of a self-signed certificate. No other is then accepted");

const ipmi = z.strictObject({
  via: z.literal("ipmi"),
  address: text(
    (value) => parseHostPort(value) !== undefined,
    "must be a host, with a port if that isn't 623",
  ).describe("The BMC's host, with a port if that isn't 623"),
  user: line.describe("An account on the BMC, which is an operator or better"),
  passwordSecret,
  cipher: z.int().min(1).max(17).optional().describe("The cipher suite. Default: 17, or else 3"),
  firmware: field
    .word("bios", "uefi")
    .optional()
    .describe("The mode that the machine is told to netboot in. Default: that of its last netboot, or else `uefi`"),
});

const redfish = z.strictObject({
  via: z.literal("redfish"),
  url: url.describe("The BMC's URL"),
  user: line.describe("An account on the BMC"),
  passwordSecret,
  fingerprint: fingerprint.optional(),
  system: line.optional().describe("The system's Id, if the BMC has several"),
});

const wakeOnLan = z.strictObject({ via: z.literal("wakeOnLan") });

const libvirt = z.strictObject({
  via: z.literal("libvirt"),
  uri: text(
    (value) => LIBVIRT_URI.test(value),
    "must be a libvirt URI with no parameters, such as qemu:///system or qemu+ssh://me@host/system",
  ).describe("A libvirt URI with no parameters, such as `qemu+ssh://me@host/system`"),
  domain: line.describe("The domain's name or UUID"),
});

const request = z.strictObject({
  url: url.describe("The request's URL"),
  method: field
    .word("GET", "POST", "PUT", "PATCH")
    .optional()
    .describe("Its method. Default: POST with a body, and otherwise GET"),
  headers: z
    .record(z.string().regex(/^[\w-]+$/, "isn't a header's name"), line)
    .optional()
    .describe("Its headers"),
  body: field.textual(z.string().max(8192)).optional().describe("Its body"),
});

const http = z.strictObject({
  via: z.literal("http"),
  on: request.describe("The request that switches on. It must not toggle"),
  off: request.optional().describe("The request that switches off"),
  status: request
    .extend({
      whenOn: text(isPattern, "must be a regular expression, in RE2's syntax").describe(
        "A regular expression that the answer matches if the power is on",
      ),
    })
    .optional()
    .describe("The request that reads the state"),
  user: line.optional().describe("A user for Digest or Basic authentication"),
  passwordSecret: passwordSecret.optional().describe(`The user's password, and what \`${PASSWORD}\` stands for`),
  fingerprint: fingerprint.optional(),
});

/** Refuses fields that are each valid, but don't go together. */
function checkCombinations(power: unknown, context: z.RefinementCtx): void {
  const texts = textsIn(power);
  const has = (name: string): boolean => texts.some(([[first]]) => first === name);
  const fault = (name: string, message: string): void => context.addIssue({ code: "custom", path: [name], message });
  if (has("fingerprint") && texts.some(([path, given]) => path.at(-1) === "url" && /^http:/i.test(given)))
    fault("fingerprint", "needs every URL to be https, since plain http has no certificate");
  if (!has("passwordSecret") && (has("user") || texts.some(([, given]) => given.includes(PASSWORD))))
    fault("passwordSecret", `is required with \`user\` or ${PASSWORD}`);
}

const oneOf = <const Ways extends readonly [z.core.$ZodTypeDiscriminable, ...z.core.$ZodTypeDiscriminable[]]>(
  ways: Ways,
): z.ZodPreprocess<z.ZodDiscriminatedUnion<Ways, "via">> =>
  z.preprocess(
    (value) => (isMap(value) ? { ...value, via: field.word(...WAYS).safeParse(value.via).data ?? value.via } : value),
    z
      .discriminatedUnion("via", ways, {
        error: ({ input }) =>
          isMap(input)
            ? `must be one of ${WAYS.join(", ")}.${typeof input.via === "string" ? didYouMean(input.via, WAYS) : ""}`
            : undefined,
      })
      .superRefine(checkCombinations),
  );

export const Power = oneOf([ipmi, redfish, wakeOnLan, libvirt, http])
  .superRefine((power, context) => {
    for (const [path] of textsIn(power).filter(([, given]) => field.isTemplate(given)))
      context.addIssue({ code: "custom", path, message: "has a {{, but only a Rule's power may have templates" });
  })
  .describe("How the machine is switched on and off");
export type Power = z.output<typeof Power>;
export type PowerVia<Via extends Power["via"]> = Extract<Power, { via: Via }>;

const within = field
  .list(
    z
      .string()
      .trim()
      .toLowerCase()
      .refine((value) => parseSubnet(value) ?? HOST_NAME.test(value), "must be a subnet, a host or a DNS domain"),
  )
  .optional()
  .describe("Only in a Rule: the subnets, hosts or DNS domains in which a templated host must lie");

/** The fields that say where requests go. */
export function destinationsOf(power: Power): [Path, string][] {
  if (power.via === "ipmi") return [[["address"], power.address]];
  if (power.via === "redfish") return [[["url"], power.url]];
  if (power.via === "libvirt") return [[["uri"], power.uri]];
  if (power.via === "wakeOnLan") return [];
  return (["on", "off", "status"] as const).flatMap((name): [Path, string][] =>
    power[name] ? [[[name, "url"], power[name].url]] : [],
  );
}

/** True if its first template comes before the end of its host and port. */
export const hasTemplatedHost = (destination: string): boolean =>
  field.isTemplate(destination) && !/^[\w+]+:\/\/[^/?{]*[^/?{][/?]|^[\w+]+:\/\/\//.test(destination);

export const RulePower = oneOf([
  ipmi.extend({ within }),
  redfish.extend({ within }),
  wakeOnLan,
  libvirt.extend({ within }),
  http.extend({ within }),
])
  .superRefine((power, context) => {
    const [path] = destinationsOf(power).find(([, destination]) => hasTemplatedHost(destination)) ?? [];
    if (path && !("within" in power && power.within?.length)) {
      const message = `is required, since the host of ${path.join(".")} comes from a template: give the subnet or DNS domain that it must lie in, such as 10.0.9.0/24`;
      context.addIssue({ code: "custom", path: ["within"], message });
    }
  })
  .describe("Power settings for machines that have none of their own. Their text may have templates");
export type RulePower = z.output<typeof RulePower>;

export const secretOf = (power: Power | undefined): string | undefined =>
  power && "passwordSecret" in power ? power.passwordSecret : undefined;

/** All the text in the settings, with its fields. */
export function textsIn(value: unknown, path: Path = []): [Path, string][] {
  if (typeof value === "string") return [[path, value]];
  return isMap(value) ? Object.entries(value).flatMap(([key, item]) => textsIn(item, [...path, key])) : [];
}
