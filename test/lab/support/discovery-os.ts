import { createHash } from "node:crypto";
import { chmodSync, cpSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { cached } from "./cache.js";
import { run } from "./command.js";
import { projectRoot } from "./paths.js";

const AS_NOBODY = ["setpriv", "--reuid", "nobody", "--regid", "nogroup", "--clear-groups"];

/** These decide when an image is built, and have no say in what it holds. */
const FOR_THE_DAEMON = ["builder.ts", "build-process.ts", "build-child.ts", "need.ts"];

const sources = () => [
  ...readdirSync(join(projectRoot, "src/discovery"))
    .filter((name) => !FOR_THE_DAEMON.includes(name))
    .map((name) => `src/discovery/${name}`),
  ...["src/cli/commands/discovery.ts", "agent/init.sh", "agent/dhcp-hook.sh"],
];

/** An assets folder with discovery/ARCH/{vmlinuz,initrd.img}, built from Debian's archive by the real command, run by `nobody`. */
export async function discoveryOs(arch: "x86_64" | "arm64"): Promise<string> {
  const digest = createHash("sha256");
  for (const source of sources()) digest.update(readFileSync(join(projectRoot, source)));

  return cached(`discovery-os-${arch}-${digest.digest("hex").slice(0, 12)}`, async (folder) => {
    // The checkout may be where only root can read it.
    const home = mkdtempSync(join(tmpdir(), "bootsmith-lab-discovery-"));
    try {
      await run(["cp", "-R", "--parents", "package.json", "dist/src", "agent", "ipxe", home], projectRoot);
      const mount = 'mkdir node_modules && mount --bind -o ro "$0" node_modules && exec "$@"';
      const withModules = ["unshare", "--mount", "sh", "-c", mount, join(projectRoot, "node_modules")];
      chmodSync(home, 0o777);
      const foreign = (process.arch === "arm64") !== (arch === "arm64");
      const build = ["dist/src/cli/main.js", "discovery", "build", "--assets", "assets"];
      await run([...withModules, ...AS_NOBODY, process.execPath, ...build, ...(foreign ? ["--arch", arch] : [])], home);
      cpSync(join(home, "assets"), folder, { recursive: true });
    } finally {
      rmSync(home, { recursive: true, force: true });
    }
  });
}
