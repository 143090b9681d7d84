import { Command } from "commander";
import { Refusal } from "../../documents/problems.js";
import { actOn } from "./actions.js";
import { confirm } from "../client/ask.js";
import { Board } from "../client/board.js";
import { Client } from "../client/client.js";
import { matchOption, matchQuery } from "../client/match-option.js";
import { awaitPower, REBOOT_HELP, requirePower } from "../client/power-progress.js";
import { tableOf, type ShownMachine } from "../client/tables.js";

interface Flags {
  match?: string[];
  yes?: boolean;
  reboot?: boolean;
}

async function matching(client: Client, match: readonly string[], { yes, reboot }: Flags): Promise<string[]> {
  const machines = await client.list<ShownMachine>("Machine", matchQuery(match));
  if (machines.length === 0) throw new Refusal("missing", "no machine matches");
  const cut = reboot ? ", and those that are running lose their power now" : "";
  if (!yes) await confirm(`${tableOf(machines)}\nThe rules may overwrite the disks of these machines${cut}.`);
  return machines.map(({ name }) => name);
}

export const reprovisionCommand = new Command("reprovision")
  .description("hand machines back to their claim or the rules, which may overwrite their disks at their next netboot")
  .argument("[machine...]", "names or MACs")
  .addOption(matchOption())
  .option("-y, --yes", "with --match, don't ask first; needed where there is no terminal")
  .option("--reboot", REBOOT_HELP)
  .action(async (names: string[], flags: Flags, command: Command) => {
    const { match, reboot } = flags;
    if (names.length > 0 === (match !== undefined))
      throw new Refusal("invalid", "give machines' names or --match, but not both");
    const client = Client.for(command);
    const chosen = match ? await matching(client, match, flags) : names;
    if (reboot) await requirePower(client, chosen);
    const machines = await actOn(client, "reprovision", chosen, undefined, reboot);
    if (reboot)
      await awaitPower(
        client,
        new Board(),
        machines.map(({ name }) => name),
        "reboot",
      );
  });
