// The Node that goes into a package. It is read and never run, since it may be for another architecture.
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import semver from "semver";
import { readElf } from "./libraries.js";

/** By Debian's names: what npm and readelf call each. */
export const ARCHITECTURES = {
  amd64: { cpu: "x64", machine: "Advanced Micro Devices X86-64" },
  arm64: { cpu: "arm64", machine: "AArch64" },
};
/** From bin/node, in a release and in NodeSource's package. */
const LICENCE_PLACES = ["../../LICENSE", "../../share/doc/nodejs/LICENSE"];
const SOURCE_URL = "https://nodejs.org/download/release/v";

/** Node holds the address of its own source, for `process.release`. */
function versionOf(file) {
  const bytes = readFileSync(file);
  const start = bytes.indexOf(SOURCE_URL) + SOURCE_URL.length;
  return semver.valid(bytes.toString("latin1", start, start + 16).split("/")[0]);
}

function inspect(file, wanted, range) {
  const { machine } = readElf(file);
  const arch = Object.keys(ARCHITECTURES).find((name) => ARCHITECTURES[name].machine === machine);
  if (!arch || arch !== (wanted ?? arch))
    throw new Error(`${file} is for ${arch ?? machine}, not ${wanted ?? Object.keys(ARCHITECTURES).join(" or ")}`);
  const version = versionOf(file);
  if (!version) throw new Error(`${file} isn't a release of Node`);
  if (!semver.satisfies(version, range)) throw new Error(`${file} is Node ${version}, and Bootsmith needs ${range}`);
  const places = LICENCE_PLACES.map((place) => join(file, place));
  const licence = places.find((place) => existsSync(place));
  if (!licence) throw new Error(`Node's licence must go into the package, and isn't at ${places.join(" or ")}`);
  return { file, arch, cpu: ARCHITECTURES[arch].cpu, version, licence };
}

/** Throws unless the file is a Node in `range` that needs only the C and C++ libraries, and is for `wanted` if that is given. */
export function inspectNode(file, wanted, range) {
  try {
    return inspect(realpathSync(file), wanted, range);
  } catch (error) {
    const cpu = ARCHITECTURES[wanted]?.cpu ?? "ARCH";
    const remedy = `Unpack node-VERSION-linux-${cpu}.tar.xz from nodejs.org, and name its bin/node with --node`;
    // A program that is missing here is readelf, and no fault of Node's.
    if (error.syscall?.startsWith("spawn")) throw new Error("readelf is needed: install binutils", { cause: error });
    throw new Error(`${error.message.trim()}.\n${remedy}.`, { cause: error });
  }
}
