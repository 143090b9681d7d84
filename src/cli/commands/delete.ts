import { Command } from "commander";
import { titleOf } from "../../resources/kinds.js";
import { Client, forEachName, kindNamed, pathOf } from "../client/client.js";

export const deleteCommand = new Command("delete")
  .description("delete resources that nothing refers to")
  .argument("<kind>")
  .argument("<name...>")
  .option("--forget", "also forget that a machine has a system, so that the rules may install it if it returns")
  .action(async (kindText: string, names: string[], { forget }: { forget?: boolean }, command: Command) => {
    const kind = kindNamed(kindText);
    const client = Client.for(command);
    await forEachName(names, async (name) => {
      const { note } = await client.call<{ note?: string }>(
        "DELETE",
        pathOf(kind, name) + (forget ? "?forget=true" : ""),
      );
      return `${titleOf({ kind, name })} deleted${note ? `; ${note}` : ""}`;
    });
  });
