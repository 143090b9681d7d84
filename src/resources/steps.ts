import { z } from "zod";
import { isMap } from "../match/condition.js";
import { compileDiskMatch } from "../match/disk.js";
import { parseSize, sizeProblem } from "../text/size.js";
import { didYouMean } from "../text/spelling.js";
import { unixText } from "../text/line-ends.js";
import * as field from "./fields.js";
import { Version } from "./operating-system.js";
import { readSshKeys } from "./ssh-keys.js";

const KINDS = ["boot", "inventory", "assert", "script", "writeImage", "wipe", "install", "diskless"] as const;

const common = <K extends (typeof KINDS)[number]>(kind: K, timeout = "1h", retries = 0) =>
  ({
    do: z.literal(kind),
    name: field.name.optional().describe("Its name in messages and logs"),
    timeout: field.duration("1s", "30d").default(timeout).describe("How long each attempt may take"),
    retries: z.int().min(0).max(100).default(retries).describe("How many more attempts it gets after a failure"),
  }) as const;

const disk = z
  .union([z.string().trim(), z.record(z.string(), z.unknown())], {
    error: ({ input }) =>
      `${input === undefined ? "is required:" : "must be"} a path such as /dev/nvme0n1, or a match such as { size: 500GB }`,
  })
  .superRefine((given, context) => {
    const complain = (path: readonly (string | number)[], message: string): void =>
      context.addIssue({ code: "custom", path: [...path], message });
    if (typeof given !== "string") compileDiskMatch(given, complain);
    else if (!field.isTemplate(given) && !field.isAbsolutePath(given))
      complain([], `${JSON.stringify(given)} isn't an absolute path such as /dev/nvme0n1`);
  })
  .describe("The disk: a path, which is a template, or a match that fits exactly one");

/** Plain text is checked against `schema` at once, and a template's output when it is rendered. */
const orTemplate = (schema: z.ZodType<string>): z.ZodType<string> =>
  field.textual(z.string().max(8192)).superRefine((given, context) => {
    const issues = field.isTemplate(given) ? [] : (schema.safeParse(given).error?.issues ?? []);
    for (const { message } of issues) context.addIssue(message);
  });

const version = Version.optional().describe("The version of `os`. Default: its current one");

const Boot = z
  .strictObject({
    ...common("boot"),
    bootProfile: field.name.optional().describe("The BootProfile to boot"),
    os: field.name
      .optional()
      .describe("In place of `bootProfile`: an OperatingSystem that installs nothing, such as `memtest86plus`"),
    version,
    until: field
      .word("kernel", "ignition", "callback")
      .optional()
      .describe("What ends the step. Default: the last config or answer file that it fetches, or else the kernel"),
  })
  .refine((step) => (step.bootProfile === undefined) !== (step.os === undefined), {
    path: ["bootProfile"],
    error: "is required, or else os, but not both",
  })
  .meta({
    description: "Boots a kernel of your own, or a system that installs nothing",
    oneOf: [{ required: ["bootProfile"] }, { required: ["os"] }],
  });

export const UserName = z
  .string()
  .regex(/^[a-z_][a-z\d_-]{0,31}$/, "must be up to 32 small letters, digits, dashes and underscores, a letter first");

const SshKeys = z.string().superRefine((text, context) => {
  const keys = readSshKeys(text);
  if (typeof keys === "string") context.addIssue(keys);
});

// A machine that loses its power in mid-write starts again by itself.
export const Install = z
  .strictObject({
    ...common("install", "1h", 2),
    os: field.name.describe("An OperatingSystem: yours, or one from the catalogue"),
    version,
    disk: disk.optional().describe("The disk: a path, which is a template, or a match. Default: the only fixed disk"),
    user: orTemplate(UserName).optional().describe("The user who can log in and use `sudo`. It is a template"),
    sshKeys: field.list(orTemplate(SshKeys)).optional().describe("That user's public keys. Each is a template"),
    config: field.name.optional().describe("A Template that is merged over the config that Bootsmith makes"),
  })
  .describe("Installs an operating system, and succeeds when that has booted and called back");

const MAX_ROOT_BYTES = 256 * 2 ** 30;

const Diskless = Install.omit({ disk: true })
  .extend({
    ...common("diskless"),
    persistent: field.boolean
      .optional()
      .describe("Keep the machine's changes on the server. Otherwise they last until it restarts"),
    size: field.text
      .superRefine((text, context) => {
        if (parseSize(text) === undefined) context.addIssue(sizeProblem(text));
        else if ((parseSize(text) ?? 0) > MAX_ROOT_BYTES) context.addIssue("is over the limit of 256GiB");
      })
      .default("8GiB")
      .describe(
        "The size of a new persistent root, up to 256GiB, if the image's own is smaller. Its file takes only what is written",
      ),
  })
  .describe("Boots an operating system whose root is on the server");

