import { z } from "zod";
import { parseMac } from "../net/mac.js";
import { BootProfile } from "./boot-profile.js";
import { Claim, Provider } from "./claim.js";
import * as field from "./fields.js";
import { OperatingSystem } from "./operating-system.js";
import { MachinePast } from "./past.js";
import { Power, RulePower } from "./power.js";
import { Secret } from "./secret.js";
import { Step } from "./steps.js";
import { Template } from "./template.js";
import { Webhook } from "./webhook.js";

export { BootProfile, Template };

export const Workflow = z
  .strictObject({
    kind: z.literal("Workflow"),
    name: field.name,
    repeat: field.word("once", "always").default("once").describe("`always` runs it again at every netboot"),
    provisions: field.boolean
      .optional()
      .describe(
        "Whether success leaves a system on the machine. Default: true if it has an `install`, `diskless`, `writeImage` or `wipe` step, or boots a BootProfile",
      ),
    overwrite: field.boolean
      .optional()
      .describe("Write disks without checking that they are blank, which erases whatever they hold"),
    steps: z.array(Step).min(1).max(100).describe("Its steps, in order"),
  })
  .describe("A list of steps for a machine to carry out");

export const HardwareProfile = z
  .strictObject({
    kind: z.literal("HardwareProfile"),
    name: field.name,
    enforce: field.word("fail", "warn").default("fail").describe("What a mismatch does. `warn` only reports it"),
    expect: field.match.describe("A match that the machine's hardware must meet"),
  })
  .describe("The hardware that a machine should have");

const RULE_EFFECTS = ["workflow", "menu", "labels", "vars", "hardwareProfile", "loader", "power"] as const;

export const Rule = z
  .strictObject({
    kind: z.literal("Rule"),
    name: field.name,
    priority: z.int().default(0).describe("Rules are tried from the highest priority down, and then by name"),
    enabled: field.boolean.default(true).describe("A rule that isn't enabled matches nothing"),
    match: field.match.default({}).describe("The machines that it applies to. `{}` is every machine"),
    workflow: field.name.optional().describe("The Workflow that they run"),
    menu: field
      .list(field.name)
      .check(z.minLength(1), z.maxLength(20))
      .optional()
      .describe("Workflows that their boot menu offers"),
    labels: field.labels
      .optional()
      .describe("Labels that they have while it matches. Other rules can match these, and a machine's own labels win"),
    vars: field.vars.optional(),
    hardwareProfile: field.name.optional().describe("The HardwareProfile that they must pass"),
    loader: field.loader.optional(),
    power: RulePower.optional(),
  })
  .refine((rule) => RULE_EFFECTS.some((effect) => rule[effect] !== undefined), {
    path: ["workflow"],
    error: "is required unless the rule gives a menu, labels, vars, a hardwareProfile, a loader or power",
  })
  .describe("Gives a workflow, labels or values to the machines that it matches");

export const Machine = z
  .strictObject({
    kind: z.literal("Machine"),
    name: field.name,
    macs: field
      .list(field.mac)
      .check(z.maxLength(64))
      .default([])
      .describe("Its NICs' MACs. Required, unless it has `serial`"),
    serial: field.piSerial.optional().describe("In place of `macs`: a Raspberry Pi's serial number, of 8 or 16 digits"),
    ip: field.address.optional().describe("A fixed address, inside the range or not"),
    hostname: field.name
      .optional()
      .describe("Its hostname, which a declared machine also gets by DHCP. Default: its name"),
    labels: field.labels.optional().describe("Labels for rules and claims to match"),
    vars: field.vars.optional(),
    hardwareProfile: field.name.optional().describe("The HardwareProfile that it must pass"),
    hold: field.boolean
      .optional()
      .describe("Start nothing on it, and let no claim take it. If this is left out, a `bootsmith hold` stays"),
    provisioned: field.boolean
      .optional()
      .describe("It already has a system. Applying this again cancels a `reprovision` that hasn't begun to write"),
    loader: field.loader.optional(),
    localBoot: field.localBoot.optional(),
    power: Power.optional(),
    past: MachinePast.optional(),
  })
  .superRefine(({ kind, name, macs, provisioned, hold, past, ...declared }, context) => {
    if (macs.length === 0 && declared.serial === undefined)
      context.addIssue({ code: "custom", path: ["macs"], message: "is required, or for a Raspberry Pi its serial" });
    const spelled = name.length === 17 ? parseMac(name) : undefined;
    if (past?.declared === false && (!spelled || Object.keys(declared).length > 0)) {
      const message = "is false, but the machine is given a name or settings: remove this line to declare it";
      context.addIssue({ code: "custom", path: ["past", "declared"], message });
    }
    if (spelled && !macs.includes(spelled)) {
      context.addIssue({ code: "custom", path: ["name"], message: "spells a MAC that isn't among the machine's macs" });
    }
    macs.forEach((mac, index) => {
      if (macs.indexOf(mac) < index)
        context.addIssue({ code: "custom", path: ["macs", index], message: `${mac} is listed twice` });
    });
  })
  .describe("A machine that you declared, or that registered itself");

