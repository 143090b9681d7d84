// Which shared libraries a program needs, and so which Debian packages.
import { execFileSync } from "node:child_process";
import semver from "semver";

/** Every Debian and Ubuntu has these under the same names. */
const PACKAGES = {
  libc6: /^(lib(c|m|dl|rt|util|pthread)|ld-linux-[\w-]+)\.so\.\d$/,
  "libstdc++6": /^libstdc\+\+\.so\.6$/,
  "libgcc-s1": /^libgcc_s\.so\.1$/,
  libatomic1: /^libatomic\.so\.1$/,
};
/** The release of GCC that brought each version of libstdc++'s symbols. */
const GCC = { "3.4.29": "11", "3.4.30": "12", "3.4.31": "13.1", "3.4.32": "13.2", "3.4.33": "14", "3.4.34": "15" };

const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, found]) => found);
const newest = (versions) => versions.toSorted((a, b) => semver.compare(semver.coerce(a), semver.coerce(b))).at(-1);

/** Reads an ELF file of any architecture. It throws if the file needs a library that the package can't depend on. */
export function readElf(file) {
  const flags = ["--wide", "--file-header", "--dynamic", "--version-info"];
  const options = { encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 26, env: { ...process.env, LC_ALL: "C" } };
  const text = execFileSync("readelf", [...flags, file], options);
  const packageOf = (library) => Object.keys(PACKAGES).find((name) => PACKAGES[name].test(library));
  const libraries = captures(text, /\(NEEDED\).*\[(.*)\]/g);
  const others = libraries.filter((library) => !packageOf(library));
  if (others.length > 0)
    throw new Error(`${file} needs ${others.join(", ")}, which the package neither holds nor depends on`);
  return {
    machine: /Machine: +(.*)/.exec(text)[1],
    packages: libraries.map(packageOf),
    glibc: captures(text, /Name: GLIBC_([\d.]+)/g),
    glibcxx: captures(text, /Name: GLIBCXX_([\d.]+)/g),
  };
}

/** As a .deb's Depends has them. */
export function dependenciesOf(files) {
  const elves = files.map(readElf);
  const all = (key) => elves.flatMap((elf) => elf[key]);
  const glibcxx = newest([...all("glibcxx"), Object.keys(GCC)[0]]);
  if (!GCC[glibcxx]) throw new Error(`add the GCC that brought GLIBCXX_${glibcxx} to ${import.meta.filename}`);
  const floors = { libc6: newest(all("glibc")), "libstdc++6": GCC[glibcxx] };
  return [...new Set(all("packages"))].sort().map((name) => (floors[name] ? `${name} (>= ${floors[name]})` : name));
}
