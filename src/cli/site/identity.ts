// A site's name, which must be the same in every checkout of it, and no other site's.
import { execFileSync } from "node:child_process";
import { realpathSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { Option } from "commander";

export const siteOption = (): Option =>
  new Option(
    "--site <name>",
    "the name of the site that these files are (default, for one folder: its git remote and path, else this host and its path)",
  );

function git(folder: string, ...args: string[]): string | undefined {
  try {
    // Under sudo the checkout is another user's. These commands run nothing that its config names.
    const options = ["-c", "safe.directory=*", "-C", folder];
    return execFileSync("git", [...options, ...args], { encoding: "utf8", stdio: ["ignore", "pipe", "ignore"] }).trim();
  } catch {
    return undefined;
  }
}

/** The same by SSH and by HTTPS, and with no password in it. */
export const placeOfRemote = (url: string): string =>
  url
    .replace(/^\w[\w+]*:\/\/(?:[^/]*@)?([^/:]*)(?::\d*)?/, "$1")
    .replace(/^(?:[^/@]*@)?([^/:]+):\/?/, "$1/")
    .replace(/\/?(\.git)?\/*$/, "");

/** Undefined unless the paths are one folder: some of a site's files say nothing of the rest. */
export function siteOf(paths: readonly string[]): string | undefined {
  const [folder] = paths;
  if (folder === undefined || paths.length > 1 || !statSync(folder, { throwIfNoEntry: false })?.isDirectory())
    return undefined;
  const remote = git(folder, "config", "--get", "remote.origin.url");
  const within = remote && git(folder, "rev-parse", "--show-prefix");
  const place =
    remote && within !== undefined ? `${placeOfRemote(remote)}/${within}`.replace(/\/$/, "") : realpathSync(folder);
  // Two teams' hosts, or containers, may well have the same path.
  return place.startsWith("/") ? `${hostname()}:${place}` : place;
}
