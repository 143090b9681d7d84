import { Command, Option } from "commander";
import { stringify } from "yaml";
import { KINDS, pluralOf } from "../resources/kinds.js";
import { Client, kindNamed, pathOf } from "./client.js";
import { matchOption, matchQuery } from "./match-option.js";
import { tableOf, type Shown } from "./tables.js";

interface Flags {
  output: "table" | "json" | "yaml";
  machine?: string;
  match?: string[];
}

export const getCommand = new Command("get")
  .description("list resources, or show one")
  .argument("<kind>", KINDS.map(pluralOf).join(", "))
  .argument("[name]", "a machine also answers to its MAC")
  .addOption(new Option("-o, --output <format>").choices(["table", "json", "yaml"]).default("table"))
  .option("--machine <name>", "runs of this machine only")
  .addOption(matchOption())
  .action(async (kindText: string, name: string | undefined, { output, machine, match }: Flags, command: Command) => {
    const kind = kindNamed(kindText);
    const client = Client.for(command);
    const items =
      name === undefined
        ? await client.list<Shown>(kind, { machine, match: matchQuery(match) })
        : [await client.call<Shown>("GET", pathOf(kind, name))];
    if (output === "json") console.log(JSON.stringify(name === undefined ? { items } : items[0], undefined, 2));
    else if (output === "yaml") process.stdout.write(items.map((item) => stringify(item)).join("---\n"));
    else if (items.length > 0) console.log(tableOf(items));
    else console.error(`There are no ${pluralOf(kind)}.`);
  });
