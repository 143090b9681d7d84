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
import { Harvest, type Draft } from "./harvest.js";
import { Referents } from "./kubernetes.js";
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

const REFERENTS = new Map([
  ["v1 secret", "Secret"],
  ["bmc.tinkerbell.org/v1alpha1 machine", "Rufio Machine"],
  ["metal.ironcore.dev/v1alpha1 bmc", "BMC"],
  ["metal.ironcore.dev/v1alpha1 bmcsecret", "BMCSecret"],
  ["metal.ironcore.dev/v1alpha1 endpoint", "Endpoint"],
]);

function readObject(object: Fields, referents: Referents, harvest: Harvest): void {
  const [version, kind] = ["apiVersion", "kind"]
    .map((name) => object.at(name).value)
    .map((value) => (typeof value === "string" ? value : ""));
  const type = `${version ?? ""} ${kind ?? ""}`.toLowerCase();
  const referent = REFERENTS.get(type);
  if (kind?.endsWith("List")) for (const item of object.at("items").list()) readObject(item, referents, harvest);
  else if (referent) referents.add(referent, object);
  else if (type === "metal.ironcore.dev/v1alpha1 server") readServer(object, referents, harvest);
  else if (type === "tinkerbell.org/v1alpha1 hardware") readHardware(object, referents, harvest);
  else if (type === "tinkerbell.org/v1alpha1 template")
    harvest.note(object.origin, describeTemplate(object.at("spec.data").text() ?? ""));
  else if (type === "metal.ironcore.dev/v1alpha1 serverclaim") readServerClaim(object, harvest);
  else if (isMap(object.at("network").value)) readOlderHardware(object, harvest);
  else
    harvest.note(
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
    private readonly referents: Referents,
    private readonly harvest: Harvest,
  ) {
    this.#dhcpd = new DhcpdFiles(harvest);
    this.#dnsmasq = new DnsmasqFiles(harvest);
  }

  read(path: string, named: boolean): void {
    const { harvest } = this;
    const file = path === "-" ? "standard input" : path;
    if (++this.#files > MAX_FILES)
      throw new Refusal("invalid", `that is over the limit of ${MAX_FILES.toLocaleString("en-US")} files`);
    try {
      if (path !== "-" && statSync(path, { throwIfNoEntry: false })?.isDirectory()) return this.#readFolder(path);
      if (!named && BINARY.test(path)) return harvest.note({ file }, "isn't text, so it isn't carried over");
      // dhcpd keeps its last lease file under such a name, with hosts that have since been deleted.
      if (!named && path.endsWith("~")) return harvest.note({ file }, "is a backup, so it isn't carried over");
      if (this.#readFile(unixLines(this.readText(path)), file, named)) return;
      if (named) harvest.fail({ file }, `isn't ${FORMATS}`);
      else
        harvest.note(
          { file },
          extname(file) === ".tf"
            ? "Terraform isn't read: import the data folder that it filled"
            : "is in no known format, so it isn't carried over",
        );
    } catch (error) {
      // A file that can't be read may be the one that says which machines have a system.
      if (error instanceof Refusal && error.problems.length > 0) harvest.problems.push(...error.problems);
      else if (error instanceof Error && "syscall" in error) harvest.fail({ file }, error.message);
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
    const { harvest, choices } = this;
    const sheet = /^\.[ct]sv$/i.test(extname(file)) ? layoutOf(text, choices) : undefined;
    if (sheet) readCsv(text, sheet, choices, file, harvest);
    // A config may hold a file of any of the other formats.
    else if (isConfigFile(text, file)) readConfigFile(text, file, named, harvest);
    else if (isKubernetes(text))
      for (const source of readDocuments(text, file, harvest.problems))
        readObject(new Fields(source, harvest), this.referents, harvest);
    else if (/^tasks:/m.test(text) && /^ *(- )?actions:/m.test(text)) harvest.note({ file }, describeTemplate(text));
    else if (isDnsmasqConfig(text)) this.#dnsmasq.add(text, file);
    else if (isDhcpdFile(text)) this.#dhcpd.add(text, file);
    else if (isDnsmasqLeases(text)) readDnsmasqLeases(text, file, harvest);
    else {
      const layout = layoutOf(text, choices);
      if (layout) readCsv(text, layout, choices, file, harvest);
      else if (isHostsFile(text)) this.#dnsmasq.add(text, file);
      else if (/^[ \t]*[^\s#]/m.test(text)) return false;
      else harvest.note({ file }, "is empty, or has only comments");
    }
    return true;
  }

  #readFolder(path: string): void {
    const root = matchboxRootOf(path);
    if (root !== undefined) return readMatchbox(root, path, this.readText, this.harvest);
    for (const name of readdirSync(path).sort()) if (!name.startsWith(".")) this.read(join(path, name), false);
  }
}

/** A resource that `apply` would refuse is an error here, but for one that names what the user has yet to write. */
function check(drafts: readonly Draft[], harvest: Harvest): void {
  const { problems, warnings } = validate(
    drafts.map(({ value }): Source["value"] => JSON.parse(JSON.stringify(value))),
    [],
  );
  const placed = ({ document = 0, resource, path, message }: Problem): Problem => {
    const { origin } = drafts[document] ?? {};
    return { ...origin, resource: [origin?.resource, resource].filter(Boolean).join(": "), path, message };
  };
  for (const problem of problems) {
    if (!problem.message.includes("doesn't exist")) harvest.problems.push(placed(problem));
    else harvest.notes.push(placed({ ...problem, message: `${problem.message} Write it before you apply this.` }));
  }
  harvest.notes.push(...warnings.map(placed));
}

/** Throws a Refusal with every problem, so that nothing is applied from a list that has lost a machine. */
export function importPaths(
  paths: readonly string[],
  readText: ReadText,
  provisioned: boolean,
  columns: readonly string[] = [],
  takesBmcs = false,
): { drafts: Draft[]; notes: Problem[] } {
  const harvest = new Harvest(provisioned, takesBmcs);
  const choices = new ColumnChoices(columns);
  const referents = new Referents(harvest);
  const walk = new Walk(readText, choices, referents, harvest);
  for (const path of paths) walk.read(path, true);
  walk.finish();
  for (const flag of choices.unused) harvest.fail({}, `--column "${flag}": no spreadsheet has that header`);
  const drafts = harvest.finish();
  referents.finish();
  if (harvest.problems.length === 0) check(drafts, harvest);
  if (harvest.problems.length > 0) throw Refusal.of(harvest.problems);
  return { drafts, notes: harvest.notes };
}
