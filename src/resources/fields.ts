import { isIPv4 } from "node:net";
import { z } from "zod";
import { isMap } from "../match/condition.js";
import { compileMatch } from "../match/matcher.js";
import { isUnicast, parseMac } from "../net/mac.js";
import { parsePiSerial } from "../net/raspberry-pi.js";
import { parseBoolean } from "../text/boolean.js";
import { milliseconds } from "../text/duration.js";

const quoted = (input: unknown): string => JSON.stringify(input);

/** YAML reads `12` and `true` as a number and a boolean even where text is meant. */
export const textual = <T extends z.ZodType>(schema: T): z.ZodPreprocess<T> =>
  z.preprocess((value) => (typeof value === "number" || typeof value === "boolean" ? String(value) : value), schema);

export const text = textual(z.string());

export const time = z.iso.datetime();

/** The commands replace such a field by what it names, so only a file may have it. */
export const onlyInFile = (instead: string): z.ZodOptional<z.ZodNever> =>
  z.never(`is read by \`bootsmith apply\`; over HTTP, send ${instead}`).optional();

export const boolean = z.preprocess((value) => parseBoolean(value) ?? value, z.boolean());

/** One of these words, in any letter case. */
export const word = <const W extends readonly [string, ...string[]]>(
  ...words: W
): z.ZodPreprocess<z.ZodEnum<{ [K in W[number]]: K }>> =>
  z.preprocess(
    (value) =>
      typeof value === "string" ? (words.find((known) => known.toLowerCase() === value.toLowerCase()) ?? value) : value,
    z.enum<W>(words),
  );

const MAX_ITEMS = 10_000;

/** A list, or a single item without the brackets. A huge one gives one problem, before its items are looked at. */
export const list = <T extends z.ZodType>(item: T): z.ZodPreprocess<z.ZodArray<T>> =>
  z.preprocess((value, context) => {
    if (!Array.isArray(value)) return value === undefined || value === null ? value : [value];
    if (value.length > MAX_ITEMS) context.addIssue(`has more than the limit of ${MAX_ITEMS} items`);
    return value as unknown;
  }, z.array(item));

/** A map with only these keys, each optional. `spell` turns another spelling of a key into the usual one. */
export const keyedBy = <K extends string, T extends z.ZodType>(
  keys: readonly K[],
  spell: (key: string) => string | undefined,
  value: T,
): z.ZodPreprocess<z.ZodObject<Record<K, z.ZodOptional<T>>>> =>
  z.preprocess(
    (given) =>
      isMap(given) ? Object.fromEntries(Object.entries(given).map(([key, item]) => [spell(key) ?? key, item])) : given,
    z.strictObject(Object.fromEntries(keys.map((key) => [key, value.optional()])) as Record<K, z.ZodOptional<T>>),
  );

export const name = textual(
  z.string().regex(/^[A-Za-z0-9]([\w.-]{0,251}[A-Za-z0-9])?$/, {
    error: ({ input }) =>
      `${quoted(input)} isn't a name: use up to 253 letters, digits, dots, dashes and underscores, with a letter or digit at each end`,
  }),
);

export const mac = textual(
  z
    .string()
    .overwrite((spelling) => parseMac(spelling) ?? spelling)
    .refine((value) => parseMac(value) !== undefined, {
      error: ({ input }) => `${quoted(input)} isn't a MAC such as 52:54:00:ab:cd:ef`,
      abort: true,
    })
    .refine(isUnicast, {
      error: ({ input }) => `${quoted(input)} is a multicast or all-zero address, which no NIC has`,
    }),
);

export const piSerial = textual(
  z
    .string()
    .overwrite((spelling) => parsePiSerial(spelling) ?? spelling)
    .refine((value) => parsePiSerial(value) !== undefined, {
      error: ({ input }) => `${quoted(input)} isn't a Raspberry Pi's serial number: 8 or 16 hex digits, as in 0a1b2c3d`,
    }),
);

export const address = textual(
  z
    .string()
    .trim()
    .refine(isIPv4, { error: ({ input }) => `${quoted(input)} isn't an IPv4 address such as 10.0.0.1` }),
);

export const duration = (min: string, max: string): z.ZodPreprocess<z.ZodString> =>
  textual(
    z
      .string()
      .refine((value) => milliseconds(value) >= milliseconds(min) && milliseconds(value) <= milliseconds(max), {
        error: ({ input }) => `${quoted(input)} isn't a duration from ${min} to ${max}, such as 90s, 30m or 1h`,
      })
      .meta({ title: `duration, ${min} to ${max}` }),
  );

