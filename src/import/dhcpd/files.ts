// dhcpd's files are read together: one includes another, and the lease file deletes hosts of any of them.
import { basename, resolve } from "node:path";
import { contains, parseSubnet, type Subnet } from "../../net/address.js";
import { parseMac } from "../../net/mac.js";
import { describeOrigin, type ImportResults } from "../results.js";
import { allowsBooting, noteSkipped, noteSkippedBlock, machineOf } from "./host.js";
import { parseDhcpd, type Statement } from "./syntax.js";

const SCOPES = ["group", "subnet", "shared-network"];
const OF_A_LEASE_FILE = ["lease", "authoring-byte-order", "server-duid"];

/** The top level, or a block that passes its parameters on. They hold for all of it, wherever in it they stand. */
interface Scope {
  booting?: Statement;
  /** A subnet or a shared network, whose parameters are also for hosts that are declared elsewhere, or nowhere. */
  readonly isNetwork?: boolean;
}

interface Host {
  readonly block: Statement;
  /** The outermost first. */
  readonly scopes: readonly Scope[];
}

const find = ({ body }: Statement, wanted: string): Statement | undefined =>
  body?.find(({ keyword }) => keyword === wanted);

const bootingIn = ({ body }: Statement): Statement | undefined =>
  body?.findLast((statement) => allowsBooting(statement) !== undefined);

const everyStatement = (statements: readonly Statement[]): Statement[] =>
  statements.flatMap((statement) => [statement, ...everyStatement(statement.body ?? [])]);

const isLeaseFile = (statements: readonly Statement[]): boolean =>
  statements.some((one) => OF_A_LEASE_FILE.includes(one.keyword) || (find(one, "dynamic") ?? find(one, "deleted")));

/** How many of their last parts two paths share. */
function sharedEnding(a: string, b: string): number {
  const [first, second] = [a.split("/").reverse(), b.split("/").reverse()];
  const differs = first.findIndex((part, index) => part !== second[index]);
  return differs < 0 ? first.length : differs;
}

function subnetOf({ words: [address = "", , mask = ""] }: Statement): Subnet | undefined {
  const bits = mask.split(".").map((byte) => Number(byte).toString(2));
  return parseSubnet(`${address}/${bits.join("").replaceAll("0", "").length}`);
}

export class DhcpdFiles {
  readonly #files = new Map<string, Statement[]>();
  readonly #walked = new Set<string>();
  /** By name, which is how the lease file deletes one. */
  readonly #hosts = new Map<string, Host[]>();
  readonly #groups = new Map<string, readonly Scope[]>();
  readonly #subnets: { subnet: Subnet; scopes: readonly Scope[] }[] = [];
  readonly #classes = new Map<string, Statement>();

  constructor(private readonly results: ImportResults) {}

  add(text: string, file: string): void {
    this.#files.set(file, parseDhcpd(text, file, this.results));
  }

