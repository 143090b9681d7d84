import { Command } from "commander";
import { Client } from "../client/client.js";

export const dashboardCommand = new Command("dashboard")
  .description("print a link that opens the dashboard and signs in; it holds the token")
  .option("--viewer", "sign in with the read-only token")
  .action(async ({ viewer }: { viewer?: boolean }, command: Command) => {
    const { server, data } = command.optsWithGlobals<{ server?: string; data?: string }>();
    const client = Client.at(server, data, viewer ? "viewer" : "admin");
    await client.call("GET", "server");
    console.log(await client.signInLink());
  });
