import { posix } from "node:path";
import { Command, Option } from "commander";
import { Refusal } from "../../documents/problems.js";
import type { Preview } from "../../resources/run-status.js";
import { Client, pathOf } from "../client/client.js";

interface Flags {
  install?: boolean;
  args?: boolean;
  list?: boolean;
}

/** Picks a file by its path or base name. Without a name: user-data, or else the only file. */
function pick({ files }: Preview, name: string | undefined): string {
  const paths = Object.keys(files);
  const named = (wanted: string): string | undefined =>
    paths.find((path) => path === wanted) ?? paths.find((path) => posix.basename(path) === wanted);
  const path = name === undefined ? (named("user-data") ?? (paths.length === 1 ? paths[0] : undefined)) : named(name);
  if (path !== undefined) return files[path] ?? "";
  const has = paths.length > 0 ? `Its files are: ${paths.join(", ")}` : "It has no files: --args shows what it has";
  throw new Refusal(
    "missing",
    `${name === undefined ? "name one of the machine's files" : `the machine has no file "${name}"`}. ${has}`,
  );
}

export const renderCommand = new Command("render")
  .description("print a file that a machine would be served, with TOKEN in place of its token")
  .argument("<machine>", "a name or a MAC")
  .argument("[file]", "such as user-data, or a Template's name (default: its Ignition config, else its user-data)")
  .option("--install", "print its installIgnition: the config of the system that an installer writes")
  .addOption(new Option("--args", "print its kernel arguments").conflicts(["install", "list"]))
  .addOption(new Option("--list", "print the names of its files").conflicts("install"))
  .action(async (machine: string, file: string | undefined, { install, args, list }: Flags, command: Command) => {
    if (file !== undefined && (install ?? args ?? list))
      throw new Refusal("invalid", "give a file's name or a flag, but not both");
    const client = Client.for(command);
    const path = pathOf("Machine", machine);
    const preview = await client.call<Preview>("GET", `${path}/render`);
    if (args) return console.log(preview.args);
    if (list) return console.log(Object.keys(preview.files).join("\n"));
    const isIgnition = install ?? ("ignition" in preview.files || "install-ignition" in preview.files);
    if (file !== undefined || !isIgnition) return void process.stdout.write(pick(preview, file));
    const config = await client.call("GET", `${path}/ignition${install ? "?install=true" : ""}`);
    console.log(JSON.stringify(config, undefined, 2));
  });
