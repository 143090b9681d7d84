import { readdirSync, readFileSync } from "node:fs";
import { decode, locateProblems, readDocuments } from "../documents/documents.js";
import { check, Refusal, type Problem } from "../documents/problems.js";
import { OperatingSystem } from "./operating-system.js";

const FOLDER = new URL("../../../catalogue/", import.meta.url);

function readEntries(): Map<string, OperatingSystem> {
  const problems: Problem[] = [];
  const sources = readdirSync(FOLDER)
    .filter((name) => name.endsWith(".yaml"))
    .sort()
    .flatMap((name) => {
      const file = `catalogue/${name}`;
      return readDocuments(decode(readFileSync(new URL(name, FOLDER)), file), file, problems);
    });
  const entries = sources.flatMap(({ value }, document) => check(OperatingSystem, value, problems, { document }) ?? []);
  if (problems.length > 0) throw Refusal.of(locateProblems(problems, sources));
  return new Map(entries.map((entry) => [entry.name, entry]));
}

let entries: ReadonlyMap<string, OperatingSystem> | undefined;

/** The operating systems that come with Bootsmith, by name. */
export const catalogue = (): ReadonlyMap<string, OperatingSystem> => (entries ??= readEntries());
