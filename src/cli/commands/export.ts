import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pipeline } from "node:stream/promises";
import { Command, Option } from "commander";
import { replaceFile } from "../../daemon/replace-file.js";
import type { Resource } from "../../resources/kinds.js";
import { Refusal } from "../../documents/problems.js";
import { Client } from "../client/client.js";
import { toYaml } from "../client/output.js";
import { checkPrivateOutput } from "../client/private-output.js";
import { withProgress } from "../client/progress.js";

/** A file of this size is within every limit of `apply`, however dense its YAML. */
const PART_BYTES = 2 * 2 ** 20;

const FORMATS = {
  yaml: {
    // With `kind` last, a document that is cut short is refused, rather than taken for one with fewer fields.
    one: ({ kind, ...fields }: Resource) => toYaml({ ...fields, kind }),
    all: (texts: readonly string[]) => texts.join("---\n"),
  },
  json: {
    one: (item: Resource) => JSON.stringify(item),
    all: (texts: readonly string[]) => `{"items":[\n${texts.join(",\n")}\n]}\n`,
  },
};

function partsOf(texts: readonly string[]): string[][] {
  const parts: string[][] = [];
  let room = 0;
  for (const text of texts) {
    const size = Buffer.byteLength(text);
    if (size > room) {
      parts.push([]);
      room = PART_BYTES;
    }
    parts.at(-1)?.push(text);
    room -= size;
  }
  return parts;
}

/** The folder appears whole or not at all, since rules without their machines would reinstall those. */
function writeFolder(folder: string, files: readonly string[], extension: string): void {
  const draft = mkdtempSync(`${folder}.partial-`);
  try {
    files.forEach((text, index) =>
      writeFileSync(join(draft, `${String(index + 1).padStart(4, "0")}.${extension}`), text, { flush: true }),
    );
    replaceFile(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

export const exportCommand = new Command("export")
  .description("print resources that rebuild the site on an empty server, and reinstall nothing")
  .addOption(new Option("-o, --output <format>", "the format").choices(["yaml", "json"]).default("yaml"))
  .option("--into <dir>", "write a new folder of files instead, for a site too large for one file")
  .action(async ({ output, into }: { output: keyof typeof FORMATS; into?: string }, command: Command) => {
    const client = Client.for(command);
    const folder = into === undefined ? undefined : resolve(into);
    await checkPrivateOutput(client, folder);
    const { items, notes } = await withProgress("Exporting", () =>
      client.call<{ items: Resource[]; notes: string[] }>("GET", "export"),
    );
    const { one, all } = FORMATS[output];
    const texts = items.map(one);
    const parts = partsOf(texts);
    try {
      if (folder === undefined) {
        if (parts.length > 1) notes.push("This may be too much for one file: `export --into DIR` writes several");
        await pipeline([all(texts)], process.stdout, { end: false });
      } else {
        writeFolder(folder, parts.map(all), output);
      }
    } catch (error) {
      throw new Refusal("conflict", `the export wasn't written: ${(error as Error).message}`);
    }
    for (const note of notes) console.error(`note: ${note}`);
  });
