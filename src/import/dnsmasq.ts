import { isAddress } from "../net/address.js";
import { parseMac } from "../net/mac.js";
import { asName, type FoundMachine, type ImportResults, type Origin } from "./results.js";
import { addressFrom, macFrom } from "./values.js";

const LEASE = /^\d+ (\S+) (\S+) (\S+) \S+$/;
const OPTION = /^(?:--)?([a-z][a-z0-9-]*)\s*(?:=\s*(.*))?$/i;
const HARDWARE = /^(?:0?1-(?=\w\w?:))?((?:[\da-f*]{1,2}[:-]){2,}[\da-f*]{1,2})$/i;

const ADVICE = new Map([
  ["dhcp-range", "give it to `serve` as --range"],
  ["dhcp-option", "give it in the config file, as a network's router, dns or options"],
  ["dhcp-boot", "Bootsmith chooses each machine's boot loader, and a Rule what that boots"],
  ...["dhcp-hostsfile", "dhcp-hostsdir", "dhcp-leasefile", "conf-file", "conf-dir"].map(
    (key) => [key, "import what it names too"] as const,
  ),
]);

const KEYWORD = /^[ \t]*(--)?(dhcp-[a-z-]+|conf-(file|dir)|pxe-service|tftp-root|interface|listen-address)[ \t]*=/im;

/** A # starts a comment only after a space, and outside quotes. */
const linesOf = (text: string): string[] =>
  text.split("\n").map((line) => line.replace(/("[^"]*")|(?:^|\s)#.*/g, "$1").trim());

/** Quotes around a whole value are a shell's, as on dnsmasq's command line. Any others hide the commas in them. */
const partsOf = (value: string): string[] =>
  (value.replace(/^"([^"]*)"$|^'(.*)'$/, "$1$2").match(/(?:"[^"]*"|[^,])+/g) ?? []).map((part) =>
    part.replace(/"([^"]*)"/g, "$1").trim(),
  );

const isHostLine = (line: string): boolean => line.includes(",") && partsOf(line).some((part) => HARDWARE.test(part));

export const isDnsmasqConfig = (text: string): boolean => KEYWORD.test(text);

export const isDnsmasqLeases = (text: string): boolean =>
  linesOf(text).some((line) => parseMac(LEASE.exec(line)?.[1] ?? ""));

/** What `dhcp-hostsfile` names: a host a line, without the option's name. Not every host has a MAC. */
export function isHostsFile(text: string): boolean {
  const namesNoMac = (line: string): boolean => partsOf(line).some((part) => isAddress(part) || part.startsWith("id:"));
  return isHostLine(linesOf(text).find((line) => line && (isHostLine(line) || !namesNoMac(line))) ?? "");
}

function machineOf(value: string, origin: Origin, results: ImportResults): FoundMachine {
  const machine: FoundMachine = { macs: [] };
  const noteSkipped = (what: string): void => results.note(origin, `${what} isn't carried over`);
  for (const part of partsOf(value)) {
    const hardware = HARDWARE.exec(part)?.[1] ?? parseMac(part);
    const tag = /^(?:set|net):(.*)/.exec(part)?.[1];
    if (part === "" || part === "id:*") continue;
    if (part.includes('"')) results.fail(origin, "a quote is never closed");
    else if (hardware?.includes("*")) noteSkipped(`the pattern ${part}, which a Rule can match as a regex,`);
    else if (hardware) machine.macs.push(...[macFrom(hardware, origin, results) ?? []].flat());
    else if (tag !== undefined) machine.labels = { ...machine.labels, [asName(tag)]: "true" };
    else if (part.startsWith("id:")) noteSkipped("a client id");
    else if (part.startsWith("tag:")) noteSkipped("a condition on a tag");
    else if (part.startsWith("[")) noteSkipped("an IPv6 address");
    else if (/^(\d+[smhdw]?|infinite)$/i.test(part)) noteSkipped("a host's own lease time");
    else if (part === "ignore") machine.hold = true;
    else if (/^[\d.]+$/.test(part) && machine.ip === undefined) machine.ip = addressFrom(part, origin, results);
    else if (part.includes(":")) macFrom(part, origin, results);
    else if (machine.name === undefined) machine.name = part;
    else
      results.fail(
        origin,
        `"${part}" would be a second name, beside "${machine.name}". A spreadsheet needs a header that names its column of MACs`,
      );
  }
  return { ...machine, macs: [...new Set(machine.macs)] };
}

