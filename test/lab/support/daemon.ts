import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { ADMIN_TOKEN_FILE, ADMIN_URL_FILE } from "../../../src/daemon/data-files.js";
import { parseKind, pluralOf } from "../../../src/resources/kinds.js";
import type { Host } from "./host.js";
import { projectRoot } from "./paths.js";

export const bootsmithCommand = (root = projectRoot) => [process.execPath, join(root, "dist/src/cli/main.js")];

type Options = {
  /** The configuration file's fields. `data` and `assets` default to new folders, and `discovery.build` to false. */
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
  const flags = [
    "--config",
    write("bootsmith.yaml", stringify({ discovery: { build: false }, ...config, data, assets })),
  ];
  if (site) flags.push("--apply", write("site.yaml", site));

  const program = host.start("bootsmith serve", [...bootsmithCommand(), "serve", ...flags]);
  await program.prints(/"msg":"ready"/);

  const [url, token] = [ADMIN_URL_FILE, ADMIN_TOKEN_FILE].map((name) => readFileSync(join(data, name), "utf8").trim());

  /** Gives the JSON that `/api/v1/PATH` answers, and throws unless that is a success. */
  async function api(method: string, path: string, body?: unknown) {
    // The admin API listens on the host's own loopback, which the test's process can't reach.
    const curl = ["curl", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--oauth2-bearer", token];
    if (body !== undefined) curl.push("--json", JSON.stringify(body));
    return JSON.parse(await host.run([...curl, "--request", method, `${url}/api/v1/${path}`]));
  }

  async function list(kinds: string, after = "") {
    const { items, next } = await api("GET", `${kinds}${after && `?after=${encodeURIComponent(after)}`}`);
    return next ? [...items, ...(await list(kinds, next))] : items;
  }

  return {
    program,
    data,
    api,
    list,
    get: (kind: string, name: string) => api("GET", `${pluralOf(parseKind(kind))}/${encodeURIComponent(name)}`),
    cli: (...args: string[]) => host.run([...bootsmithCommand(), ...args, "--data", data]),
    /** Once `program` has ended: a new daemon with the same configuration and data. It applies no site. */
    startAgain: () => startDaemon(host, { config: { ...config, data, assets } }),
  };
}
