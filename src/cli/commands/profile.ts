import { Command, Option } from "commander";
import { Document, isCollection, visit } from "yaml";
import type { Disk, Inventory } from "../../inventory/inventory.js";
import { formatMemory, formatSize } from "../../text/size.js";
import { name as resourceName } from "../../resources/fields.js";
import { Refusal } from "../../documents/problems.js";
import { Client, pathOf } from "../client/client.js";

type Match = Record<string, unknown>;

const GIB = 2 ** 30;

const known = (match: Match): Match => Object.fromEntries(Object.entries(match).filter(([, is]) => is !== undefined));

function expectMemory(bytes: number): unknown {
  if (bytes < 80 * GIB) return formatMemory(bytes).replace(" ", "");
  // In a large machine one DIMM can be less than the 5% within which a bare size matches.
  return { min: `${Math.ceil(bytes / (4 * GIB)) * 4}GiB` };
}

function expectDisks(disks: readonly Disk[]): Match {
  // A USB stick or a BMC's virtual drive comes and goes.
  const canTell = disks.length > 0 && disks.every(({ removable }) => removable !== undefined);
  const fixed = canTell ? disks.filter(({ removable }) => !removable) : disks;
  const contains = fixed
    .toSorted((a, b) => (a.size ?? 0) - (b.size ?? 0))
    .map(({ size, rotational }) => known({ size: size && formatSize(size).replace(" ", ""), rotational }))
    .filter((disk) => Object.keys(disk).length > 0);
  return {
    ...(canTell && { where: { removable: false } }),
    count: fixed.length,
    ...(contains.length > 0 && { contains }),
  };
}

/** What identical machines share, and a firmware update leaves alone. */
export function expectationsOf(inventory: Inventory): Match {
  const { manufacturer, model, cpu, memory, disks, nics, virtualization, secureBoot, tpm } = inventory;
  return known({
    manufacturer,
    model,
    "cpu.model": cpu?.model,
    "cpu.cores": cpu?.cores,
    "cpu.threads": cpu?.threads,
    memory: memory && expectMemory(memory),
    disks: disks && expectDisks(disks),
    nics: nics && { count: nics.length },
    virtualization,
    secureBoot,
    tpm,
  });
}

function toYaml(profile: Match): string {
  const document = new Document(profile, { compat: "yaml-1.1" });
  visit(document, {
    Map(_key, map) {
      map.flow = map.items.every(({ value }) => !isCollection(value)) && map !== document.get("expect");
    },
  });
  return document.toString({ lineWidth: 0 });
}

export const profileCommand = new Command("profile")
  .description("print a hardware profile written from a known good machine, for `bootsmith apply -f -`")
  .argument("<machine>", "its name or MAC")
  .option("--name <name>", "the profile's name (default: the machine's)")
  .addOption(new Option("--enforce <how>", "what a mismatch does").choices(["fail", "warn"]).default("fail"))
  .action(async (machine: string, flags: { name?: string; enforce: string }, command: Command) => {
    const problem = resourceName.optional().safeParse(flags.name).error?.issues[0];
    if (problem) throw new Refusal("invalid", `--name: ${problem.message}`);
    const client = Client.for(command);
    const path = pathOf("Machine", machine);
    const expect = expectationsOf(await client.call<Inventory>("GET", `${path}/inventory`));
    if (Object.keys(expect).length === 0)
      throw new Refusal("missing", `the inventory of ${machine} has no fact that a profile could expect`);
    const name = flags.name ?? (await client.call<{ name: string }>("GET", path)).name;
    process.stdout.write(toYaml({ kind: "HardwareProfile", name, enforce: flags.enforce, expect }));
  });
