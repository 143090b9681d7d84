import { writeFileSync } from "node:fs";
import { Command, Option } from "commander";
import { printable } from "../../telemetry/events.js";
import type { Draft } from "../../import/results.js";
import { decode } from "../../documents/documents.js";
import { formatProblem, Refusal, type Problem } from "../../documents/problems.js";
import { collect, readInput, readText } from "../site/files.js";
import { toYaml } from "../client/output.js";

/** What is said of many lines of one file is said once, with all their numbers. */
function noteLines(notes: readonly Problem[]): string[] {
  const lines = new Map<string, { note: Problem; numbers: Set<number> }>();
  for (const note of notes) {
    const key = formatProblem({ ...note, line: undefined });
    const entry = lines.get(key) ?? { note, numbers: new Set() };
    lines.set(key, entry);
    if (note.line !== undefined) entry.numbers.add(note.line);
  }
  return Array.from(lines.values(), ({ note, numbers }) => {
    const file = [note.file, [...numbers].join(",")].filter(Boolean).join(":");
    return printable(formatProblem({ ...note, file, line: undefined }), Infinity);
  });
}

const asDocument = ({ value, comment }: Draft): string =>
  (comment === undefined ? "" : `# ${comment}\n`) + toYaml(value);

/** Never over another file, which others may already be able to read. */
function writeSecrets(file: string, secrets: readonly Draft[]): void {
  if (secrets.length === 0) return console.error(`note: no BMC was carried over, so ${file} wasn't written`);
  try {
    writeFileSync(file, secrets.map(asDocument).join("---\n"), { flag: "wx", mode: 0o600 });
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new Refusal(
      "invalid",
      `--secrets: ${code === "EEXIST" ? `${file} exists already. Name a new file` : message}`,
    );
  }
  console.error(
    `note: ${file} holds the BMCs' passwords, and only you can read it. Apply it first, and then delete it`,
  );
}

interface Flags {
  secrets?: string;
  provisioned?: boolean;
  column?: string[];
  output: string;
}

export const importCommand = new Command("import")
  .description(
    "print resources made from Matchbox, Tinkerbell, metal-operator, dnsmasq, dhcpd or Butane files, or a CSV",
  )
  .argument("<path...>", "files, folders, or - for standard input")
  .option("--provisioned", "the machines have a system already, so no rule may install them")
  .option(
    "--column <header=role>",
    "what a CSV's column holds: mac, serial, ip, name, hostname, provisioned, hold, label, var, labels.KEY, vars.KEY, bmc, bmcUser, bmcPassword, bmcProtocol, bmcFingerprint or skip",
    collect,
  )
  .option("--secrets <file>", "import BMCs too, and write their passwords to this new file, as Secrets")
  .addOption(new Option("-o, --output <format>", "the format").choices(["yaml", "json"]).default("yaml"))
  .action(async (paths: string[], { provisioned = false, column, output, secrets }: Flags) => {
    if (secrets === "-") throw new Refusal("invalid", "--secrets takes a file, since passwords are never printed");
    const { importPaths } = await import("../../import/import.js");
    const input = paths.includes("-") ? decode(await readInput(), "standard input") : "";
    const read = (file: string): string => (file === "-" ? input : readText(file));
    const { drafts: all, notes } = importPaths(paths, read, provisioned, column, secrets !== undefined);
    const isSecret = ({ value }: Draft): boolean => value.kind === "Secret";
    const drafts = all.filter((draft) => !isSecret(draft));
    for (const line of noteLines(notes)) console.error(`note: ${line}`);
    if (drafts.length === 0) throw new Refusal("invalid", `nothing in ${paths.join(", ")} can be imported`);
    if (secrets !== undefined) writeSecrets(secrets, all.filter(isSecret));
    if (provisioned && drafts.some(({ value }) => value.kind === "Machine"))
      console.error(
        "note: --provisioned makes every machine boot its disk, a diskless one too. `bootsmith reprovision` hands those back to the rules",
      );
    const blank = drafts.filter(({ value }) => value.kind === "Machine" && !value.provisioned && !value.hold).length;
    if (blank > 0) {
      const which = blank === 1 ? "1 machine isn't" : `${blank} machines aren't`;
      console.error(
        `warning: ${which} marked as having a system, so a rule that matches may install over one. --provisioned marks them`,
      );
    }
    if (output === "json") console.log(JSON.stringify({ items: drafts.map(({ value }) => value) }, undefined, 2));
    else process.stdout.write(drafts.map(asDocument).join("---\n"));
  });
