import { Command } from "commander";
import { KINDS, pluralOf } from "../../resources/kinds.js";
import { Refusal } from "../../documents/problems.js";
import { Client, kindNamed, pathOf } from "../client/client.js";
import { INVENTORY_FORMATS, inventoryAs, isInventoryFormat, type InventoryFormat } from "../client/inventories.js";
import { matchOption, matchQuery } from "../client/match-option.js";
import { outputOption, toYaml, type Output } from "../client/output.js";
import { tableOf, type Shown, type ShownMachine } from "../client/tables.js";

interface Flags {
  output: Output | "name" | InventoryFormat;
  machine?: string;
  match?: string[];
  available?: boolean;
}

export const getCommand = new Command("get")
  .description("list resources, or show one")
  .argument("<kind>", KINDS.map(pluralOf).join(", "))
  .argument("[name]", "one resource's name, or a machine's MAC")
  .addOption(
    outputOption("the format; json and yaml can be applied again, and the last three are for machines").choices([
      "table",
      "json",
      "yaml",
      "name",
      ...INVENTORY_FORMATS,
    ]),
  )
  .option("--machine <name>", "only this machine's Runs")
  .addOption(matchOption())
  .option("--available", "only machines that a claim could have")
  .action(async (kindText: string, name: string | undefined, flags: Flags, command: Command) => {
    const { output, machine, match, available } = flags;
    const kind = kindNamed(kindText);
    if (machine !== undefined && (kind !== "Run" || name !== undefined))
      throw new Refusal("invalid", "--machine applies only to `get runs` without a name");
    if ((match || available) && (kind !== "Machine" || name !== undefined))
      throw new Refusal(
        "invalid",
        `--${match ? "match" : "available"} applies only to \`get machines\` without a name`,
      );
    if (isInventoryFormat(output) && kind !== "Machine")
      throw new Refusal("invalid", `-o ${output} applies only to \`get machines\``);
    const client = Client.for(command);
    const items =
      name === undefined
        ? await client.list<Shown>(kind, {
            machine,
            ...matchQuery(match),
            available: available ? "true" : undefined,
          })
        : [await client.call<Shown>("GET", pathOf(kind, name))];
    if (output === "json") console.log(JSON.stringify(name === undefined ? { items } : items[0], undefined, 2));
    else if (output === "yaml") process.stdout.write(items.map(toYaml).join("---\n"));
    else if (output === "name") process.stdout.write(items.map((item) => `${item.name}\n`).join(""));
    else if (isInventoryFormat(output)) process.stdout.write(inventoryAs(output, items as ShownMachine[]));
    else if (items.length > 0) console.log(tableOf(items));
    else console.error(`There are no ${available ? "available " : ""}${pluralOf(kind)}.`);
  });
