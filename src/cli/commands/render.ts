import { Command } from "commander";
import { Client, pathOf } from "../client/client.js";

export const renderCommand = new Command("render")
  .description("print the Ignition config that a machine would be served, with TOKEN in place of its token")
  .argument("<machine>", "a name or a MAC")
  .option("--install", "its installIgnition: the config of the system that an installer writes")
  .action(async (machine: string, { install }: { install?: boolean }, command: Command) => {
    const path = `${pathOf("Machine", machine)}/ignition${install ? "?install=true" : ""}`;
    console.log(JSON.stringify(await Client.for(command).call("GET", path), undefined, 2));
  });
