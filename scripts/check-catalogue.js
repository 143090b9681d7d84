// Checks the catalogue's entries against their upstreams, so it needs the internet.
//   npm run check-catalogue -- [NAME...]     metadata, signatures, and that each file answers
//   --download                               also downloads, verifies and unpacks each file, in a temporary folder
//   --file FILE                              the entries in this file, in place of the catalogue's
//   --config FILE                            with the `mirrors` of this config file
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { parse } from "yaml";
import { FileCache } from "../dist/src/assets/file-cache.js";
import { AssetFolder } from "../dist/src/assets/folder.js";
import { catalogue, readEntries } from "../dist/src/resources/catalogue.js";
import { Config } from "../dist/src/resources/config.js";
import { checkEntry } from "../dist/src/systems/check.js";
import { Recipe } from "../dist/src/systems/recipe.js";
import { Sources } from "../dist/src/systems/sources.js";

function readArguments() {
  const options = { download: { type: "boolean" }, file: { type: "string" }, config: { type: "string" } };
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const all = values.file ? readEntries([[values.file, values.file]]) : catalogue();
  const unknown = positionals.find((name) => !all.has(name));
  if (unknown) throw new Error(`there is no entry "${unknown}", only ${[...all.keys()].join(", ")}`);
  return {
    entries: [...all.values()].filter(({ name }) => positionals.length === 0 || positionals.includes(name)),
    config: Config.parse(values.config ? parse(readFileSync(values.config, "utf8")) : {}),
    download: values.download ?? false,
  };
}

const stop = new AbortController();
process.once("SIGINT", () => stop.abort());

async function check(recipe, { config, download }) {
  const title = `${recipe.system.name} ${recipe.arch}`;
  const root = mkdtempSync(join(tmpdir(), "bootsmith-catalogue-"));
  try {
    const sources = new Sources(recipe, new AssetFolder(root, new FileCache()), config, stop.signal);
    console.log(`ok   ${title} ${await checkEntry(sources, download)}`);
  } catch (error) {
    // The rest of such a message is about a daemon's assets folder.
    console.log(`FAIL ${title}: ${error.message.replace(/\. With no internet.*/s, "")}`);
    process.exitCode = 1;
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}

try {
  const { entries, ...settings } = readArguments();
  for (const recipe of entries.flatMap((os) => Recipe.allOf(os)))
    if (!stop.signal.aborted) await check(recipe, settings);
} catch (error) {
  console.error(error.message);
  process.exitCode = 2;
}
