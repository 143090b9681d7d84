import { Command } from "commander";
import { titleOf } from "../../resources/kinds.js";
import type { AuditEntry } from "../../resources/team.js";
import { printable } from "../../telemetry/events.js";
import { fieldLines } from "../client/changes.js";
import { Client } from "../client/client.js";
import { outputOption, print, type Output } from "../client/output.js";
import { timeOf } from "./events.js";

interface Flags {
  caller?: string;
  name?: string;
  output: Output;
}

function linesOf({ time, caller, address, action, detail, changes }: AuditEntry): string[] {
  const what = printable(detail === undefined ? action : `${action} (${detail})`, Infinity);
  return [
    `${timeOf(time)}  ${caller}${address === undefined ? "" : ` from ${address}`}  ${what}`,
    ...changes
      .flatMap((change) => [`${titleOf(change)} ${change.result ?? ""}`.trim(), ...fieldLines(change.fields)])
      .map((line) => `  ${line}`),
  ];
}

export const auditCommand = new Command("audit")
  .description("show who changed what, when and from where")
  .option("--caller <name>", "only what this token did")
  .option("--name <name>", "only changes to resources of this name")
  .addOption(outputOption())
  .action(async ({ caller, name, output }: Flags, command: Command) => {
    const items = (await Client.for(command).pages<AuditEntry>("audit"))
      .map((entry) => ({ ...entry, changes: entry.changes.filter((change) => (name ?? change.name) === change.name) }))
      .filter((entry) => (caller ?? entry.caller) === entry.caller && (name === undefined || entry.changes.length > 0));
    if (items.length === 0 && output === "table") return console.error("Nothing is recorded.");
    print(output, { items }, () => items.flatMap(linesOf).join("\n"));
  });
