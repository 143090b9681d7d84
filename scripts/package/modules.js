// The dependencies in a package: each stays a folder of its own, as npm installs it.
import { execFileSync } from "node:child_process";
import { copyFileSync, existsSync, readdirSync, readFileSync, rmdirSync, rmSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { filesIn } from "./files.js";

const LICENCE = /^(licen[sc]e|copying|copyright|notice)(?!.*\.[cm]?js$)/i;
/** Types, source maps, manuals, what a compiler would need, and builds for musl. */
const UNUSED = /\.([cm]?ts|map|md|markdown|c|cc|cpp|h|hh|inc|S|gypi?|bare)$|(^|\/)\.|musl/;
const UNUSED_FOLDER = /^(tests?|docs?|examples?|benchmarks?|coverage)\//;

/** Installs what the lockfile names for Linux on that CPU. Gives each module's folder and manifest. */
export function installModules(app, cpu) {
  copyFileSync("package-lock.json", join(app, "package-lock.json"));
  const platform = ["--os=linux", `--cpu=${cpu}`, "--libc=glibc"];
  const quietly = ["--ignore-scripts", "--no-bin-links", "--no-audit", "--no-fund", "--loglevel=error"];
  const flags = ["--omit=dev", "--include=optional", "--prefer-offline", "--prefix=.", ...platform, ...quietly];
  execFileSync("npm", ["ci", ...flags], { cwd: app, stdio: ["ignore", 2, 2] });
  const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
  for (const name of ["package-lock.json", "node_modules/.package-lock.json"]) rmSync(join(app, name));

  const isInstalled = (path) => existsSync(join(app, path, "package.json"));
  // npm passes over an optional module that it can't fetch, and the native ones are optional.
  const lacking = Object.entries(packages)
    .filter(
      ([path, entry]) => !entry.dev && entry.os?.includes("linux") && entry.cpu?.includes(cpu) && !isInstalled(path),
    )
    .map(([path]) => path);
  if (lacking.length > 0) throw new Error(`npm couldn't install ${lacking.join(", ")}`);
  return Object.keys(packages)
    .filter((path) => path !== "" && isInstalled(path))
    .map((path) => ({ folder: join(app, path), manifest: JSON.parse(readFileSync(join(app, path, "package.json"))) }));
}

const ownFiles = (folder) => filesIn(folder).filter((name) => !name.startsWith("node_modules/"));

/** A module's name and terms, with every licence file in it, or else what its README says of them. */
export function noticeOf({ folder, manifest: { name, version, license, author } }) {
  if (!license) throw new Error(`${name} names no licence`);
  const files = ownFiles(folder);
  const read = (file) => readFileSync(join(folder, file), "utf8").trim();
  const texts = files.filter((file) => LICENCE.test(basename(file))).map((file) => `[${file}]\n\n${read(file)}`);
  const readme = files.find((file) => /^readme/i.test(file));
  const section = readme && /^#+ *licen[sc]e[^]*/im.exec(read(readme))?.[0];
  const heading = `${name} ${version}\nLicence: ${license}${author ? `\nAuthor: ${author.name ?? author}` : ""}`;
  return [heading, ...(texts.length > 0 ? texts : [section ?? "It comes with no licence file."])].join("\n\n");
}

/** Removes what never runs. A module under the LGPL stays whole, with its source. */
export function prune({ folder, manifest }) {
  if (manifest.license.startsWith("LGPL")) return;
  for (const name of ownFiles(folder))
    if (UNUSED.test(name) || UNUSED_FOLDER.test(name) || LICENCE.test(basename(name))) rmSync(join(folder, name));
}

export function removeEmptyFolders(root) {
  for (const name of readdirSync(root, { recursive: true }).sort().reverse()) {
    const path = join(root, name);
    if (statSync(path).isDirectory() && readdirSync(path).length === 0) rmdirSync(path);
  }
}