  /** Hands over the hosts that dhcpd would have after reading its config and then its lease file. */
  finish(): void {
    const includes = everyStatement([...this.#files.values()].flat()).filter(({ keyword }) => keyword === "include");
    const included = new Set(includes.map((statement) => this.#fileNamedBy(statement)));
    const all = [...this.#files];
    const configs = all.filter(([, statements]) => !isLeaseFile(statements));
    // Several main files are several servers', each with a top level of its own.
    const tops = new Map(configs.filter(([file]) => !included.has(file)).map(([file]): [string, Scope] => [file, {}]));
    for (const [file, top] of tops) this.#walkFile(file, [top]);
    // A lease file may be any of theirs, so a top level that denies booting holds its hosts.
    const strictest = [...tops.values()].find(({ booting }) => booting && !allowsBooting(booting));
    for (const [file] of [...configs, ...all]) this.#walkFile(file, [strictest ?? {}]);
    for (const host of [...this.#hosts.values()].flat()) this.#addMachine(host);
  }

  /** The files may be copies from the server, so the one whose path ends most alike is meant. */
  #fileNamedBy({ words: [path = ""], origin }: Statement): string | undefined {
    return [...this.#files.keys()]
      .filter((file) => file !== origin.file && basename(file) === basename(path))
      .sort((a, b) => sharedEnding(resolve(b), path) - sharedEnding(resolve(a), path))[0];
  }

  #walkFile(file: string, scopes: readonly Scope[]): void {
    if (this.#walked.has(file)) return;
    this.#walked.add(file);
    this.#walk(this.#files.get(file) ?? [], scopes);
  }

  #walk(statements: readonly Statement[], scopes: readonly Scope[]): void {
    for (const statement of statements) {
      const { keyword, words, body } = statement;
      const file = keyword === "include" ? this.#fileNamedBy(statement) : undefined;
      if (file !== undefined) this.#walkFile(file, scopes);
      else if (allowsBooting(statement) !== undefined) this.#readBooting(statement, scopes);
      else if (keyword === "subclass") this.#readSubclass(statement);
      else if (!body) noteSkipped(statement, this.results);
      else if (keyword === "host") this.#declareHost(statement, scopes);
      else if (SCOPES.includes(keyword)) this.#enter(statement, [...scopes, { isNetwork: keyword !== "group" }]);
      else if (keyword === "class" && find(statement, "match")?.words.join().toLowerCase() === "hardware") {
        this.#classes.set(words[0] ?? "", statement);
        noteSkipped(statement, this.results);
      } else {
        noteSkippedBlock(statement, this.results);
        if (keyword !== "lease") this.#walk(body, [...scopes, {}]);
      }
    }
  }

  #readBooting(statement: Statement, scopes: readonly Scope[]): void {
    const scope = scopes.at(-1) ?? {};
    scope.booting = statement;
    if (allowsBooting(statement) || (scopes.length > 1 && !scope.isNetwork)) return;
    const others = scope.isNetwork ? "that have no fixed-address here" : "that aren't in these files";
    this.results.note(
      statement.origin,
      `this also denies booting to machines ${others}, which isn't carried over: give those \`hold: true\`, or serve with \`enrollment: approve\``,
    );
  }

  #enter(block: Statement, scopes: readonly Scope[]): void {
    const subnet = block.keyword === "subnet" ? subnetOf(block) : undefined;
    if (subnet) this.#subnets.push({ subnet, scopes });
    if (block.keyword !== "group") noteSkipped(block, this.results);
    else if (block.words[0] !== undefined) this.#groups.set(block.words[0], scopes);
    this.#walk(block.body ?? [], scopes);
  }

  #declareHost(block: Statement, scopes: readonly Scope[]): void {
    const [name = ""] = block.words;
    const earlier = this.#hosts.get(name) ?? [];
    if (find(block, "deleted")) {
      for (const host of earlier)
        this.results.note(host.block.origin, `host ${name} is deleted at ${describeOrigin(block.origin)}`);
      this.#hosts.delete(name);
      return;
    }
    const group = find(block, "group");
    const named = group && this.#groups.get(group.words[0] ?? "");
    if (group && !named)
      this.results.note(group.origin, "this group isn't declared, and may deny booting: import its file too");
    this.#hosts.set(name, [...earlier, { block, scopes: named ?? scopes }]);
  }

  /** A class that matches on `hardware` is how a list of MACs is barred. The leading 1 stands for Ethernet. */
  #readSubclass(statement: Statement): void {
    const [name = "", hardware = ""] = statement.words;
    const parent = this.#classes.get(name);
    const mac = parseMac(hardware.replace(/^0?1:/, ""));
    const booting = parent && (bootingIn(statement) ?? bootingIn(parent));
    if (mac === undefined || !this.#holds(booting)) noteSkippedBlock(statement, this.results);
    else this.results.addMachine({ macs: [mac], hold: true }, statement.origin, "implied");
  }

  #holds(booting: Statement | undefined): boolean {
    if (!booting || allowsBooting(booting)) return false;
    const text = [booting.keyword, ...booting.words].join(" ");
    this.results.note(
      booting.origin,
      `\`${text}\` becomes \`hold: true\`, which runs nothing but still gives an address`,
    );
    return true;
  }

  #addMachine({ block, scopes }: Host): void {
    const machine = machineOf(block, this.results);
    const { ip } = machine;
    if (machine.macs.length === 0)
      return this.results.note(block.origin, "a host without `hardware ethernet` isn't carried over");
    // dhcpd applies the scopes of the subnet that the host is on, and then those others that it is declared in.
    const ofSubnet = this.#subnets.find(({ subnet }) => ip !== undefined && contains(subnet, ip))?.scopes ?? [];
    const inherited = [...new Set([...ofSubnet, ...scopes])].findLast(({ booting }) => booting)?.booting;
    if (this.#holds(bootingIn(block) ?? inherited)) machine.hold = true;
    // dhcpd allows a host one block for each subnet.
    this.results.addMachine(machine, block.origin, "loose");
  }
}