export const labels = z.record(
  z.string().regex(/^[A-Za-z0-9][\w./-]{0,252}$/, "a label's key is up to 253 letters, digits and . / - _"),
  textual(z.string().max(1024)),
);

export const vars = z.record(z.string(), z.unknown()).describe("Values that templates see as `.vars`");

export const match = z
  .preprocess(
    (value, context) => {
      // Other maps may be left empty. This one would then hand every machine to a rule that lost its conditions.
      if (value === null) context.addIssue("is empty: indent its conditions under it, or write {} for every machine");
      return value;
    },
    z.record(z.string(), z.unknown()),
  )
  .superRefine((source, context) => {
    compileMatch(source, (path, message) => context.addIssue({ code: "custom", path: [...path], message }));
  })
  .describe("Facts, and the conditions that they must all meet. `{}` fits every machine");

export const loader = word("ipxe", "ipxe-snp", "ipxe-native", "grub", "pxelinux").describe(
  "The boot loader. `grub` is a signed shim and GRUB, for Secure Boot. On x64 UEFI, `ipxe-snp` uses the firmware's NIC driver, and `ipxe-native` uses iPXE's",
);

export const localBoot = word("auto", "none", "exit", "sanboot").describe(
  "How a machine is sent to its disk. `auto` suits its firmware, `none` gives no boot file, and `exit` and `sanboot` are iPXE's commands",
);

export const isUrl = (source: string): boolean => /^[a-z][a-z0-9+.-]*:\/\//i.test(source);

/** It is http or https, and has no user or password. */
export function isHttpUrl(text: string): boolean {
  const url = URL.parse(text);
  return url !== null && /^https?:$/.test(url.protocol) && !url.username && !url.password;
}

export const httpUrl = z
  .string()
  .trim()
  .max(8192)
  .refine(isHttpUrl, "must be an http or https URL with no user or password");

const isAssetPath = (path: string): boolean =>
  path.length <= 1024 && path.split("/").every((part) => /^[^.\p{Cc}\\][^\p{Cc}\\]*$/u.test(part));

const assetPathError = ({ input }: { input: unknown }): string =>
  `${quoted(input)} isn't a path under the assets folder, such as fcos/vmlinuz: no part of it may be empty or start with a dot`;

const withoutDots = (path: string): string => path.replace(/^(\.\/)+|\/+$/g, "");

export const isTemplate = (text: string): boolean => text.includes("{{");

/** The arguments of `refine` for a field that is never rendered. */
export const LITERAL = [
  (text: string): boolean => !isTemplate(text),
  { error: "isn't a template, so its {{ would be taken as it stands", abort: true },
] as const;

export const assetPath = textual(
  z
    .string()
    .overwrite(withoutDots)
    .refine(...LITERAL)
    .refine(isAssetPath, { error: assetPathError }),
);

/** A kernel or initrd. A URL goes into a boot script as it is, so it must be one word. */
export const image = textual(
  z
    .string()
    .trim()
    .overwrite((source) => (isUrl(source) ? source : withoutDots(source)))
    .refine(...LITERAL)
    .refine((source) => isUrl(source) || isAssetPath(source), { error: assetPathError })
    .refine((source) => !isUrl(source) || /^(https?|tftp):\/\/[!-~]+$/i.test(source), {
      error: ({ input }) => `${quoted(input)} isn't an http, https or tftp URL without spaces`,
    }),
).describe("A path under the assets folder, or a URL");

/** The error doesn't quote it, since it may hold a password. */
export const diskImage = z
  .string()
  .trim()
  .overwrite((source) => (isUrl(source) ? source : withoutDots(source)))
  .refine(
    (source) => (isUrl(source) ? /^https?:\/\/[!-~]+$/i.test(source) : isAssetPath(source)),
    "must be a path under the assets folder, or an http or https URL without spaces",
  );

export const sha256 = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[0-9a-f]{64}$/, "must be 64 hex digits, as `sha256sum` prints them");

/** With no part that would let one path pass for another. */
export const isAbsolutePath = (path: string): boolean => /^(\/(?!\.\.?(\/|$))[^/\p{Cc}]+)+$/u.test(path);
