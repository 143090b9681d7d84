import { z } from "zod";
import { parseMac } from "../net/mac.js";
import { compileDiskMatch } from "../match/disk.js";
import * as field from "./fields.js";
import { ClaimPast } from "./past.js";
import { check, type Problem } from "../documents/problems.js";

export const MAX_COUNT = 1000;

/** What listings show in place of a Provider's token or a Secret's value. Applying it keeps the one that is stored. */
export const HIDDEN = "(hidden)";

const diskMatch = z.record(z.string(), z.unknown()).superRefine((source, context) => {
  if (Object.keys(source).length > 0)
    compileDiskMatch(source, (path, message) => context.addIssue({ code: "custom", path: [...path], message }));
});

/** The built-in providers, and what each takes as its spec. */
export const BUILT_IN = {
  networking: z.strictObject({
    prefix: z.int().min(0).max(32).optional(),
    gateway: field.address.optional(),
    dns: field.list(field.address).optional(),
  }),
  storage: z.strictObject({ where: diskMatch.default({}) }),
  static: z.record(z.string(), z.unknown()),
  secret: z.strictObject({
    keys: field.list(field.name).check(z.minLength(1), z.maxLength(100)).default(["value"]),
    length: z.int().min(6).max(1024).default(32),
    scope: field.word("machine", "claim").optional(),
    from: field.name.optional(),
  }),
};
export type BuiltIn = keyof typeof BUILT_IN;
export const isBuiltIn = (type: string): type is BuiltIn => Object.hasOwn(BUILT_IN, type);

const ProviderUse = z
  .strictObject({
    name: field.name.describe("Its values are .providers.NAME"),
    type: field.name.optional().describe("A built-in provider or a Provider. Default: the name"),
    spec: z.record(z.string(), z.unknown()).optional(),
  })
  .superRefine(({ name, type = name, spec = {} }, context) => {
    const problems: Problem[] = [];
    if (isBuiltIn(type)) check<unknown>(BUILT_IN[type], spec, problems);
    for (const { path, message } of problems) context.addIssue({ code: "custom", path: ["spec", ...path], message });
    if (type === "secret" && spec.from !== undefined && spec.scope !== undefined)
      context.addIssue({ code: "custom", path: ["spec", "scope"], message: "can't be given together with from" });
  });
export type ProviderUse = z.output<typeof ProviderUse>;

export const typeOf = ({ name, type = name }: ProviderUse): string => type;

export const Claim = z
  .strictObject({
    kind: z.literal("Claim"),
    name: field.name,
    count: z.int().min(1).max(MAX_COUNT).default(1),
    candidates: field
      .list(field.textual(z.string().regex(/^[\w.:-]{1,253}$/, "must be a machine's name or MAC")))
      .check(z.minLength(1), z.maxLength(10 * MAX_COUNT))
      .optional()
      .describe("Only these machines, by name or MAC, the first preferred"),
    match: field.match.optional(),
    workflow: field.name.optional().describe("Without it the claim only reserves"),
    ignition: field.name.optional().describe("Replaces the profile's installIgnition if it has one, else its ignition"),
    providers: field
      .list(z.preprocess((given) => (typeof given === "string" ? { name: given } : given), ProviderUse))
      .check(z.maxLength(32))
      .optional(),
    vars: field.vars.optional(),
    onRelease: field.name.optional().describe("A workflow that a machine runs before it is available again"),
    past: ClaimPast.optional(),
  })
  .superRefine(({ count, candidates, match, providers = [], past }, context) => {
    const complain = (message: string, ...path: (string | number)[]): void =>
      context.addIssue({ code: "custom", path, message });
    if (!candidates && !match) complain("is required unless there are candidates; {} is any machine", "match");
    const distinct = new Set(candidates?.map((candidate) => parseMac(candidate) ?? candidate)).size;
    if (candidates && distinct < count) complain(`is more than the ${distinct} candidates`, "count");
    const places = (past?.machines?.length ?? 0) + (past?.vacated?.length ?? 0);
    if (places > count) complain(`is below the ${places} machines that its past lists`, "count");
    providers.forEach(({ name }, index) => {
      if (providers.findIndex((other) => other.name === name) < index)
        complain(`"${name}" is listed twice`, "providers", index, "name");
    });
  })
  .describe("Machines that are held for one owner, all or none");
export type Claim = z.output<typeof Claim>;

function isWebhookUrl(text: string): boolean {
  const url = URL.parse(text);
  return url !== null && /^https?:$/.test(url.protocol) && url.username === "" && url.password === "";
}

export const webhookUrl = z
  .string()
  .trim()
  .max(8192)
  .refine(isWebhookUrl, "must be an http or https URL with no user or password");

export const Provider = z
  .strictObject({
    kind: z.literal("Provider"),
    name: field.name.refine((name) => !isBuiltIn(name), "is that of a built-in provider"),
    url: webhookUrl,
    timeout: field.duration("1s", "10m").default("30s"),
    token: field
      .textual(
        z
          .string()
          .trim()
          .regex(/^[!-~]{1,8192}$/, "must be one word of ASCII"),
      )
      .optional()
      .describe("Sent as `Authorization: Bearer TOKEN`, and never shown"),
    tokenSecret: field.name.optional().describe("The Secret that holds the token"),
  })
  .refine(({ token, tokenSecret }) => token === undefined || tokenSecret === undefined, {
    path: ["tokenSecret"],
    error: "can't be given together with token",
  })
  .describe("A webhook that gives claims' machines values");
export type Provider = z.output<typeof Provider>;

export const MAX_VALUES_BYTES = 2 ** 20;

const MAX_DEPTH = 64;

const isDeeper = (value: unknown, levels: number): boolean =>
  typeof value === "object" &&
  value !== null &&
  (levels === 0 || Object.values(value).some((inner) => isDeeper(inner, levels - 1)));

/** No error quotes them. */
export const Values = z
  .record(z.string(), z.unknown(), "must be a map")
  .refine((values) => !isDeeper(values, MAX_DEPTH), {
    error: `is nested deeper than the limit of ${MAX_DEPTH}`,
    abort: true,
  })
  .refine((values) => JSON.stringify(values).length <= MAX_VALUES_BYTES, "is over the limit of 1 MiB");
