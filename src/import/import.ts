import { readdirSync, statSync } from "node:fs";
import { extname, join } from "node:path";
import { isMap } from "../match/condition.js";
import { readDocuments, type Source } from "../documents/documents.js";
import { Refusal, type Problem } from "../documents/problems.js";
import { validate } from "../resources/validate.js";
import { unixLines } from "../text/line-ends.js";
import { isConfigFile, readConfigFile } from "./config-file.js";
import { ColumnChoices } from "./csv/columns.js";
import { layoutOf, readCsv } from "./csv/sheet.js";
import { DhcpdFiles } from "./dhcpd/files.js";
import { isDhcpdFile } from "./dhcpd/syntax.js";
import { DnsmasqFiles, isDnsmasqConfig, isDnsmasqLeases, isHostsFile, readDnsmasqLeases } from "./dnsmasq.js";
import { Fields } from "./fields.js";
import { ImportResults, type Draft } from "./results.js";
import { ReferencedObjects } from "./kubernetes.js";
import { matchboxRootOf, type ReadText } from "./matchbox/folder.js";
import { readMatchbox } from "./matchbox/rules.js";
import { readServerClaim } from "./metal-operator.js";
import { readServer } from "./metal-server.js";
import { describeTemplate, readHardware, readOlderHardware } from "./tinkerbell.js";

const MAX_FILES = 100_000;

/** Binary files to skip in a folder. Spreadsheets and archives aren't among them, since those may list machines. */
const BINARY = /\.(png|jpe?g|gif|webp|ico|bmp|pdf|woff2?|ttf|mp4|iso|img|qcow2|efi|k*pxe|c32)$/i;

const FORMATS =
  "a Matchbox data folder, Tinkerbell Hardware, a Server or ServerClaim, dnsmasq's hosts or leases, dhcpd's hosts, a Butane or Ignition config, or a CSV with a column of MACs or of Raspberry Pi serial numbers";

const REFERENCED_KINDS = new Map([
  ["v1 secret", "Secret"],
  ["bmc.tinkerbell.org/v1alpha1 machine", "Rufio Machine"],
  ["metal.ironcore.dev/v1alpha1 bmc", "BMC"],
  ["metal.ironcore.dev/v1alpha1 bmcsecret", "BMCSecret"],
  ["metal.ironcore.dev/v1alpha1 endpoint", "Endpoint"],
]);

function readObject(object: Fields, referenced: ReferencedObjects, results: ImportResults): void {
  const [version, kind] = ["apiVersion", "kind"]
    .map((name) => object.at(name).value)
    .map((value) => (typeof value === "string" ? value : ""));
  const type = `${version ?? ""} ${kind ?? ""}`.toLowerCase();
  const referencedKind = REFERENCED_KINDS.get(type);
  if (kind?.endsWith("List")) for (const item of object.at("items").list()) readObject(item, referenced, results);
  else if (referencedKind) referenced.add(referencedKind, object);
  else if (type === "metal.ironcore.dev/v1alpha1 server") readServer(object, referenced, results);
  else if (type === "tinkerbell.org/v1alpha1 hardware") readHardware(object, referenced, results);
  else if (type === "tinkerbell.org/v1alpha1 template")
    results.note(object.origin, describeTemplate(object.at("spec.data").text() ?? ""));
  else if (type === "metal.ironcore.dev/v1alpha1 serverclaim") readServerClaim(object, results);
  else if (isMap(object.at("network").value)) readOlderHardware(object, results);
  else
    results.note(
      object.origin,
      kind
        ? `a ${kind} of ${version ?? ""} isn't carried over`
        : "this document is of no known kind, so it isn't carried over",
    );
}

