// The program behind `fetchPackageFiles`.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../assets/disk-file.js";
import { DebianArchive } from "./archive.js";
import type { FetchTask, PackageFiles } from "./packages.js";
import { workForParent } from "./subprocess.js";

await workForParent<FetchTask>(
  ({ scratch }) => [scratch],
  async ({ arch, wanted, settings, scratch }, reporter) => {
    const archive = await DebianArchive.open(arch, { settings, scratch, ...reporter });
    const root = join(scratch, "root");
    const packages: Record<string, PackageFiles> = {};
    for (const [name, paths] of Object.entries(wanted)) {
      const { version } = archive.find(name);
      if (paths.length > 0) await archive.unpack([name], root);
      const files: Record<string, Uint8Array> = {};
      for (const path of paths) {
        const bytes = await unlessMissing(readFile(join(root, join("/", path))), ["ENOENT", "ENOTDIR", "EISDIR"]);
        if (!bytes) throw new Error(`Debian's ${name} ${version} for ${arch} has no file ${path}`);
        files[path] = bytes;
      }
      packages[name] = { version, files };
    }
    return packages;
  },
);
