import { readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, isAbsolute, join, normalize, resolve, sep } from "node:path";
import { getSystemErrorMap } from "node:util";
import { Option } from "commander";
import { isMap } from "../../match/condition.js";
import { MAX_TEXT_BYTES, overLimit } from "../../documents/limits.js";
import { decode, locateProblems, readDocuments, type Source } from "../../documents/documents.js";
import { formatProblem, Refusal, type Problem } from "../../documents/problems.js";
import { HIDDEN } from "../../resources/hidden-fields.js";
import { unixText } from "../../text/line-ends.js";

const TOO_LARGE = overLimit(MAX_TEXT_BYTES / 2 ** 20, "MiB");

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
    if (statSync(file).size > MAX_TEXT_BYTES) throw new Error(`it ${TOO_LARGE}`);
    return readFileSync(file);
  });
  return decode(bytes, file);
}

export async function readInput(): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    bytes += chunk.length;
    if (bytes > MAX_TEXT_BYTES) throw Refusal.of([{ file: "standard input", path: [], message: TOO_LARGE }]);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function filesUnder(path: string): string[] {
  if (!statSync(path, { throwIfNoEntry: false })?.isDirectory()) return [normalize(path)];
  return readdirSync(path, { withFileTypes: true })
    .filter((entry) => !entry.name.startsWith(".") && (entry.isDirectory() || /\.(ya?ml|json)$/i.test(entry.name)))
    .flatMap((entry) => filesUnder(join(path, entry.name)))
    .sort();
}

function templateIn({ value }: Source): Record<string, unknown> | undefined {
  return isMap(value) && String(value.kind).toLowerCase() === "template" ? value : undefined;
}

function problemAt(source: Source, field: string, message: string): Problem {
  const resource = `Template "${String(templateIn(source)?.name)}"`;
  return { ...source.locate([field]), resource, path: [field], message };
}

