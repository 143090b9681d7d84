import { cpSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { run } from "./command.js";
import type { Lab } from "./lab.js";
import { projectRoot } from "./paths.js";

/** This may be run by npm, whose settings for the checkout aren't a user's. */
export const NPM = [
  "env",
  ...Object.keys(process.env)
    .filter((name) => /^npm_(package|lifecycle|config_(local_)?prefix)/.test(name))
    .flatMap((name) => ["-u", name]),
  "npm",
];

/** The checkout's own files as they are now, in a new folder. */
export async function copyOfCheckout(lab: Lab) {
  const folder = lab.folder("checkout");
  const listed = await run(
    ["git", "-c", "safe.directory=*", "ls-files", "-z", "--cached", "--others", "--exclude-standard"],
    projectRoot,
  );
  for (const file of listed.split("\0").filter((file) => file && existsSync(join(projectRoot, file))))
    cpSync(join(projectRoot, file), join(folder, file), { preserveTimestamps: true });
  return folder;
}

/** Runs `npm run package`, for the checkout or for a copy that has another version. */
export async function buildPackage(lab: Lab, out: string, version?: string) {
  let checkout = projectRoot;
  if (version) {
    checkout = await copyOfCheckout(lab);
    symlinkSync(join(projectRoot, "node_modules"), join(checkout, "node_modules"));
    cpSync(join(projectRoot, "dist"), join(checkout, "dist"), { recursive: true });
    await run([...NPM, "pkg", "set", `version=${version}`], checkout);
  }
  // xz, dpkg's default, takes a minute longer.
  const quickly = ["env", "DPKG_DEB_COMPRESSOR_TYPE=zstd"];
  const printed = await run(
    [...quickly, ...NPM, "run", "--silent", "package", "--", "--out", out],
    checkout,
    1_800_000,
  );
  const [tarball, deb] = printed.trim().split("\n");
  return { tarball, deb };
}
