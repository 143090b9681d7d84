import { z } from "zod";
import { unixLines } from "../text/line-ends.js";
import { isJinja } from "./cloud-config.js";
import * as field from "./fields.js";

export const MAX_FILES = 1000;
export const MAX_FILES_BYTES = 4 * 2 ** 20;
export const FILES_LIMIT = `the limit of ${MAX_FILES} files and ${MAX_FILES_BYTES / 2 ** 20} MiB for one Template`;

const LocalFile = z
  .strictObject({
    path: field.textual(
      z
        .string()
        .max(1024)
        .refine((path) => field.isAbsolutePath(`/${path}`), 'must be a relative path with no "//", "." or ".."'),
    ),
    text: field.text.optional(),
    base64: field.textual(z.base64("must be base64")).optional(),
    executable: field.boolean.optional(),
    link: field.textual(z.string().min(1).max(4096)).optional().describe("The target of a symbolic link"),
    directory: z.literal(true).optional().describe("Needed only for an empty folder"),
  })
  .refine(
    ({ text, base64, link, directory }) =>
      [text, base64, link, directory].filter((one) => one !== undefined).length === 1,
    "needs exactly one of text, base64, link and directory",
  );

function checkFiles(files: z.output<typeof LocalFile>[], context: z.RefinementCtx): void {
  const bytes = files.reduce(
    (sum, { text = "", base64 = "" }) => sum + Buffer.byteLength(text) + Buffer.byteLength(base64, "base64"),
    0,
  );
  if (files.length > MAX_FILES || bytes > MAX_FILES_BYTES) return context.addIssue(`is over ${FILES_LIMIT}`);

  const byPath = new Map(files.map((file) => [file.path, file]));
  files.forEach((file, index) => {
    const complain = (message: string): void => context.addIssue({ code: "custom", path: [index, "path"], message });
    const above = Array.from(file.path.matchAll(/\//g), (slash) => byPath.get(file.path.slice(0, slash.index)));
    if (byPath.get(file.path) !== file) complain("is given twice");
    if (above.some((entry) => entry && !entry.directory)) complain("is under a file or a link");
  });
}

export const Template = z
  .strictObject({
    kind: z.literal("Template"),
    name: field.name,
    format: field.word("butane", "ignition", "cloud-config", "text").default("butane"),
    literal: field.boolean
      .optional()
      .describe("The body is no template: its {{ }} are somebody else's, such as Jinja's"),
    body: z
      .string()
      .max(4 * 2 ** 20)
      .overwrite(field.unixText)
      .describe("Go text/template. In a file, `bodyFile` can name a file that holds it."),
    files: z
      .array(LocalFile)
      .superRefine(checkFiles)
      .optional()
      .describe("What Butane's `local` paths name. In a file, `filesDir` can name a folder that holds them."),
    filesDir: z.never("is read by `bootsmith apply`; over HTTP, send its contents as files").optional(),
  })
  .overwrite((given) => (given.format === "cloud-config" ? { ...given, body: unixLines(given.body) } : given))
  .refine(({ files, format }) => !files || format === "butane", {
    path: ["files"],
    error: "only a Template of format butane has local files",
  })
  .refine(({ format, literal, body }) => format !== "cloud-config" || literal || !isJinja(body), {
    path: ["literal"],
    error:
      "must be true for Jinja, in which a value would be run as code. Give Jinja's values by cloud-init's own means",
  })
  .describe("A config or any other text, rendered for each machine");

export type Template = z.output<typeof Template>;

export const isIgnition = ({ format }: Template): boolean => format === "butane" || format === "ignition";
