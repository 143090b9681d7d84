import { Command } from "commander";
import { locateProblems } from "../../documents/documents.js";
import { Refusal } from "../../documents/problems.js";
import { isMap } from "../../match/condition.js";
import { isWritable, parseKind, titleOf, type Kind } from "../../resources/kinds.js";
import { Client, forEachName, kindNamed, pathOf } from "../client/client.js";
import { NotFound } from "../client/exit-codes.js";
import { fileOption, readSite } from "../site/files.js";

interface Target {
  readonly kind: Kind;
  readonly name: string;
}

/** Kinds that refer to others go first. Rules lead, so that a deleted machine that returns meets none. */
const ORDER: readonly Kind[] = ["Rule", "Claim", "Machine", "Workflow", "BootProfile", "OperatingSystem"];

async function targetsIn(paths: readonly string[]): Promise<Target[]> {
  const sources = await readSite(paths, "unneeded");
  const targets = sources.map(({ value }, document) => {
    const { kind: text, name } = isMap(value) ? value : {};
    const kind = typeof text === "string" ? parseKind(text) : undefined;
    if (kind && isWritable(kind) && (typeof name === "string" || typeof name === "number"))
      return { kind, name: String(name) };
    const problem = { document, path: [], message: "a resource is a map with a kind and a name" };
    throw Refusal.of(locateProblems([problem], sources));
  });
  const rank = ({ kind }: Target): number => (ORDER.includes(kind) ? ORDER.indexOf(kind) : ORDER.length);
  return targets.sort((a, b) => rank(a) - rank(b));
}

/**
 * A resource that is refused may be in use by one that goes later, so refusals are retried while any deletion succeeds.
 */
async function deleteAll(targets: readonly Target[], remove: (target: Target) => Promise<string>): Promise<void> {
  let left = targets;
  for (let before = Infinity; left.length < before;) {
    before = left.length;
    const refused: Target[] = [];
    for (const target of left)
      await remove(target).then(console.log, (error: unknown) => {
        if (!(error instanceof Refusal) || (error.reason === "missing" && !(error instanceof NotFound))) throw error;
        refused.push(target);
      });
    left = refused;
  }
  await forEachName(left, remove);
}

export const deleteCommand = new Command("delete")
  .description("delete resources that nothing refers to")
  .argument("[kind]", "a kind of resource; not needed with --file")
  .argument("[name...]", "the resources' names")
  .addOption(fileOption().makeOptionMandatory(false))
  .option("--forget", "also forget that a machine has a system, so that the rules may install it if it returns")
  .action(
    async (
      kindText: string | undefined,
      names: string[],
      flags: { forget?: boolean; file?: string[] },
      command: Command,
    ) => {
      const { forget, file } = flags;
      if (file ? kindText !== undefined : names.length === 0)
        command.error("error: give a kind and names, or -f, but not both");
      const client = Client.for(command);
      const remove = async ({ kind, name }: Target): Promise<string> => {
        const query = forget && (!file || kind === "Machine") ? "?forget=true" : "";
        const { note } = await client.call<{ note?: string }>("DELETE", pathOf(kind, name) + query);
        return `${titleOf({ kind, name })} deleted${note ? `; ${note}` : ""}`;
      };
      if (file) return deleteAll(await targetsIn(file), remove);
      const kind = kindNamed(kindText ?? "");
      return forEachName(names, (name) => remove({ kind, name }));
    },
  );