const BECOMES_HOLD = "becomes `hold: true`, which runs nothing but still gives an address";

/** dnsmasq's config and hosts files are read together, since one may ignore a tag that another sets. */
export class DnsmasqFiles {
  readonly #machines: FoundMachine[] = [];
  readonly #ignores: { conditions: string[]; origin: Origin }[] = [];

  constructor(private readonly results: ImportResults) {}

  add(text: string, file: string): void {
    linesOf(text).forEach((line, index) => {
      const origin = { file, line: index + 1 };
      const [, name, value = ""] = OPTION.exec(line) ?? [];
      const key = name?.toLowerCase();
      if (key === "dhcp-host") this.#readHost(value, origin);
      else if (key === "dhcp-ignore") this.#ignores.push({ conditions: partsOf(value), origin });
      else if (key !== undefined)
        this.results.note(origin, [`${key} isn't carried over`, ADVICE.get(key) ?? []].flat().join(": "));
      else if (line !== "") this.#readHost(line, origin);
    });
  }

  /** Holds the hosts that meet all the conditions of a `dhcp-ignore`. */
  finish(): void {
    // dnsmasq gives the tag `known` to every host that it has a line for.
    const tagsOf = ({ labels = {} }: FoundMachine): string[] => ["known", ...Object.keys(labels)];
    const ofHosts = new Set(this.#machines.flatMap(tagsOf));
    for (const { conditions, origin } of this.#ignores) {
      const tests = conditions
        .map((condition) => condition.replace(/^(tag|net):/, ""))
        .map((condition) => ({ tag: asName(condition), wanted: !/^[!#]/.test(condition) }));
      // Any other tag depends on the request.
      const held = this.#machines.filter((machine) =>
        tests.every(({ tag, wanted }) => ofHosts.has(tag) && tagsOf(machine).includes(tag) === wanted),
      );
      for (const machine of held) machine.hold = true;
      const outcome = "isn't carried over: give `hold: true` to the machines that it is meant for";
      this.results.note(origin, `dhcp-ignore ${held.length > 0 ? BECOMES_HOLD : outcome}`);
    }
  }

  #readHost(value: string, origin: Origin): void {
    const { results } = this;
    const problems = results.problems.length;
    const machine = machineOf(value, origin, results);
    if (results.problems.length > problems) return;
    if (machine.macs.length === 0) {
      const advice = machine.hold
        ? ", nor is its `ignore`: give `hold: true` to the machines that it is meant for"
        : "";
      return results.note(origin, `a host without a whole MAC isn't carried over${advice}`);
    }
    if (machine.hold) results.note(origin, `\`ignore\` ${BECOMES_HOLD}`);
    this.#machines.push(machine);
    // dnsmasq allows a host one entry for each subnet.
    results.addMachine(machine, origin, "loose");
  }
}

export function readDnsmasqLeases(text: string, file: string, results: ImportResults): void {
  results.note(
    { file },
    "each lease becomes a fixed address. Remove `ip` where that isn't wanted, and the devices that don't netboot",
  );
  linesOf(text).forEach((line, index) => {
    const origin = { file, line: index + 1 };
    const [, hardware, address = "", name] = LEASE.exec(line) ?? [];
    if (line === "") return;
    if (line.startsWith("duid ") || address.includes(":")) return results.note(origin, "DHCPv6 isn't carried over");
    if (hardware === undefined)
      return results.fail(origin, "isn't a lease: that is a time, a MAC, an address, a name and a client id");
    if (/^\w\w-/.test(hardware) && !parseMac(hardware))
      return results.note(origin, "a lease that isn't on Ethernet isn't carried over");
    const [mac, ip] = [macFrom(hardware, origin, results), addressFrom(address, origin, results)];
    if (mac) results.addMachine({ name: name === "*" ? undefined : name, macs: [mac], ip }, origin, "lease");
  });
}
