// Writes the generated parts of the reference, from the commands, the schemas and the OpenAPI description.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fillPages, generateBlocks } from "./docs/blocks.js";

const folder = join(import.meta.dirname, "../docs/reference");
const paths = readdirSync(folder).map((name) => join(folder, name));
const pages = new Map(paths.map((path) => [path, readFileSync(path, "utf8")]));
for (const [path, text] of fillPages(pages, await generateBlocks())) {
  if (text === pages.get(path)) continue;
  writeFileSync(path, text);
  console.log(`Wrote ${path}`);
}
