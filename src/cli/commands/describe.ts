import { Command } from "commander";
import { Document, isScalar, visit } from "yaml";
import type { Explanation } from "../../resources/explanation.js";
import type { Run } from "../../resources/run-status.js";
import { Client, kindNamed, pathOf } from "../client/client.js";
import { explanationLines } from "./explain.js";
import { section } from "../client/output.js";
import { tableOf, type Shown } from "../client/tables.js";

export const describeCommand = new Command("describe")
  .description("show a resource; for a machine, also its Runs and all that `explain` says")
  .argument("<kind>", "a kind of resource, as for `get`")
  .argument("<name>", "its name, or a machine's MAC")
  .action(async (kindText: string, name: string, _flags: unknown, command: Command) => {
    const kind = kindNamed(kindText);
    const client = Client.for(command);
    const document = new Document(await client.call<Shown>("GET", pathOf(kind, name)));
    // A CPU's flags alone would fill several screens.
    visit(document, { Seq: (_key, list) => void (list.flow = list.items.length > 8 && list.items.every(isScalar)) });
    process.stdout.write(document.toString({ lineWidth: 0 }));
    if (kind !== "Machine") return;
    const explanation = await client.call<Explanation>("GET", `${pathOf(kind, name)}/explain`);
    const runs = await client.list<Run>("Run", { machine: name });
    const lines = [
      ...section("Runs", runs.length > 0 ? tableOf(runs).split("\n") : []),
      ...explanationLines(explanation),
    ];
    console.log(lines.join("\n"));
  });
