import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import type { Host } from "./host.js";
import { projectRoot } from "./paths.js";

export const bootsmithCommand = (root = projectRoot) => [process.execPath, join(root, "dist/src/cli/main.js")];

type Options = {
  /** The configuration file's fields. `data` and `assets` default to new folders. */
  config: { data?: string; assets?: string; [field: string]: unknown };
  /** YAML documents to apply at start. */
  site?: string;
};

/** Runs `bootsmith serve` on a host, and resolves once it serves. */
export async function startDaemon(host: Host, { config, site }: Options) {
  const { lab } = host;
  const folder = lab.folder("daemon");
  const write = (name: string, text: string) => {
    writeFileSync(join(folder, name), text);
    return join(folder, name);
  };
  const { data = lab.folder("data"), assets = lab.folder("assets") } = config;
  const flags = ["--config", write("bootsmith.yaml", stringify({ ...config, data, assets }))];
  if (site) flags.push("--apply", write("site.yaml", site));

  const program = host.start("bootsmith serve", [...bootsmithCommand(), "serve", ...flags]);
  await program.prints(/"msg":"ready"/);

  // The admin API listens on the host's own loopback, which the test's process can't reach.
  const cli = (...args: string[]) => host.run([...bootsmithCommand(), ...args, "--data", data]);
  const json = async (...args: string[]) => JSON.parse(await cli("get", ...args, "-o", "json"));
  return {
    program,
    data,
    cli,
    get: (kind: string, name: string) => json(kind, name),
    list: async (kinds: string) => (await json(kinds)).items,
  };
}
