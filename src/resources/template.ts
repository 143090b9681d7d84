import { z } from "zod";
import { unixLines, unixText } from "../text/line-ends.js";
import { isJinja } from "./cloud-config.js";
import * as field from "./fields.js";

export const MAX_FILES = 1000;
export const MAX_FILES_BYTES = 4 * 2 ** 20;
export const FILES_LIMIT = `the limit of ${MAX_FILES} files and ${MAX_FILES_BYTES / 2 ** 20} MiB for one Template`;

const LocalFile = z
  .strictObject({
    path: field
      .textual(
        z
          .string()
          .max(1024)
          .refine((path) => field.isAbsolutePath(`/${path}`), 'must be a relative path with no "//", "." or ".."'),
      )
      .describe("Its path, relative to `filesDir`"),
    text: field.text.optional().describe("A text file's content"),
    base64: field.textual(z.base64("must be base64")).optional().describe("A binary file's content"),
    executable: field.boolean.optional().describe("Whether the file is executable"),
    link: field.textual(z.string().min(1).max(4096)).optional().describe("The target of a symbolic link"),
    directory: z.literal(true).optional().describe("It is a folder. Needed only for an empty one"),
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
    format: field
      .word("butane", "ignition", "cloud-config", "text")
      .default("butane")
      .describe("What the body is. `text` is for a preseed, a kickstart, a fragment or anything else"),
    literal: field.boolean.optional().describe("Don't render the body, so that Jinja's `{{ }}` stay as they are"),
    body: z
      .string()
      .max(4 * 2 ** 20)
      .overwrite(unixText)
      .describe("A Go template, of up to 4 MiB"),
    bodyFile: field
      .onlyInFile("the text as body")
      .describe("In place of `body`: a file that the command reads, relative to the resource's file"),
    files: z.array(LocalFile).superRefine(checkFiles).optional().describe("The files that Butane's `local` paths name"),
    filesDir: field
      .onlyInFile("its contents as files")
      .describe("In place of `files`: a folder that the command reads, relative to the resource's file"),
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
