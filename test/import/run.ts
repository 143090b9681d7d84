import { parseAllDocuments } from "yaml";
import { runInProcess } from "../cli/in-process.js";
import { folderWith } from "../support/folder.js";

/** Imports these files, or the folder that holds them all. Objects are saved as JSON. */
export async function imported(t, files, ...args) {
  const saved = Object.entries(files).map(([name, content]) => [
    name,
    typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content, undefined, 2),
  ]);
  const cwd = folderWith(t, Object.fromEntries(saved));
  const result = await runInProcess(["import", saved.length === 1 ? saved[0][0] : ".", ...args], { cwd });
  const resources = parseAllDocuments(result.stdout).map((document) => document.toJS());
  return { ...result, cwd, resources, of: (kind) => resources.filter((resource) => resource.kind === kind) };
}
