import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, Option } from "commander";
import { isUnicast, parseMac } from "../../net/mac.js";
import { Refusal } from "../../documents/problems.js";
import type { Explanation } from "../../resources/explanation.js";
import type { Run } from "../../resources/run-status.js";
import type { ServerInfo } from "../../resources/server-status.js";
import type { Simulation } from "../../simulate/machine.js";
import { isPiModel, PIS } from "../../simulate/raspberry-pi.js";
import { Client, pathOf } from "../client/client.js";
import { EXIT } from "../client/exit-codes.js";
import type { ShownMachine } from "../client/tables.js";

const ENDINGS = {
  booted: "boots its kernel",
  disk: "boots its disk",
  waiting: "keeps asking",
  silence: "boots its disk",
};

async function whyStuck(
  client: Client,
  platform: string,
  { machine, nextBoot, problems }: Explanation,
): Promise<string> {
  const { status } = await client.call<ShownMachine>("GET", pathOf("Machine", machine));
  // A Pi's own ROM calls itself a BIOS, and only its MAC tells them apart.
  if (status.firmware === "rpi" && platform === "bios")
    return "with that MAC it is taken for a Raspberry Pi's ROM. Use --firmware rpi4";
  return problems[0] ?? nextBoot.reason;
}

/** A client has a kernel's last block before the daemon has stored that, so after a boot the Run gets a moment to end. */
async function latestRun(client: Client, machine: string, booted: boolean): Promise<Run | undefined> {
  for (let tries = booted ? 20 : 0; ; tries--) {
    const run = (await client.list<Run>("Run", { machine })).at(-1);
    if (tries === 0 || run?.status.state !== "Running") return run;
    await sleep(50);
  }
}

/** Boots one pretend machine, printing each step and then the state of its latest Run. False if the daemon couldn't boot it. */
export async function narrateBoot(
  client: Client,
  pretended: Omit<Simulation, "server" | "tell">,
  interfaceName?: string,
): Promise<boolean> {
  const { mac, platform } = pretended;
  const { interfaces, ports } = await client.call<ServerInfo>("GET", "server");
  const link = interfaces.find(({ name }) => name === (interfaceName ?? name));
  if (!link)
    throw new Refusal(
      "missing",
      `the daemon doesn't serve ${interfaceName ?? ""}, only ${interfaces.map(({ name }) => name).join(", ")}`,
    );
  const tell = (label: string, what: string): void => console.log(`  ${label.padEnd(7)} ${what}`);
  const { simulate } = await import("../../simulate/machine.js");
  const outcome = await simulate({ ...pretended, server: { address: link.address, ports }, tell });

  const explanation = await client.call<Explanation>("GET", `${pathOf("Machine", mac)}/explain`);
  if (!explanation.known) {
    tell(
      "Machine",
      "isn't registered: enrollment is closed, the limit of machines is reached, or a deleted machine had that MAC",
    );
    return false;
  }
  const { machine, nextBoot } = explanation;
  const stuck = outcome !== "booted" && outcome !== "waiting" && nextBoot.action !== "disk";
  if (stuck) tell("Machine", `${machine} gets nothing to boot: ${await whyStuck(client, platform, explanation)}`);
  else tell("Machine", `${machine} ${ENDINGS[outcome]}${outcome === "booted" ? "" : `: ${nextBoot.reason}`}`);
  const run = await latestRun(client, machine, outcome === "booted");
  if (run) tell("Run", `${run.name} of workflow "${run.workflow}": ${run.status.state}`);
  return !stuck;
}

/** Refuses a real machine's MAC, for which the daemon would give the simulation no answer. */
async function refuseIfReal(client: Client, mac: string): Promise<void> {
  const { known, machine } = await client.call<Explanation>("GET", `${pathOf("Machine", mac)}/explain`);
  if (!known || (await client.call<ShownMachine>("GET", pathOf("Machine", mac))).status.simulated) return;
  const way = `\`bootsmith explain ${machine}\` says what it would do`;
  throw new Refusal("conflict", `--mac: ${mac} belongs to Machine "${machine}", which is real: ${way}`);
}

export const simulateCommand = new Command("simulate")
  .description("boot a pretend machine against a daemon on this host; it never stands in for a real one")
  .option("--mac <mac>", "its MAC (default: a random one)")
  .addOption(
    new Option("--firmware <kind>", "what it boots with")
      .choices(["bios", "uefi", "uefi-arm64", ...Object.keys(PIS)])
      .default("bios"),
  )
  .option("--interface <name>", "which of the daemon's interfaces (default: its first)")
  .action(async (flags: { mac?: string; firmware: Simulation["platform"]; interface?: string }, command: Command) => {
    const oui = isPiModel(flags.firmware) ? PIS[flags.firmware].oui.replaceAll(":", "") : "02";
    const mac = parseMac(flags.mac ?? (oui + randomBytes(5).toString("hex")).slice(0, 12));
    if (mac === undefined || !isUnicast(mac))
      throw new Refusal("invalid", `--mac: "${flags.mac ?? ""}" isn't a NIC's MAC, such as 52:54:00:ab:cd:ef`);
    const client = Client.for(command);
    await refuseIfReal(client, mac);
    console.log(`${mac} (${flags.firmware}) is switched on`);
    if (!(await narrateBoot(client, { mac, platform: flags.firmware }, flags.interface)))
      process.exitCode = EXIT.failed;
  });
