import { parseBoolean } from "../text/boolean.js";
import { isMap } from "../match/condition.js";
import { isEmpty, ignoreBookkeeping, type Fields } from "./fields.js";
import type { FoundMachine, ImportResults } from "./results.js";
import type { ReferencedObjects } from "./kubernetes.js";
import { bmcOfHardware } from "./rufio.js";
import { addressFrom, macFrom } from "./values.js";

const OF_THE_NETWORK = ["ip.netmask", "ip.gateway", "name_servers", "time_servers", "lease_time", "domain_name"];

/** The nearest Bootsmith step, by a pattern for an action's image. */
const NEAREST_STEPS: readonly (readonly [RegExp, string])[] = [
  [/(image|oci|qemuimg)2disk|slurp/, "a writeImage step"],
  [/wipe/, "a wipe step"],
  [/kexec|reboot/, "no step: the machine restarts when its workflow ends"],
  [/writefile/, "a script step, or a file in the Ignition config"],
  [/./, "a script step"],
];

interface Nic {
  readonly mac: string;
  readonly netboots: boolean;
  /** It says `allowWorkflow: false`. */
  readonly barred: boolean;
  readonly ip: Fields;
  readonly hostname: Fields;
}

function readInterface(fields: Fields, results: ImportResults): Nic | [] {
  const [dhcp, netboot] = [fields.at("dhcp"), fields.at("netboot")];
  const spelling = dhcp.at("mac").text();
  const mac = spelling === undefined ? undefined : macFrom(spelling, dhcp.at("mac").origin, results);
  if (spelling === undefined) fields.noteSkipped("it has no MAC");
  if (mac === undefined) return [];
  for (const name of OF_THE_NETWORK) dhcp.at(name).noteSkipped("it is a setting of the network, in the config file");
  for (const name of ["arch", "uefi"]) dhcp.at(name).noteSkipped("the firmware tells it by DHCP");
  for (const name of ["ipxe", "osie"]) netboot.at(name).noteSkipped("a BootProfile says what is booted");
  if (dhcp.at("ip.family").value === 4) dhcp.at("ip.family").take();
  const netboots = parseBoolean(netboot.at("allowPXE").text()) === true;
  const works = parseBoolean(netboot.at("allowWorkflow").value);
  if (works === false || works === netboots) netboot.at("allowWorkflow").take();
  return { mac, netboots, barred: works === false, ip: dhcp.at("ip.address"), hostname: dhcp.at("hostname") };
}

const SCALES = new Map([
  ["", 1],
  ["m", 0.001],
  ...["k", "M", "G", "T"].map((unit, index) => [unit, 1000 ** (index + 1)] as const),
  ...["Ki", "Mi", "Gi", "Ti"].map((unit, index) => [unit, 1024 ** (index + 1)] as const),
]);

/** A Kubernetes quantity, rounded up. */
function quantityOf(fields: Fields): number | undefined {
  const text = fields.text();
  const [, digits, unit = ""] = /^\+?([\d.]+(?:e\+?\d+)?) ?([a-z]*)$/i.exec(text ?? "") ?? [];
  const quantity = Math.ceil(Number(digits) * (SCALES.get(unit.replace(/B$/, "")) ?? NaN));
  if (text !== undefined && !Number.isSafeInteger(quantity)) fields.fail("isn't a quantity such as 4 or 16Gi");
  return Number.isSafeInteger(quantity) && quantity > 0 ? quantity : undefined;
}

/** Machines with the same resources share a profile. */
function profileOf(resources: Fields, results: ImportResults): string | undefined {
  const [threads, bytes] = [quantityOf(resources.at("cpu")), quantityOf(resources.at("memory"))];
  if (threads === undefined && bytes === undefined) return undefined;
  const memory = bytes && (bytes % 2 ** 30 === 0 ? `${bytes / 2 ** 30}GiB` : `${Math.floor(bytes / 2 ** 20)}MiB`);
  const expect = { "cpu.threads": threads && { min: threads }, memory: memory && { min: memory } };
  const name = [threads && `${threads}cpu`, memory].filter(Boolean).join("-").toLowerCase();
  return results.addOrReuse("HardwareProfile", name, { expect }, resources.origin);
}

/** The older API may give the metadata as JSON in a string. */
function metadataOf(fields: Fields): unknown {
  const metadata = fields.take();
  try {
    return typeof metadata === "string" ? JSON.parse(metadata) : metadata;
  } catch {
    return metadata;
  }
}

