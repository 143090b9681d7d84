import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Argument, Command } from "commander";
import { parseDocument } from "yaml";
import { JSON_SCHEMAS } from "../../resources/json-schema.js";
import { Refusal } from "../../documents/problems.js";

const starter = (name: string): string => readFileSync(new URL(`../../../../starter/${name}`, import.meta.url), "utf8");

const schemaText = (name: keyof typeof JSON_SCHEMAS): string =>
  `${JSON.stringify(JSON_SCHEMAS[name](), undefined, 2)}\n`;

function configFor(name: string | undefined): string {
  if (name === undefined) return starter("guest.yaml");
  const document = parseDocument(starter("lan.yaml"));
  document.setIn(["networks", 0, "interface"], name);
  return document.toString({ lineWidth: 0 });
}

function write(folder: string, files: Readonly<Record<string, string>>): void {
  const taken = Object.keys(files).filter((name) => existsSync(join(folder, name)));
  if (taken.length > 0) throw new Refusal("conflict", `${folder} has ${taken.join(", ")} already: nothing was written`);
  try {
    mkdirSync(join(folder, "assets"), { recursive: true });
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      writeFileSync(join(folder, name), text, { flag: "wx", mode: name.endsWith(".sh") ? 0o777 : 0o666 });
    }
  } catch (error) {
    throw new Refusal("conflict", `can't write to ${folder}: ${(error as Error).message}`);
  }
}

export const initCommand = new Command("init")
  .description("write a starter site, which inspects machines and writes no disk")
  .argument("[dir]", "the folder to write to; no file is overwritten", ".")
  .option(
    "--interface <name>",
    "write it for this interface's LAN, beside its own DHCP server (default: for a QEMU guest)",
  )
  .action((folder: string, { interface: name }: { interface?: string }) => {
    const files = {
      "bootsmith.yaml": configFor(name),
      "site/site.yaml": starter("site.yaml"),
      "schemas/config.json": schemaText("config"),
      "schemas/resources.json": schemaText("resources"),
      ...(name === undefined && { "guest.sh": starter("guest.sh") }),
    };
    write(folder, files);
    const at = (path: string): string => join(folder, path);
    const next = [
      `sudo bootsmith serve --config ${at("bootsmith.yaml")} --apply ${at("site")}`,
      ...(name === undefined ? [`sudo sh ${at("guest.sh")}`] : []),
    ];
    console.log(`Wrote ${Object.keys(files).map(at).join(", ")}. Next:\n\n  ${next.join("\n  ")}`);
  });

export const schemaCommand = new Command("schema")
  .description("print a JSON Schema, with which an editor checks and completes your files")
  .addArgument(
    new Argument("[which]", "the files that it is for").choices(Object.keys(JSON_SCHEMAS)).default("resources"),
  )
  .action((which: keyof typeof JSON_SCHEMAS) => void process.stdout.write(schemaText(which)));
