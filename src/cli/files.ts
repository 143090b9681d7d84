import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, normalize, resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { getSystemErrorMap } from "node:util";
import { Option } from "commander";
import { isMap } from "../match/condition.js";
import { decode, locateProblems, readDocuments, type Source } from "../resources/documents.js";
import { Refusal, type Problem } from "../resources/problems.js";

const MAX_FILE_BYTES = 32 * 2 ** 20;

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const fileOption = (): Option =>
  new Option("-f, --file <path...>", "files, folders of .yaml, .yml and .json files, or - for standard input")
    .argParser(collect)
    .makeOptionMandatory();

/** Runs `read`, and words its failure for the user. */
function reading<R>(file: string, read: () => R): R {
  try {
    return read();
  } catch (error) {
    const { errno = 0, message, path = file } = error as NodeJS.ErrnoException;
    const cause = getSystemErrorMap().get(errno)?.[1] ?? message;
    throw Refusal.of([{ file: path, path: [], message: `can't be read: ${cause}` }]);
  }
}

export function readText(file: string): string {
  const bytes = reading(file, () => {
    if (statSync(file).size > MAX_FILE_BYTES)
      throw new Error(`it is over the limit of ${MAX_FILE_BYTES / 2 ** 20} MiB`);
    return readFileSync(file);
  });
  return decode(bytes, file);
}

function filesUnder(path: string): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [normalize(path)];
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => !entry.name.startsWith(".") && (entry.isDirectory() || /\.(ya?ml|json)$/i.test(entry.name)))
    .flatMap((entry) => filesUnder(join(path, entry.name)))
    .sort();
}

/** Puts a Template's `bodyFile` in its `body`, and adds that file to `bodies`. Drops the Template if it can't. */
function withBody(source: Source, folder: string, bodies: Set<string>, problems: Problem[]): Source | [] {
  if (!isMap(source.value) || !("bodyFile" in source.value) || String(source.value.kind).toLowerCase() !== "template")
    return source;
  const { bodyFile, ...fields } = source.value;
  const complain = (message: string): [] => {
    problems.push({
      ...source.locate(["bodyFile"]),
      resource: `Template "${String(fields.name)}"`,
      path: ["bodyFile"],
      message,
    });
    return [];
  };
  if (typeof bodyFile !== "string") return complain("must be a file's path");
  if ("body" in fields) return complain("can't be given together with body");
  const file = isAbsolute(bodyFile) ? bodyFile : join(folder, bodyFile);
  bodies.add(resolve(file));
  try {
    return {
      value: { ...fields, body: readText(file) },
      locate: (path, textLine) => (path[0] === "body" ? { file, line: textLine } : source.locate(path, textLine)),
    };
  } catch (error) {
    return complain((error as Refusal).message);
  }
}

/** What is wrong with each resource on its own. References can't be judged while part of the site is unreadable. */
async function ownProblems(sources: readonly Source[]): Promise<Problem[]> {
  const { validate } = await import("../resources/validate.js");
  const { resources, problems } = validate(
    sources.map(({ value }) => value),
    [],
  );
  const sound = new Set(resources.map(({ document }) => document));
  return locateProblems(
    problems.filter(({ document }) => !sound.has(document)),
    sources,
  );
}

/** Reads resource files. If one is unreadable or has a syntax error, throws a Refusal with all that can be found. */
export async function readSite(paths: readonly string[]): Promise<Source[]> {
  const bodies = new Set<string>();
  const input = paths.includes("-") ? await buffer(process.stdin) : Buffer.alloc(0);
  const names = new Set(paths.flatMap((path) => reading(path, () => (path === "-" ? path : filesUnder(path)))));
  const files = [...names].map((file) => {
    const problems: Problem[] = [];
    const name = file === "-" ? "standard input" : file;
    try {
      const sources = readDocuments(file === "-" ? decode(input, name) : readText(file), name, problems);
      return {
        file,
        problems,
        sources: sources.flatMap((source) => withBody(source, dirname(file), bodies, problems)),
      };
    } catch (error) {
      if (error instanceof Refusal) return { file, problems: error.problems, sources: [] };
      throw error;
    }
  });
  // A body may well be a .yaml or .json file in the same folder.
  const resources = files.filter(({ file }) => !bodies.has(resolve(file)));
  const problems = resources.flatMap((file) => file.problems);
  const sources = resources.flatMap((file) => file.sources);
  if (problems.length > 0) throw Refusal.of([...problems, ...(await ownProblems(sources))]);
  if (sources.length === 0) throw new Refusal("invalid", `there is no resource in ${paths.join(", ")}`);
  return sources;
}