function isDownloadUrl(text: string): boolean {
  try {
    const { protocol, username, password } = new URL(text);
    // Node decodes these before it sends them, and throws on a stray percent sign.
    decodeURIComponent(`${username}:${password}`);
    return protocol === "http:" || protocol === "https:";
  } catch {
    return false;
  }
}

export const Asset = z
  .strictObject({
    kind: z.literal("Asset"),
    name: field.name,
    // The error doesn't quote it, since it may hold a password.
    url: z
      .string()
      .trim()
      .max(8192)
      .refine(...field.LITERAL)
      .refine(isDownloadUrl, "must be an http or https URL, with any user and password percent-encoded")
      .describe("An http or https URL"),
    passwordSecret: field.name.optional().describe("The Secret that holds the password of the URL's user"),
    sha256: field.sha256.describe("The file's SHA-256"),
    path: field.assetPath.describe("Where the file goes, under the assets folder"),
  })
  .refine(({ url, passwordSecret }) => passwordSecret === undefined || /^\w+:\/\/[^:@/]+@/.test(url), {
    path: ["passwordSecret"],
    error: "needs a url with a user and no password, as in https://me@example.com/file",
  })
  .describe("A file that the daemon downloads and verifies");

export type Asset = z.output<typeof Asset>;
export type Workflow = z.output<typeof Workflow>;
export type HardwareProfile = z.output<typeof HardwareProfile>;
export type Rule = z.output<typeof Rule>;
export type Machine = z.output<typeof Machine>;

/** The kinds that users write. */
export const SCHEMAS = {
  Template,
  BootProfile,
  Workflow,
  HardwareProfile,
  Rule,
  Machine,
  Claim,
  Provider,
  Asset,
  OperatingSystem,
  Secret,
  Webhook,
};
export type Resource = z.output<(typeof SCHEMAS)[keyof typeof SCHEMAS]>;

/** Resources that say what to do, as opposed to what it is done to. */
export type Definition = Exclude<Resource, Machine | Claim>;

const READ_ONLY_KINDS = ["Run", "Lease"] as const;
export type Kind = Resource["kind"] | (typeof READ_ONLY_KINDS)[number];
export const KINDS: readonly Kind[] = [...(Object.keys(SCHEMAS) as Resource["kind"][]), ...READ_ONLY_KINDS];

export const isWritable = (kind: Kind): kind is Resource["kind"] => kind in SCHEMAS;

/** How a message names a resource. */
export const titleOf = ({ kind, name }: { kind: string; name: string }): string => `${kind} "${name}"`;

/** A kind's name in routes. */
export const pluralOf = (kind: Kind): string => `${kind.toLowerCase()}s`;

/** From the singular or plural, in any letter case. */
export function parseKind(text: string): Kind | undefined {
  const word = text.toLowerCase().replace(/[-_]/g, "");
  if (word === "os") return "OperatingSystem";
  return KINDS.find((kind) => word === kind.toLowerCase() || word === pluralOf(kind));
}

export const isDefinition = (resource: Resource): resource is Definition =>
  resource.kind !== "Machine" && resource.kind !== "Claim";
