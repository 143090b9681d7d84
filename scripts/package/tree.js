// The files of a package, laid out as under /usr. The tarball is this tree, and the .deb is made from it.
import { execFileSync } from "node:child_process";
import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { program } from "../../dist/src/cli/program.js";
import { commandsOf } from "../commands.js";
import { bashCompletion, fishCompletion, zshCompletion } from "./completions.js";
import { filesIn, write } from "./files.js";
import { dependenciesOf } from "./libraries.js";
import { manPage } from "./man-page.js";
import { installModules, noticeOf, prune, removeEmptyFolders } from "./modules.js";

const DOC = "share/doc/bootsmith";
/** OpenPGP.js and libext2fs are under these, and their modules lack the texts. */
export const GNU_LICENCES = ["GPL-3", "LGPL-2"];
const RULE = `\n\n${"=".repeat(79)}\n`;

/** What `npm pack` takes. */
function publishedFiles() {
  const listing = execFileSync("npm", ["pack", "--dry-run", "--json", "--ignore-scripts"], { stdio: "pipe" });
  return JSON.parse(listing)[0].files.map(({ path }) => path);
}

function placeOf(file) {
  if (/^(docs\/|README|CHANGELOG|LICENSE)/.test(file)) return join(DOC, file);
  return file.startsWith("packaging/") ? undefined : join("lib/bootsmith", file);
}

/** Fills the folder `tree`, and gives the Debian packages that its programs need. */
export function stageTree(tree, node, manifest) {
  const put = (path, content, mode) => write(join(tree, path), content, mode);
  const copy = (file, path, mode) => put(path, readFileSync(file), mode);
  // npm's package leaves out the manual's pictures.
  const manual = filesIn("docs").map((name) => join("docs", name));
  for (const file of new Set([...publishedFiles(), ...manual])) if (placeOf(file)) copy(file, placeOf(file));

  const app = join(tree, "lib/bootsmith");
  const modules = installModules(app, node.cpu);
  const notices = [`Node.js ${node.version}\n\n${readFileSync(node.licence, "utf8").trim()}`, ...modules.map(noticeOf)];
  put(`${DOC}/copyright`, readFileSync("packaging/copyright"));
  put(`${DOC}/third-party-licences`, `${notices.join(RULE)}\n`);
  for (const name of GNU_LICENCES) copy(join("/usr/share/common-licenses", name), join(DOC, name));
  modules.forEach(prune);
  removeEmptyFolders(app);
  const files = filesIn(app).map((name) => join(app, name));
  for (const file of files) chmodSync(file, 0o644);

  copy(node.file, "lib/bootsmith/node", 0o755);
  copy("packaging/bootsmith.sh", "bin/bootsmith", 0o755);
  copy("packaging/bootsmith.service", "lib/systemd/system/bootsmith.service");
  copy("packaging/bootsmith.sysusers", "lib/sysusers.d/bootsmith.conf");
  copy("packaging/bootsmith.yaml", "share/bootsmith/bootsmith.yaml");

  const commands = commandsOf(program);
  put("share/man/man1/bootsmith.1", manPage(commands, manifest));
  put("share/bash-completion/completions/bootsmith", bashCompletion(commands));
  put("share/zsh/site-functions/_bootsmith", zshCompletion(commands));
  put("share/fish/vendor_completions.d/bootsmith.fish", fishCompletion(commands));
  return dependenciesOf([node.file, ...files.filter((file) => file.endsWith(".node"))]);
}
