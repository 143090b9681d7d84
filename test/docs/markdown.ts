// The manual's pages, as the tests read them.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { projectRoot } from "../lab/support/paths.js";

export const read = (path: string) => readFileSync(join(projectRoot, path), "utf8");

/** Paths from the project's root, of the files at any depth under a folder. */
export const filesUnder = (folder: string) =>
  readdirSync(join(projectRoot, folder), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => join(parentPath, name).slice(projectRoot.length + 1))
    .sort();

export const pagesUnder = (folder: string) => filesUnder(folder).filter((path) => path.endsWith(".md"));

/** The pages that a reader follows from top to bottom. */
export const guides = () => ["README.md", "docs/getting-started.md", ...pagesUnder("docs/guides")];

/** A page's prose and its fenced blocks, in order. Prose has no `language`, and a block without one has "". */
export function partsOf(page: string): { language?: string; text: string }[] {
  const pieces = read(page).split(/^```(\w*)\n(.*?)^```$/ms);
  return pieces.flatMap((text, at) => [[{ text }], [], [{ language: pieces[at - 1], text }]][at % 3]);
}

export const blocksOf = (page: string, language: string | undefined) =>
  partsOf(page).flatMap((part) => (part.language === language ? [part.text] : []));

export const proseOf = (page: string) => blocksOf(page, undefined).join("");

/** The commands of an `sh` block. A backslash or a pipe at a line's end continues it. */
export const commandsIn = (block: string) =>
  block
    .replace(/ *\\\n */g, " ")
    .replace(/\|\n */g, "| ")
    .split("\n")
    .filter(Boolean);
