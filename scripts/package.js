// Builds a .deb and a tarball that hold Node and every dependency. It needs Debian or Ubuntu, and readelf.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { Command, Option } from "commander";
import { buildDeb } from "./package/deb.js";
import { ARCHITECTURES, inspectNode } from "./package/node.js";
import { stageTree } from "./package/tree.js";

const command = new Command("npm run package --")
  .requiredOption("--out <dir>", "where to write the .deb and the tarball")
  .addOption(
    new Option("--arch <name>", "the architecture (default: that of Node)").choices(Object.keys(ARCHITECTURES)),
  )
  .option("--node <file>", "bin/node in an unpacked release of Node (default: the running one)")
  .parse();
const flags = command.opts();
// npm runs scripts in the project's folder.
const fromCaller = (path) => resolve(process.env.INIT_CWD ?? ".", path);
const out = fromCaller(flags.out);
const nodeFile = flags.node === undefined ? process.execPath : fromCaller(flags.node);

process.chdir(join(import.meta.dirname, ".."));
process.umask(0o022);
const manifest = JSON.parse(readFileSync("package.json", "utf8"));
const scratch = mkdtempSync(join(tmpdir(), "bootsmith-package-"));
// Ctrl-C then ends only the program that is being waited for, and the scratch folder is still removed.
process.on("SIGINT", () => (process.exitCode = 130));
try {
  const node = inspectNode(nodeFile, flags.arch, manifest.engines.node);
  mkdirSync(out, { recursive: true });
  const name = `bootsmith-${manifest.version}-linux-${node.arch}`;
  const tree = join(scratch, name);
  const depends = stageTree(tree, node, manifest);

  const tarball = join(out, `${name}.tar.gz`);
  const asRoot = ["--owner=root:0", "--group=root:0"];
  execFileSync("tar", ["--create", "--gzip", "--sort=name", ...asRoot, "--file", tarball, "-C", scratch, name]);
  console.log(tarball);
  console.log(buildDeb(tree, join(scratch, "deb"), out, { manifest, arch: node.arch, depends }));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
