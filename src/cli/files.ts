import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { buffer } from "node:stream/consumers";
import { getSystemErrorMap } from "node:util";
import { Option } from "commander";
import { isMap } from "../match/condition.js";
import { decode, readDocuments, type Source } from "../resources/documents.js";
import { Refusal, type Problem } from "../resources/problems.js";

const MAX_FILE_BYTES = 32 * 2 ** 20;

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const fileOption = (): Option =>
  new Option(
    "-f, --file <path>",
    "a file, a folder of .yaml, .yml and .json files, or - for standard input; repeatable",
  )
    .argParser(collect)
    .makeOptionMandatory();

export function readText(file: string): string {
  try {
    if (statSync(file).size > MAX_FILE_BYTES)
      throw new Error(`it is over the limit of ${MAX_FILE_BYTES / 2 ** 20} MiB`);
    return decode(readFileSync(file), file);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const { errno = 0, message } = error as NodeJS.ErrnoException;
    throw Refusal.of([{ file, path: [], message: `can't be read: ${getSystemErrorMap().get(errno)?.[1] ?? message}` }]);
  }
}

function filesUnder(path: string): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [path];
  const names = readdirSync(path, { recursive: true, encoding: "utf8" });
  return names
    .filter((name) => /\.(ya?ml|json)$/i.test(name) && !/(^|\/)\./.test(name))
    .sort()
    .map((name) => join(path, name));
}

/** Puts a Template's `bodyFile` in its `body`, and adds that file to `bodies`. */
function withBody(source: Source, folder: string, bodies: Set<string>, problems: Problem[]): Source {
  if (!isMap(source.value) || !("bodyFile" in source.value) || String(source.value.kind).toLowerCase() !== "template")
    return source;
  const { bodyFile, ...fields } = source.value;
  const complain = (message: string): Source => {
    problems.push({
      ...source.locate(["bodyFile"]),
      resource: `Template "${String(fields.name)}"`,
      path: ["bodyFile"],
      message,
    });
    return source;
  };
  if (typeof bodyFile !== "string") return complain("must be a file's path");
  if ("body" in fields) return complain("can't be given together with body");
  const file = isAbsolute(bodyFile) ? bodyFile : join(folder, bodyFile);
  bodies.add(file);
  try {
    return {
      value: { ...fields, body: readText(file) },
      locate: (path, textLine) => (path[0] === "body" ? { file, line: textLine } : source.locate(path, textLine)),
    };
  } catch (error) {
    return complain((error as Refusal).message);
  }
}

/** Reads resource files. Throws a Refusal with every syntax error and unreadable file. */
export async function readSite(paths: readonly string[]): Promise<Source[]> {
  const bodies = new Set<string>();
  const input = paths.includes("-") ? await buffer(process.stdin) : Buffer.alloc(0);
  const files = [...new Set(paths.flatMap((path) => (path === "-" ? path : filesUnder(path))))].map((file) => {
    const problems: Problem[] = [];
    const name = file === "-" ? "standard input" : file;
    try {
      const sources = readDocuments(file === "-" ? decode(input, name) : readText(file), name, problems);
      return { file, problems, sources: sources.map((source) => withBody(source, dirname(file), bodies, problems)) };
    } catch (error) {
      if (error instanceof Refusal) return { file, problems: error.problems, sources: [] };
      throw error;
    }
  });
  // A body may well be a .yaml or .json file in the same folder.
  const resources = files.filter(({ file }) => !bodies.has(join(file)));
  const problems = resources.flatMap((file) => file.problems);
  if (problems.length > 0) throw Refusal.of(problems);
  const sources = resources.flatMap((file) => file.sources);
  if (sources.length === 0) throw new Refusal("invalid", `there is no resource in ${paths.join(", ")}`);
  return sources;
}
