import { Command, Option } from "commander";
import { ROLES, type Role, type Token } from "../../resources/team.js";
import { Client, forEachName } from "../client/client.js";
import { outputOption, print, type Output } from "../client/output.js";
import { aligned } from "../client/tables.js";
import { timeOf } from "./events.js";

const create = new Command("create")
  .description("make a token and print it, which is the only time that it is shown")
  .argument("<name>", "who or what will use it; the audit trail shows this")
  .addOption(new Option("--role <role>", "what it may do").choices(ROLES).makeOptionMandatory())
  .action(async (name: string, { role }: { role: Role }, command: Command) => {
    console.log((await Client.for(command).call<{ token: string }>("POST", "tokens", { name, role })).token);
  });

const list = new Command("list")
  .description("list the named tokens")
  .addOption(outputOption())
  .action(async ({ output }: { output: Output }, command: Command) => {
    const { items } = await Client.for(command).call<{ items: Token[] }>("GET", "tokens");
    if (items.length === 0 && output === "table") return console.error("There are no named tokens.");
    const rows = items.map(({ name, role, created, createdBy }) => [name, role, timeOf(created), createdBy]);
    print(output, { items }, () => aligned([["NAME", "ROLE", "CREATED", "BY"], ...rows]));
  });

const revoke = new Command("revoke")
  .description("end tokens at once")
  .argument("<name...>", "the tokens' names")
  .action((names: string[], _flags: unknown, command: Command) =>
    forEachName(names, async (name) => {
      await Client.for(command).call("DELETE", `tokens/${encodeURIComponent(name)}`);
      return `Token "${name}" revoked`;
    }),
  );

export const tokenCommand = new Command("token")
  .description("make, list and revoke named tokens")
  .addCommand(create)
  .addCommand(list)
  .addCommand(revoke);
