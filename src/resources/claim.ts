import { z } from "zod";
import { parseMac } from "../net/mac.js";
import { compileDiskMatch } from "../match/disk.js";
import * as field from "./fields.js";
import { ClaimPast } from "./past.js";
import { check, type Problem } from "../documents/problems.js";

const MAX_COUNT = 1000;

const diskMatch = z.record(z.string(), z.unknown()).superRefine((source, context) => {
  if (Object.keys(source).length > 0)
    compileDiskMatch(source, (path, message) => context.addIssue({ code: "custom", path: [...path], message }));
});

/** The built-in providers, and what each takes as its spec. */
export const BUILT_IN = {
  networking: z.strictObject({
    prefix: z.int().min(0).max(32).optional().describe("The prefix length. Default: the network's"),
    gateway: field.address.optional().describe("The default gateway. Default: the network's `router`"),
    dns: field.list(field.address).optional().describe("The DNS servers. Default: the network's"),
  }),
  storage: z.strictObject({
    where: diskMatch
      .default({})
      .describe("A match that fits exactly one disk. `{}` is the only disk that isn't removable"),
  }),
  static: z.record(z.string(), z.unknown()),
  secret: z.strictObject({
    keys: field
      .list(field.name)
      .check(z.minLength(1), z.maxLength(100))
      .default(["value"])
      .describe("The names of the values to make"),
    length: z.int().min(6).max(1024).default(32).describe("How many random hex digits each value has"),
    scope: field
      .word("machine", "claim")
      .optional()
      .describe("`claim` gives all its machines the same values. Default: `machine`"),
    from: field.name
      .optional()
      .describe("In place of `scope`: another claim, whose provider of the same name has `scope: claim`"),
  }),
};
export type BuiltIn = keyof typeof BUILT_IN;
export const isBuiltIn = (type: string): type is BuiltIn => Object.hasOwn(BUILT_IN, type);

const ProviderUse = z
  .strictObject({
    name: field.name.describe("Templates see its values as `.providers.NAME`"),
    type: field.name
      .optional()
      .describe("A built-in provider or a Provider. Any other type waits for a PUT. Default: the name"),
    spec: z.record(z.string(), z.unknown()).optional().describe("The provider's settings"),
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
    count: z.int().min(1).max(MAX_COUNT).default(1).describe("How many machines it needs"),
    candidates: field
      .list(field.textual(z.string().regex(/^[\w.:-]{1,253}$/, "must be a machine's name or MAC")))
      .check(z.minLength(1), z.maxLength(10 * MAX_COUNT))
      .optional()
      .describe("Take only these machines, by name or MAC, in this order. One that doesn't exist yet gives a warning"),
    match: field.match
      .optional()
      .describe("Take only machines that fit this match. Required, unless there are `candidates`"),
    workflow: field.name
      .optional()
      .describe(
        "The Workflow that they run, which may overwrite what an earlier claim installed. Without one, the claim only reserves them",
      ),
    ignition: field.name
      .optional()
      .describe(
        "A Template that replaces the BootProfile's `installIgnition` if it has one, and otherwise its `ignition`",
      ),
    providers: field
      .list(z.preprocess((given) => (typeof given === "string" ? { name: given } : given), ProviderUse))
      .check(z.maxLength(32))
      .optional()
      .describe("Sources of values for their configs. An item may be just a name"),
    vars: field.vars.optional(),
    onRelease: field.name
      .optional()
      .describe("A Workflow that each machine runs after its release, before it is available again"),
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
  .describe("A request for free machines, which gets all of them or none");
export type Claim = z.output<typeof Claim>;

export const Provider = z
  .strictObject({
    kind: z.literal("Provider"),
    name: field.name.refine((name) => !isBuiltIn(name), "is that of a built-in provider"),
    url: field.httpUrl.describe("Where each machine's request is POSTed"),
    timeout: field.duration("1s", "10m").default("30s").describe("How long a request may take"),
    token: field
      .textual(
        z
          .string()
          .trim()
          .regex(/^[!-~]{1,8192}$/, "must be one word of ASCII"),
      )
      .optional()
      .describe("Sent as `Authorization: Bearer TOKEN`. Listings hide it"),
    tokenSecret: field.name.optional().describe("In place of `token`: the Secret that holds it"),
  })
  .refine(({ token, tokenSecret }) => token === undefined || tokenSecret === undefined, {
    path: ["tokenSecret"],
    error: "can't be given together with token",
  })
  .describe("A webhook that gives values to claimed machines");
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