/** Puts a Template's `bodyFile` in its `body`, and adds that file to `bodies`. Drops the Template if it can't. */
function withBody(source: Source, folder: string, bodies: Set<string>, problems: Problem[]): Source | [] {
  const template = templateIn(source);
  if (!template || !("bodyFile" in template)) return source;
  const { bodyFile, ...fields } = template;
  const complain = (message: string): [] => {
    problems.push(problemAt(source, "bodyFile", message));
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

/** Whether a command must have the values of Secrets. One that goes without takes them to be as they are stored. */
export type Values = "needed" | "if set" | "unneeded";

/** Puts what a Secret's `valueFile` or `valueEnv` holds in its `value`, and adds that file to `contents`. */
function withValue(source: Source, { file, problems }: SiteFile, contents: Set<string>, values: Values): Source | [] {
  const secret = isMap(source.value) && String(source.value.kind).toLowerCase() === "secret" ? source.value : {};
  const { valueFile, valueEnv, ...fields } = secret;
  const [field, place] = valueFile === undefined ? ["valueEnv", valueEnv] : ["valueFile", valueFile];
  if (place === undefined) return source;
  const problem = (message: string): Problem => ({
    ...source.locate([field]),
    resource: `Secret "${String(fields.name)}"`,
    path: [field],
    message,
  });
  const complain = (message: string): [] => (problems.push(problem(message)), []);
  if (typeof place !== "string")
    return complain(`must be a ${valueFile === undefined ? "variable's name" : "file's path"}`);
  if ("value" in fields || (valueFile !== undefined && valueEnv !== undefined))
    return complain("only one of value, valueFile and valueEnv can be given");
  const path = resolve(dirname(file), place);
  if (valueFile !== undefined) contents.add(path);
  const having = (value: string): Source => ({
    value: { ...fields, value },
    locate: (at, line) => source.locate(at[0] === "value" ? [field] : at, line),
  });
  if (values === "unneeded") return having(HIDDEN);
  try {
    const text = valueFile === undefined ? process.env[place] : unixText(readText(path));
    // A CI job is given an empty variable for a secret that it may not have.
    if (!text) throw new Error(valueFile === undefined ? `the variable ${place} isn't set` : `${place} is empty`);
    // An editor ends a password's line. A key of several lines needs its last line's end.
    return having(text.replace(/^([^\r\n]*)\r?\n$/, "$1"));
  } catch (error) {
    if (values === "needed") return complain((error as Error).message);
    console.error(`warning: ${formatProblem(problem(`${(error as Error).message}, so its value isn't checked`))}`);
    return having(HIDDEN);
  }
}

/** Puts what a Template can reach under its `filesDir` in its `files`, and adds the local files to `contents`. */
async function withFiles(
  source: Source,
  { file, problems }: SiteFile,
  site: readonly Source[],
  contents: Set<string>,
): Promise<Source[]> {
  const template = templateIn(source);
  if (!template || !("filesDir" in template)) return [source];
  const { filesDir, ...fields } = template;
  const complain = (...messages: string[]): [] => {
    problems.push(...messages.map((message) => problemAt(source, "filesDir", message)));
    return [];
  };
  if (typeof filesDir !== "string" || filesDir === "") return complain("must be a folder's path");
  if ("files" in fields) return complain("can't be given together with files");

  const { declaresResource, readFilesDir } = await import("./local-files.js");
  const root = isAbsolute(filesDir) ? filesDir : join(dirname(file), filesDir);
  try {
    const templates = site.map(templateIn).filter((other) => other !== undefined);
    const { files, faults } = reading(root, () => readFilesDir(root, template, templates));
    for (const local of files) if (!declaresResource(local)) contents.add(resolve(root, local.path));
    if (faults.length > 0) return complain(...faults);
    const locate: Source["locate"] = (path, textLine) =>
      source.locate(path[0] === "files" ? ["filesDir"] : path, textLine);
    return [{ value: { ...fields, files }, locate }];
  } catch (error) {
    return complain((error as Refusal).message);
  }
}

/** What is wrong with each resource on its own. References can't be judged while part of the site is unreadable. */
async function ownProblems(sources: readonly Source[]): Promise<Problem[]> {
  const { validate } = await import("../../resources/validate.js");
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

interface SiteFile {
  readonly file: string;
  readonly problems: Problem[];
  sources: Source[];
}

function readSiteFile(file: string, input: Buffer, bodies: Set<string>): SiteFile {
  const problems: Problem[] = [];
  const name = file === "-" ? "standard input" : file;
  try {
    const sources = readDocuments(file === "-" ? decode(input, name) : readText(file), name, problems);
    return { file, problems, sources: sources.flatMap((source) => withBody(source, dirname(file), bodies, problems)) };
  } catch (error) {
    if (error instanceof Refusal) return { file, problems: [...error.problems], sources: [] };
    throw error;
  }
}

const isUnder = (folder: string, file: string): boolean => resolve(file).startsWith(join(folder, sep));

function filesDirOf(source: Source, file: string): string | [] {
  const filesDir = templateIn(source)?.filesDir;
  return typeof filesDir === "string" ? resolve(dirname(file), filesDir) : [];
}

/** Reads the files that are not under a `filesDir`. One that holds its own Template is shared with resources. */
function readOutsideFilesDirs(names: readonly string[], input: Buffer, bodies: Set<string>): SiteFile[] {
  const filesDirs: string[] = [];
  const isOutside = (file: string): boolean => file === "-" || !filesDirs.some((folder) => isUnder(folder, file));
  const depth = (file: string): number => resolve(file).split(sep).length;
  const read = new Map<string, SiteFile>();
  // From the top down, so that a filesDir is mostly known before its files would be parsed.
  for (const file of names.toSorted((a, b) => depth(a) - depth(b))) {
    if (!isOutside(file)) continue;
    const siteFile = readSiteFile(file, input, bodies);
    read.set(file, siteFile);
    filesDirs.push(
      ...siteFile.sources.flatMap((source) => filesDirOf(source, file)).filter((folder) => !isUnder(folder, file)),
    );
  }
  return names.filter(isOutside).flatMap((file) => read.get(file) ?? []);
}

/** Reads resource files. If one is unreadable or has a syntax error, throws a Refusal with all that can be found. */
export async function readSite(paths: readonly string[], values: Values = "needed"): Promise<Source[]> {
  // Bodies and local files may well be .yaml or .json files among the resources.
  const contents = new Set<string>();
  const input = paths.includes("-") ? await readInput() : Buffer.alloc(0);
  const names = new Set(paths.flatMap((path) => reading(path, () => (path === "-" ? path : filesUnder(path)))));
  const files = readOutsideFilesDirs([...names], input, contents);
  const site = files.flatMap((file) => file.sources);
  for (const file of files) {
    file.sources = file.sources.flatMap((source) => withValue(source, file, contents, values));
    file.sources = (await Promise.all(file.sources.map((source) => withFiles(source, file, site, contents)))).flat();
  }

  const resources = files.filter(({ file }) => !contents.has(resolve(file)));
  const problems = resources.flatMap((file) => file.problems);
  const sources = resources.flatMap((file) => file.sources);
  if (problems.length > 0) throw Refusal.of([...problems, ...(await ownProblems(sources))]);
  if (sources.length === 0) throw new Refusal("invalid", `there is no resource in ${paths.join(", ")}`);
  return sources;
}
