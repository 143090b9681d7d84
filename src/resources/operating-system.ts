import { z } from "zod";
import type { Path } from "../documents/problems.js";
import { ARCHITECTURES, parseArch, type Arch } from "../net/client.js";
import { parseTemplate, TemplateError } from "../template/index.js";
import { unixText } from "../text/line-ends.js";
import * as field from "./fields.js";

/** Upstream's name for one release. It goes into URLs and a folder's name. */
export const Version = field.textual(
  z
    .string()
    .trim()
    .regex(/^[A-Za-z0-9][\w.+~:-]{0,127}$/, {
      error: ({ input }) => `${JSON.stringify(input)} isn't a version: use letters, digits and . + ~ : - _`,
    }),
);

/** A template over upstream's metadata. With no action in it, it must fit `literal` as it stands. */
const templated = (literal: z.ZodType<string>): z.ZodPreprocess<z.ZodString> =>
  field.textual(
    z
      .string()
      .max(8192)
      .trim()
      .overwrite((source) => (field.isTemplate(source) ? source : (literal.safeParse(source).data ?? source)))
      .superRefine((source, context) => {
        try {
          if (field.isTemplate(source)) parseTemplate("", source);
          else literal.safeParse(source).error?.issues.forEach((it) => context.addIssue(it.message));
        } catch (error) {
          if (!(error instanceof TemplateError)) throw error;
          context.addIssue(`${error.reason} (column ${error.column} of the template)`);
        }
      }),
  );

const location = templated(field.diskImage);
const sha256 = templated(field.sha256);

const downloadFields = {
  url: location.describe("A path under the assets folder, or a URL"),
  sha256: sha256.optional().describe("The SHA-256 of the file as it is downloaded"),
  checksums: location
    .optional()
    .describe("In place of `sha256`: a list of SHA-256 or SHA-512 sums, in GNU's, BSD's or `.treeinfo`'s format"),
  signature: location
    .optional()
    .describe("A detached OpenPGP signature, armored or binary, of `checksums` or else of the file"),
};

const Image = z.strictObject({
  ...downloadFields,
  unpackedSha256: sha256.optional().describe("The SHA-256 of the file once it is decompressed"),
});

const SystemFile = z
  .strictObject({
    ...downloadFields,
    url: downloadFields.url.optional(),
    package: field.text
      .pipe(z.string().regex(/^[a-z0-9][a-z0-9+.-]+$/, "isn't the name of a Debian package"))
      .optional()
      .describe("In place of `url` and its checks: a package of Debian 13"),
    path: field.assetPath.optional().describe("The file inside `package`"),
  })
  .refine(
    ({ package: name, path, ...download }) =>
      name ? path && Object.keys(download).length === 0 : download.url && !path,
    "needs a url, or else a package and a path and nothing more",
  );

const fingerprint = field.textual(
  z
    .string()
    .overwrite((text) => text.replace(/^0x|\s/gi, "").toUpperCase())
    .regex(/^([0-9A-F]{40}|[0-9A-F]{64})$/, "must be a key's whole fingerprint, as `gpg --fingerprint` prints it"),
);

const bootFields = {
  kernel: field.assetPath.optional().describe("One of `files`, or a path inside one, such as `iso/casper/vmlinuz`"),
  initrd: field.list(field.assetPath).optional().describe("The initrds, named as the kernel is"),
  args: field.list(field.text).optional().describe("Kernel arguments. Each is a template"),
};
const bootOverrides = z.strictObject(bootFields).optional();

const systemFields = {
  index: location
    .optional()
    .describe("Upstream's document that names the current version. Templates see it as `.index`"),
  version: templated(Version)
    .optional()
    .describe("A template over `.index`, or a plain version, which pins the entry. Templates see it as `.version`"),
  metadata: location.optional().describe("Upstream's document about that version. Templates see it as `.metadata`"),
  repository: location.optional().describe("The URL of an installer's packages. Templates see it as `.repository`"),
  key: z
    .strictObject({
      url: location.describe("Where the key or keyring is"),
      fingerprints: field
        .list(fingerprint)
        .check(z.minLength(1))
        .describe("The only primary keys in it that are trusted"),
    })
    .optional()
    .describe("The keys that verify signatures"),
  image: Image.optional().describe("The disk image to write"),
  configure: field.word("cloud-init", "ignition").optional().describe("What the image reads at its first boot"),
  files: z
    .record(z.string().regex(/^[A-Za-z]\w{0,63}$/, "a file's name is a letter, then letters, digits and _"), SystemFile)
    .optional()
    .describe("In place of `image`: downloads, by name"),
  boot: z
    .strictObject({
      ...bootFields,
      firmware: z
        .strictObject({ bios: bootOverrides, uefi: bootOverrides })
        .optional()
        .describe("Fields that replace the ones above, for one kind of firmware"),
    })
    .optional()
    .describe("How `files` are booted"),
  answers: z
    .strictObject({
      format: field.word("text", "cloud-config", "yaml").describe("What the body is"),
      body: z
        .string()
        .max(2 ** 20)
        .overwrite(unixText)
        .describe("A template, which is rendered for each machine"),
      needsConfig: field.boolean.optional().describe("The `install` step must give a `config`"),
    })
    .optional()
    .describe("The installer's answer file. An entry with `boot` and no `answers` installs nothing"),
  ssh: field.boolean.optional().describe("False if the system has no login and doesn't call back. Default: true"),
};

