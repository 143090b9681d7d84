import { parseMac } from "../net/mac.js";
import { asName, type FoundMachine, type Harvest, type Origin } from "./harvest.js";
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

const linesOf = (text: string): string[] => text.split("\n").map((line) => line.replace(/(^|\s)#.*/, "").trim());

const isHostLine = (line: string): boolean =>
  line.includes(",") && line.split(",").some((part) => HARDWARE.test(part.trim()));

export const isDnsmasqConfig = (text: string): boolean => /^\s*(--)?dhcp-(host|range)\s*=/im.test(text);

export const isDnsmasqLeases = (text: string): boolean =>
  linesOf(text).some((line) => parseMac(LEASE.exec(line)?.[1] ?? ""));

/** What `dhcp-hostsfile` names: a host a line, without the option's name. */
export const isHostsFile = (text: string): boolean => isHostLine(linesOf(text).find(Boolean) ?? "");

function readHost(value: string, origin: Origin, harvest: Harvest): void {
  const machine: FoundMachine = { macs: [] };
  const leave = (what: string): void => harvest.note(origin, `${what} isn't carried over`);
  const problems = harvest.problems.length;
  for (const part of value.split(",").map((one) => one.trim().replace(/^"(.*)"$/, "$1"))) {
    const hardware = HARDWARE.exec(part)?.[1] ?? parseMac(part);
    const tag = /^(?:set|net):(.*)/.exec(part)?.[1];
    if (part === "" || part === "id:*") continue;
    if (hardware?.includes("*")) leave(`the pattern ${part}, which a Rule can match as a regex,`);
    else if (hardware) machine.macs.push(...[macFrom(hardware, origin, harvest) ?? []].flat());
    else if (tag !== undefined) machine.labels = { ...machine.labels, [asName(tag)]: "true" };
    else if (part.startsWith("id:")) leave("a client id");
    else if (part.startsWith("tag:")) leave("a condition on a tag");
    else if (part.startsWith("[")) leave("an IPv6 address");
    else if (/^(\d+[smhdw]?|infinite)$/i.test(part)) leave("a host's own lease time");
    else if (part === "ignore") machine.hold = true;
    else if (/^[\d.]+$/.test(part) && machine.ip === undefined) machine.ip = addressFrom(part, origin, harvest);
    else if (part.includes(":")) macFrom(part, origin, harvest);
    else if (machine.name === undefined) machine.name = part;
    else
      harvest.fail(
        origin,
        `"${part}" would be a second name, beside "${machine.name}". A spreadsheet needs a header that names its column of MACs`,
      );
  }
  if (harvest.problems.length > problems) return;
  if (machine.macs.length === 0) return harvest.note(origin, "a host without a whole MAC isn't carried over");
  if (machine.hold)
    harvest.note(origin, "`ignore` becomes `hold: true`, which runs nothing but still gives an address");
  if (machine.macs.length > 1 && machine.ip) harvest.note(origin, "the address is kept for the first MAC only");
  // dnsmasq allows a host one entry for each subnet.
  harvest.addMachine({ ...machine, macs: [...new Set(machine.macs)] }, origin, "loose");
}

export function readDnsmasqConfig(text: string, file: string, harvest: Harvest): void {
  linesOf(text).forEach((line, index) => {
    const origin = { file, line: index + 1 };
    const [, name, value = ""] = OPTION.exec(line) ?? [];
    const key = name?.toLowerCase();
    if (key === "dhcp-host") readHost(value, origin, harvest);
    else if (key !== undefined)
      harvest.note(origin, [`${key} isn't carried over`, ADVICE.get(key) ?? []].flat().join(": "));
    else if (line !== "") readHost(line, origin, harvest);
  });
}

export function readDnsmasqLeases(text: string, file: string, harvest: Harvest): void {
  harvest.note(
    { file },
    "each lease becomes a fixed address. Remove `ip` where that isn't wanted, and the devices that don't netboot",
  );
  linesOf(text).forEach((line, index) => {
    const origin = { file, line: index + 1 };
    const [, hardware, address = "", name] = LEASE.exec(line) ?? [];
    if (line === "") return;
    if (line.startsWith("duid ") || address.includes(":")) return harvest.note(origin, "DHCPv6 isn't carried over");
    if (hardware === undefined)
      return harvest.fail(origin, "isn't a lease: that is a time, a MAC, an address, a name and a client id");
    if (/^\w\w-/.test(hardware) && !parseMac(hardware))
      return harvest.note(origin, "a lease that isn't on Ethernet isn't carried over");
    const [mac, ip] = [macFrom(hardware, origin, harvest), addressFrom(address, origin, harvest)];
    if (mac) harvest.addMachine({ name: name === "*" ? undefined : name, macs: [mac], ip }, origin, "lease");
  });
}
