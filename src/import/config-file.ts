// A Butane or Ignition config by itself, outside any Matchbox data folder.
import { basename } from "node:path";
import { parseTemplate, TemplateError } from "../template/index.js";
import { Unconvertible, type ImportResults } from "./results.js";
import { templateFaults } from "./matchbox/boot.js";
import { ignitionTemplate, type Editor } from "./matchbox/ignition.js";
import { hostsIn } from "./matchbox/urls.js";
import { asLiteral, withVariablesUnder } from "./matchbox/variables.js";
import { describeNeed, fromTerraform, noteUnassigned } from "./terraform.js";

const ENDINGS = /(\.(bu|butane|fcc|ign|ignition|ya?ml|json|tmpl|tpl|tftpl))+$/i;
const OUR_DATA = /\{\{[^}]*(?<![\w)])\.(vars|machine|urls|providers|claims?)\b/;

const isIgnition = (text: string, file: string): boolean =>
  /\.ign(ition)?$/i.test(file) || (/^\s*\{/.test(text) && /(?<!\\)"ignition"\s*:\s*\{/.test(text));

export const isConfigFile = (text: string, file: string): boolean =>
  isIgnition(text, file) ||
  /\.(bu|butane)$/i.test(file) ||
  (/^["']?variant["']?\s*:/m.test(text) && /^["']?version["']?\s*:/m.test(text));

/** Braces may be actions or a file's text. Taken for actions by mistake they fail to render, which installs nothing. */
function butaneTemplate(text: string, file: string, editor: Editor): string {
  if (OUR_DATA.test(text)) {
    noteUnassigned(text, editor);
    return text;
  }
  const convert = (template: string): string =>
    withVariablesUnder(".vars", file, fromTerraform(template, file, true, editor), (variable) =>
      editor.note(`${variable} has no counterpart: give it as a var`),
    );
  try {
    parseTemplate(file, text);
    const template = convert(text);
    if (text.includes("{{"))
      editor.note(
        "its {{ }} are taken for a template's, with their names under .vars. Write {{ `{{` }} for plain text",
      );
    return template;
  } catch (error) {
    if (!(error instanceof TemplateError)) throw error;
    editor.note(`its {{ }} stay as text, since it isn't a template: ${error.message}`);
    return convert(asLiteral(text));
  }
}

/**
 * Adds the config as a Template. A bad config fails the import only if it was `named`, and not merely found in a
 * folder.
 */
export function readConfigFile(text: string, file: string, named: boolean, results: ImportResults): void {
  const origin = { file };
  const name = basename(file).replace(ENDINGS, "");
  const editor: Editor = {
    rewrite: (template) => {
      for (const host of hostsIn(template))
        editor.note(`its URLs on ${host} stay as they are. If that is Matchbox, import its data folder instead`);
      return template;
    },
    keep: (path, body) => results.addOrReuse("Template", `${name}-${basename(path)}`, { format: "text", body }, origin),
    note: (message) => results.note(origin, message),
    needs: (variable) => editor.note(describeNeed(variable)),
  };
  try {
    const fields = isIgnition(text, file)
      ? { format: "ignition", body: ignitionTemplate(text, file, editor) }
      : { format: "butane", body: editor.rewrite(butaneTemplate(text, file, editor)) };
    const faults = templateFaults(fields, file);
    if (faults) throw new Unconvertible(faults);
    const given = results.add("Template", name, fields, origin);
    editor.note(`nothing boots Template "${given}" yet: name it as a BootProfile's \`ignition\``);
  } catch (error) {
    if (!(error instanceof Unconvertible)) throw error;
    if (named) results.fail({}, error.message);
    else results.note({}, `a config isn't carried over: ${error.message}`);
  }
}