const SystemFields = z.strictObject(systemFields);
type SystemFields = z.output<typeof SystemFields>;

type Complain = (path: Path, message: string) => void;

function checkDownloads({ image, files = {}, key }: SystemFields, complain: Complain): void {
  const downloads = Object.entries(files).map(([name, file]): [Path, Download] => [["files", name], file]);
  if (image) downloads.push([["image"], image]);
  for (const [path, { url = "", sha256, checksums, signature, unpackedSha256 }] of downloads) {
    if (signature && !key) complain([...path, "signature"], "needs the entry's key");
    if (sha256 && checksums) complain([...path, "checksums"], "can't be given with sha256");
    if ((field.isUrl(url) || field.isTemplate(url)) && !(sha256 ?? checksums ?? signature ?? unpackedSha256))
      complain([...path, "sha256"], "is required for a download, unless it has checksums or a signature");
  }
}

function checkBoot({ boot = {}, files = {} }: SystemFields, complain: Complain): void {
  const variants: [Path, z.output<typeof bootOverrides>][] = [
    [["boot"], boot],
    [["boot", "firmware", "bios"], boot.firmware?.bios],
    [["boot", "firmware", "uefi"], boot.firmware?.uefi],
  ];
  if (!variants.some(([, fields]) => fields?.kernel)) complain(["boot", "kernel"], "is required with files");
  for (const [path, { kernel, initrd = [] } = {}] of variants) {
    const uses = initrd.map((file, index): [Path, string] => [["initrd", index], file]);
    if (kernel) uses.push([["kernel"], kernel]);
    for (const [place, file] of uses) {
      const [name = ""] = file.split("/");
      if (!Object.hasOwn(files, name))
        complain([...path, ...place], `"${name}" isn't one of the files: ${Object.keys(files).join(", ")}`);
    }
  }
}

/** What must hold of the fields that one architecture ends up with. */
function checkFields(fields: SystemFields, complain: Complain): void {
  const { image, configure, files, index, version = "" } = fields;
  if (image) {
    if (!configure) complain(["configure"], "is required with an image: cloud-init or ignition");
    for (const other of ["files", "boot", "answers"] as const)
      if (fields[other]) complain([other], "can't be given with an image");
  } else if (files) {
    if (configure) complain(["configure"], "is only for an image");
    checkBoot(fields, complain);
  } else complain(["image"], "is required, or else files and boot");
  if (index && !version) complain(["version"], "is required with an index");
  if (!index && field.isTemplate(version)) complain(["index"], "is required when version is a template");
  checkDownloads(fields, complain);
}

export const OperatingSystem = z
  .strictObject({
    kind: z.literal("OperatingSystem"),
    name: field.name,
    description: field.text.optional().describe("A line for listings"),
    tested: field
      .word("booted", "formats")
      .optional()
      .describe("`booted`: a guest has booted it. `formats`: it was only checked against upstream's formats"),
    testedWith: field.text.optional().describe("What exactly the test used"),
    architectures: field
      .keyedBy(ARCHITECTURES, parseArch, field.name)
      .optional()
      .describe(
        "The only architectures that it has, each with upstream's name for it, which templates see as `.arch`. Default: any",
      ),
    ...systemFields,
    arch: field
      .keyedBy(ARCHITECTURES, parseArch, SystemFields)
      .optional()
      .describe("Fields that replace the ones above from `index` on, for one architecture"),
  })
  .superRefine((os, context) => {
    const said = new Set<string>();
    const variants = architecturesOf(os).map((arch): [Arch, SystemFields] => [arch, os.arch?.[arch] ?? {}]);
    for (const [arch, overrides] of variants.length > 0 ? variants : [["x86_64", {}] as const]) {
      checkFields({ ...os, ...overrides }, (place, message) => {
        const path = String(place[0]) in overrides ? ["arch", arch, ...place] : [...place];
        if (said.size < said.add(`${path.join(".")} ${message}`).size)
          context.addIssue({ code: "custom", path, message });
      });
    }
    for (const arch of ARCHITECTURES) {
      if (os.architectures && os.arch?.[arch] && !os.architectures[arch])
        context.addIssue({ code: "custom", path: ["arch", arch], message: "isn't one of the entry's architectures" });
    }
  })
  .describe("A system that can be installed or booted by name");

export type OperatingSystem = z.output<typeof OperatingSystem>;

/** An entry's image or one of its files. */
export type Download = Partial<z.output<typeof Image>> & z.output<typeof SystemFile>;

interface Variants extends SystemFields {
  readonly architectures?: Partial<Record<Arch, string>>;
  readonly arch?: Partial<Record<Arch, SystemFields>>;
}

export function architecturesOf({ architectures, arch: overrides, image, files }: Variants): Arch[] {
  return ARCHITECTURES.filter((arch) => (architectures ? architectures[arch] : (overrides?.[arch] ?? image ?? files)));
}

/** The entry as it is for one architecture, if it has that one. Doing this twice changes nothing more. */
export function systemFor(os: OperatingSystem, arch: Arch): OperatingSystem | undefined {
  const { arch: overrides, ...shared } = os;
  return architecturesOf(os).includes(arch) ? { ...shared, ...overrides?.[arch] } : undefined;
}
