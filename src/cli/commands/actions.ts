import { Command } from "commander";
import type { ActionName } from "../../fleet/apply/actions.js";
import { Client, forEachName, pathOf } from "../client/client.js";
import type { ShownMachine } from "../client/tables.js";

export const NEXT = { run: "it runs", wait: "it waits:", disk: "it boots its disk:" };

/** Acts on each machine, and says what that means for its next netboot. */
export function actOn(
  client: Client,
  action: ActionName | "run",
  names: readonly string[],
  body?: unknown,
): Promise<void> {
  return forEachName(names, async (given) => {
    const { name, status } = await client.call<ShownMachine>("POST", `${pathOf("Machine", given)}/${action}`, body);
    return `${name}: at its next netboot ${NEXT[status.nextBoot.action]} ${status.nextBoot.reason}`;
  });
}

const actionCommand = (action: ActionName, description: string): Command =>
  new Command(action)
    .description(description)
    .argument("<machine...>", "names or MACs")
    .action((names: string[], _flags: unknown, command: Command) => actOn(Client.for(command), action, names));

export const actionCommands = [
  actionCommand("approve", "let the rules run on machines"),
  actionCommand("retry", "clear machines' failures, so that the rules run again"),
  actionCommand("cancel", "end machines' open Runs"),
  new Command("run")
    .description("run a workflow on machines, whatever the rules say")
    .argument("<workflow>", "a Workflow, `inventory`, or a system that installs nothing, such as memtest86plus")
    .argument("<machine...>", "names or MACs")
    .option("--force", "even if it may overwrite a machine's system")
    .action((workflow: string, names: string[], { force }: { force?: boolean }, command: Command) =>
      actOn(Client.for(command), "run", names, { workflow, force }),
    ),
];
