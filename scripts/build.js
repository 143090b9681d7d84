// Installs the dependencies if they are missing or out of date, then compiles whatever changed into dist/.
// With --tests the tests are compiled too. Types are checked by `npm run typecheck`, not here.
import { execFileSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";

process.chdir(join(import.meta.dirname, ".."));

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const filesIn = (folder) =>
  existsSync(folder) ? readdirSync(folder, { recursive: true }).map((name) => join(folder, name)) : [];

// To prepare a git URL, npm runs a second npm in a temporary clone. That one inherits --global, and so replaces the folder
// that the first is filling with a link to the clone. Without this, npm would report success.
const globalFolder = join(process.env.npm_config_global_prefix ?? "", "lib/node_modules/bootsmith");
if (process.env._PACOTE_NO_PREPARE_ && existsSync(globalFolder) && realpathSync(globalFolder) === process.cwd()) {
  console.error("npm can't install this git URL globally without --install-links. Add that flag, and run it again.");
  process.exit(1);
}

if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  console.error("Installing dependencies...");
  // Native modules arrive prebuilt, so no install script is needed.
  const flags = ["--include=dev", "--ignore-scripts", "--no-audit", "--no-fund"];
  // `npm install --global` of a git URL runs this script, and passes its own settings down.
  execFileSync("npm", ["ci", ...flags, "--global=false", "--prefix=."], { stdio: ["ignore", 2, 2] });
}

const folders = ["src", "dashboard", ...(process.argv.includes("--tests") ? ["test"] : [])];
const outputOf = (source) => join("dist", source.replace(/ts$/, "js"));
const sources = folders.flatMap(filesIn).filter((file) => /(?<!\.d)\.ts$/.test(file));
const outputs = new Set(sources.map(outputOf));
for (const file of folders.flatMap((folder) => filesIn(join("dist", folder))))
  if (file.endsWith(".js") && !outputs.has(file)) rmSync(file);

const configured = Math.max(modified("tsconfig.json"), modified("package-lock.json"));
const stale = sources.filter((source) => modified(outputOf(source)) < Math.max(modified(source), configured));
if (stale.length > 0) {
  console.error("Building...");
  const { default: ts } = await import("typescript");
  // A file that is compiled alone doesn't see the `type` in package.json.
  const compilerOptions = { ...JSON.parse(readFileSync("tsconfig.json", "utf8")).compilerOptions, module: "esnext" };
  for (const fileName of stale) {
    const options = { fileName, compilerOptions, reportDiagnostics: true };
    const { outputText, diagnostics } = ts.transpileModule(readFileSync(fileName, "utf8"), options);
    if (diagnostics.length > 0) {
      console.error(ts.formatDiagnostics(diagnostics, ts.createCompilerHost({})));
      process.exit(1);
    }
    mkdirSync(dirname(outputOf(fileName)), { recursive: true });
    writeFileSync(outputOf(fileName), outputText);
  }
  chmodSync("dist/src/cli/main.js", 0o755);
}