// Repeating it is harmless, so it has retries for a machine that is restarted meanwhile.
const Inventory = z.strictObject(common("inventory", "15m", 2)).describe("Takes the machine's inventory");

const Assert = z
  .strictObject({
    ...common("assert"),
    hardwareProfile: field.name.optional().describe("The HardwareProfile to meet. Default: the machine's"),
  })
  .describe("Fails unless the machine's latest inventory meets a hardware profile");

const Script = z
  .strictObject({
    ...common("script"),
    run: field
      .textual(
        z
          .string()
          .min(1)
          .max(2 ** 20)
          .overwrite(unixText),
      )
      .describe("The script, which is a template of up to 1 MiB"),
    env: z
      .record(
        z.string().regex(/^[A-Za-z_]\w*$/, "a variable's name is letters, digits and _, and starts with no digit"),
        field.text,
      )
      .optional()
      .describe("Its environment variables. Each value is a template, and may hold anything but a NUL"),
  })
  .describe("Runs a script in the discovery OS");

const WriteImage = z
  .strictObject({
    ...common("writeImage"),
    url: orTemplate(field.diskImage).describe(
      "A path under the assets folder, or an http or https URL. It is a template",
    ),
    sha256: orTemplate(field.sha256).describe("The SHA-256 of the file as it is downloaded. It is a template"),
    disk,
  })
  .describe("Writes a disk image as it is, with no config");

const Wipe = z
  .strictObject({
    ...common("wipe"),
    disk: disk.optional(),
    all: field.boolean.optional().describe("In place of `disk`: every disk that isn't removable or read-only"),
  })
  .refine((step) => (step.disk === undefined) === (step.all === true), {
    path: ["disk"],
    error: "give either disk or `all: true`",
  })
  .describe("Removes partition tables and the signatures of file systems, RAID, LVM and LUKS");

const spelled = (given: unknown): unknown =>
  KINDS.find((kind) => kind.toLowerCase() === String(given).toLowerCase().replace(/[-_]/g, "")) ?? given;

export const Step = z.preprocess(
  (step) => (isMap(step) ? { ...step, do: spelled(step.do) } : step),
  z.discriminatedUnion("do", [Boot, Inventory, Assert, Script, WriteImage, Wipe, Install, Diskless], {
    error: ({ input }) =>
      isMap(input)
        ? `must be one of ${KINDS.join(", ")}.${typeof input.do === "string" ? didYouMean(input.do, KINDS) : ""}`
        : "must be a map, such as { do: inventory }",
  }),
);
export type Step = z.output<typeof Step>;
export type StepOf<K extends Step["do"]> = Extract<Step, { do: K }>;

export function stepName(step: Step): string {
  const subject =
    step.do === "assert"
      ? step.hardwareProfile
      : step.do === "boot"
        ? (step.bootProfile ?? step.os)
        : (installOf(step) ?? disklessOf(step))?.os;
  return step.name ?? (subject ? `${step.do} ${subject}` : step.do);
}

/** How an `install` step is run if its system has an installer in place of an image. */
export type InstallerStep = StepOf<"boot"> & { readonly install: StepOf<"install"> };

export const installOf = (step: Step | InstallerStep): StepOf<"install"> | undefined =>
  step.do === "install" ? step : "install" in step ? step.install : undefined;

/** A `diskless` step is run as a boot of its image's kernel. */
export type DisklessStep = StepOf<"boot"> & { readonly diskless: StepOf<"diskless"> };

export const disklessOf = (step: Step | DisklessStep): StepOf<"diskless"> | undefined =>
  step.do === "diskless" ? step : "diskless" in step ? step.diskless : undefined;

export const systemsIn = ({ steps }: { steps: readonly Step[] }): { os: string; version?: string }[] =>
  steps.flatMap((step) => ("os" in step && step.os !== undefined ? { os: step.os, version: step.version } : []));

export const writesDisk = (step: Pick<Step, "do">): boolean =>
  step.do === "writeImage" || step.do === "wipe" || step.do === "install" || "install" in step;

/** It changes nothing on the machine. */
export const onlyLooks = (step: Pick<Step, "do">): boolean => step.do === "inventory" || step.do === "assert";

/** Whether success leaves the machine with a system. */
export const provisions = (workflow: { provisions?: boolean; steps: readonly Step[] }): boolean =>
  workflow.provisions ??
  workflow.steps.some(
    (step) => (step.do === "boot" && step.bootProfile !== undefined) || writesDisk(step) || disklessOf(step),
  );

/** It leaves a system on the machine's disk, where an `always` workflow leaves one in its memory. */
export const installs = (workflow: Parameters<typeof provisions>[0] & { repeat: "once" | "always" }): boolean =>
  workflow.repeat === "once" && provisions(workflow);