function textAt(metadata: unknown, ...path: string[]): string | undefined {
  const value = path.reduce((outer, key) => (isMap(outer) ? outer[key] : undefined), metadata);
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** `spec` has the metadata, and `network` the interfaces. */
function readMachine(
  document: Fields,
  spec: Fields,
  network: Fields,
  results: ImportResults,
  own: Pick<FoundMachine, "name" | "labels" | "bmc"> & { id?: string },
): void {
  const rank = ({ netboots, ip }: Nic): number => 2 * Number(!isEmpty(ip.value)) + Number(netboots);
  const nics = network
    .at("interfaces")
    .list()
    .flatMap((fields) => readInterface(fields, results))
    .sort((a, b) => rank(b) - rank(a));
  const [first, ...others] = nics;
  if (!first) return results.note(document.origin, "Hardware without a MAC isn't carried over");
  for (const { ip } of others) ip.noteSkipped("only a machine's first MAC has a fixed address");
  const netboots = nics.some((nic) => nic.netboots);
  if (netboots && !nics.every((nic) => nic.netboots))
    results.note(document.origin, "allowPXE differs between interfaces, and the machine may netboot from any");

  const barred = nics.some((nic) => nic.netboots && nic.barred);
  if (barred) results.note(document.origin, "`allowWorkflow: false` becomes `hold: true`, so nothing is netbooted");

  const metadata = metadataOf(spec.at("metadata"));
  const hostnames = nics.map(({ hostname }) => hostname).filter(({ value }) => !isEmpty(value));
  const hostname = hostnames[0]?.text() ?? textAt(metadata, "instance", "hostname");
  for (const other of hostnames) if (other.value === hostname) other.take();
  const states = [textAt(metadata, "state"), textAt(metadata, "instance", "state")];
  const disks = spec
    .at("disks")
    .list()
    .flatMap((disk) => disk.at("device").text() ?? []);
  const given = {
    id: own.id,
    metadata,
    userData: spec.at("userData").text(),
    vendorData: spec.at("vendorData").text(),
    disks,
  };
  const vars = Object.fromEntries(Object.entries(given).filter(([, value]) => !isEmpty(value)));
  const address = first.ip.text();
  if (address?.includes(":")) results.note(first.ip.origin, "an IPv6 address isn't carried over");
  results.addMachine(
    {
      name: own.name ?? hostname,
      macs: [...new Set(nics.map(({ mac }) => mac))],
      ip: address === undefined || address.includes(":") ? undefined : addressFrom(address, first.ip.origin, results),
      hostname,
      labels: own.labels,
      hardwareProfile: profileOf(spec.at("resources"), results),
      hold: netboots && !barred ? undefined : true,
      provisioned: states.some((state) => ["provisioned", "in_use", "active"].includes(String(state))) || undefined,
      vars: isEmpty(vars) ? undefined : vars,
      bmc: own.bmc,
    },
    document.origin,
  );
  document.noteUnread();
}

export function readHardware(object: Fields, referenced: ReferencedObjects, results: ImportResults): void {
  ignoreBookkeeping(object);
  const labels = object.at("metadata.labels").pairs();
  const bmcRef = object.at("spec.bmcRef");
  if (!results.importsBmcs) bmcRef.noteSkipped("give --secrets FILE, which is where the BMC's password then goes");
  const own = {
    bmc: results.importsBmcs && bmcRef.take() ? () => bmcOfHardware(object, referenced) : undefined,
    name: object.at("metadata.name").text(),
    labels: labels.length > 0 ? Object.fromEntries(labels) : undefined,
  };
  readMachine(object, object.at("spec"), object.at("spec"), results, own);
}

/** Reads Hardware in the format that `tink hardware push` took. */
export function readOlderHardware(document: Fields, results: ImportResults): void {
  document.at("version").take();
  readMachine(document, document, document.at("network"), results, { id: document.at("id").text() });
}

/**
 * Names the nearest step for each action of a Tinkerbell Template. That needn't be YAML until rendered, so it is read
 * by lines.
 */
export function describeTemplate(text: string): string {
  const actions = text.split(/^\s*- (?=\w+:)/m).flatMap((item) => {
    const [name = "?", image] = ["name", "image"].map((key) =>
      new RegExp(`^\\s*${key}: *["']?([^"'\\n]*)`, "m").exec(item)?.[1]?.trim(),
    );
    return image === undefined
      ? []
      : `"${name}" (${image}) is nearest to ${NEAREST_STEPS.find(([pattern]) => pattern.test(image))?.[1] ?? ""}`;
  });
  return [
    `a Tinkerbell Template runs containers, which Bootsmith doesn't, so write a Workflow in its place`,
    ...actions,
  ].join("; ");
}