const isKubernetes = (text: string): boolean =>
  /^[\s{-]*"?apiVersion"?\s*:|"apiVersion"\s*:|"interfaces"\s*:/m.test(text.slice(0, 2 ** 20).replace(/\n\s+/g, "\n"));

/** Goes through the paths that the user named, and the folders under them. */
class Walk {
  #files = 0;
  readonly #dhcpd: DhcpdFiles;
  readonly #dnsmasq: DnsmasqFiles;

  constructor(
    private readonly readText: ReadText,
    private readonly choices: ColumnChoices,
    private readonly referenced: ReferencedObjects,
    private readonly results: ImportResults,
  ) {
    this.#dhcpd = new DhcpdFiles(results);
    this.#dnsmasq = new DnsmasqFiles(results);
  }

  read(path: string, named: boolean): void {
    const { results } = this;
    const file = path === "-" ? "standard input" : path;
    if (++this.#files > MAX_FILES)
      throw new Refusal("invalid", `that is over the limit of ${MAX_FILES.toLocaleString("en-US")} files`);
    try {
      if (path !== "-" && statSync(path, { throwIfNoEntry: false })?.isDirectory()) return this.#readFolder(path);
      if (!named && BINARY.test(path)) return results.note({ file }, "isn't text, so it isn't carried over");
      // dhcpd keeps its last lease file under such a name, with hosts that have since been deleted.
      if (!named && path.endsWith("~")) return results.note({ file }, "is a backup, so it isn't carried over");
      if (this.#readFile(unixLines(this.readText(path)), file, named)) return;
      if (named) results.fail({ file }, `isn't ${FORMATS}`);
      else
        results.note(
          { file },
          extname(file) === ".tf"
            ? "Terraform isn't read: import the data folder that it filled"
            : "is in no known format, so it isn't carried over",
        );
    } catch (error) {
      // A file that can't be read may be the one that says which machines have a system.
      if (error instanceof Refusal && error.problems.length > 0) results.problems.push(...error.problems);
      else if (error instanceof Error && "syscall" in error) results.fail({ file }, error.message);
      else throw error;
    }
  }

  /** For the formats whose files refer to each other. */
  finish(): void {
    this.#dhcpd.finish();
    this.#dnsmasq.finish();
  }

  /** False if it is in no known format. */
  #readFile(text: string, file: string, named: boolean): boolean {
    const { results, choices } = this;
    const sheet = /^\.[ct]sv$/i.test(extname(file)) ? layoutOf(text, choices) : undefined;
    if (sheet) readCsv(text, sheet, choices, file, results);
    // A config may hold a file of any of the other formats.
    else if (isConfigFile(text, file)) readConfigFile(text, file, named, results);
    else if (isKubernetes(text))
      for (const source of readDocuments(text, file, results.problems))
        readObject(new Fields(source, results), this.referenced, results);
    else if (/^tasks:/m.test(text) && /^ *(- )?actions:/m.test(text)) results.note({ file }, describeTemplate(text));
    else if (isDnsmasqConfig(text)) this.#dnsmasq.add(text, file);
    else if (isDhcpdFile(text)) this.#dhcpd.add(text, file);
    else if (isDnsmasqLeases(text)) readDnsmasqLeases(text, file, results);
    else {
      const layout = layoutOf(text, choices);
      if (layout) readCsv(text, layout, choices, file, results);
      else if (isHostsFile(text)) this.#dnsmasq.add(text, file);
      else if (/^[ \t]*[^\s#]/m.test(text)) return false;
      else results.note({ file }, "is empty, or has only comments");
    }
    return true;
  }

  #readFolder(path: string): void {
    const root = matchboxRootOf(path);
    if (root !== undefined) return readMatchbox(root, path, this.readText, this.results);
    for (const name of readdirSync(path).sort()) if (!name.startsWith(".")) this.read(join(path, name), false);
  }
}

/** A resource that `apply` would refuse is an error here, but for one that names what the user has yet to write. */
function check(drafts: readonly Draft[], results: ImportResults): void {
  const { problems, warnings } = validate(
    drafts.map(({ value }): Source["value"] => JSON.parse(JSON.stringify(value))),
    [],
  );
  const placed = ({ document = 0, resource, path, message }: Problem): Problem => {
    const { origin } = drafts[document] ?? {};
    return { ...origin, resource: [origin?.resource, resource].filter(Boolean).join(": "), path, message };
  };
  for (const problem of problems) {
    if (!problem.message.includes("doesn't exist")) results.problems.push(placed(problem));
    else results.notes.push(placed({ ...problem, message: `${problem.message} Write it before you apply this.` }));
  }
  results.notes.push(...warnings.map(placed));
}

/** Throws a Refusal with every problem, so that nothing is applied from a list that has lost a machine. */
export function importPaths(
  paths: readonly string[],
  readText: ReadText,
  provisioned: boolean,
  columns: readonly string[] = [],
  importsBmcs = false,
): { drafts: Draft[]; notes: Problem[] } {
  const results = new ImportResults(provisioned, importsBmcs);
  const choices = new ColumnChoices(columns);
  const referenced = new ReferencedObjects(results);
  const walk = new Walk(readText, choices, referenced, results);
  for (const path of paths) walk.read(path, true);
  walk.finish();
  for (const flag of choices.unused) results.fail({}, `--column "${flag}": no spreadsheet has that header`);
  const drafts = results.finish();
  referenced.finish();
  if (results.problems.length === 0) check(drafts, results);
  if (results.problems.length > 0) throw Refusal.of(results.problems);
  return { drafts, notes: results.notes };
}
