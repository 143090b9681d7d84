import { Argument, Command } from "commander";
import { Refusal } from "../../documents/problems.js";
import { POWER_VERBS, type PowerVerb } from "../../resources/power-status.js";
import { confirm } from "../client/ask.js";
import { Board } from "../client/board.js";
import { Client, pathOf } from "../client/client.js";
import { exitCodeOf } from "../client/exit-codes.js";
import { awaitPower, requirePower } from "../client/power-progress.js";
import { tableOf } from "../client/tables.js";

export const powerCommand = new Command("power")
  .description("switch machines on or off, cycle their power, or ask for its state, and wait for the outcome")
  .addArgument(
    new Argument("<action>", "what to do; off and cycle cut the power without a shutdown").choices(POWER_VERBS),
  )
  .argument("<machine...>", "names or MACs")
  .option("-y, --yes", "with off and cycle, don't ask first; needed where there is no terminal")
  .action(async (action: PowerVerb, names: string[], { yes }: { yes?: boolean }, command: Command) => {
    const client = Client.for(command);
    const machines = [...new Map((await requirePower(client, names)).map((one) => [one.name, one])).values()];
    if ((action === "off" || action === "cycle") && !yes)
      await confirm(`${tableOf(machines)}\nThis cuts the power of these machines, without shutting them down.`);
    const ordered: string[] = [];
    for (const { name } of machines) {
      try {
        await client.call("POST", `${pathOf("Machine", name)}/power`, { action });
        ordered.push(name);
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        console.error(error.message);
        process.exitCode = exitCodeOf(error);
      }
    }
    await awaitPower(client, new Board(), ordered, action);
  });
