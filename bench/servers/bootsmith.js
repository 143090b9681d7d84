import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ADMIN_TOKEN_FILE } from "../../dist/src/daemon/data-files.js";
import { bootsmithCommand } from "../../dist/test/lab/support/daemon.js";
import { POOL, SERVER } from "../rig.js";
import { launch } from "./process.js";

export const HTTP_PORT = 8080;
const ADMIN = `${SERVER}:8081`;

/** Runs `bootsmith serve`, and doesn't wait for it. `data` is the folder of an earlier one. */
export function launchBootsmith(rig, { site, store, data = rig.lab.folder("data") } = {}) {
  const folder = rig.lab.folder("bootsmith");
  const flag = (name, text) => {
    writeFileSync(join(folder, `${name}.yaml`), text);
    return [`--${name}`, join(folder, `${name}.yaml`)];
  };
  const config = {
    data,
    assets: rig.assets,
    discovery: { build: false },
    networks: [{ interface: "eth0", range: `${POOL.first}-${POOL.last}`, router: SERVER, probe: false }],
    admin: { listen: ADMIN },
    store,
    limits: { machines: 1_000_000 },
  };
  const flags = [...flag("config", JSON.stringify(config)), ...(site ? flag("apply", site) : [])];
  const [node, main] = bootsmithCommand();
  if (rig.profiles) mkdirSync(rig.profiles, { recursive: true });
  const command = [node, ...rig.nodeOptions, main, "serve", ...flags];
  const server = launch(rig, "Bootsmith", command, { folder, cwd: rig.profiles });

  let token;
  async function api(method, path, body) {
    token ??= readFileSync(join(data, ADMIN_TOKEN_FILE), "utf8").trim();
    const [type, text] = typeof body === "string" ? ["yaml", body] : ["json", JSON.stringify(body)];
    const headers = { authorization: `Bearer ${token}`, ...(body && { "content-type": `application/${type}` }) };
    const response = await fetch(`http://${ADMIN}/api/v1/${path}`, { method, headers, body: text });
    if (!response.ok) throw new Error(`${method} ${path} answered ${response.status}: ${await response.text()}`);
    return response.json();
  }

  /** How many resources there are of a kind, of those that `fits`. */
  async function count(plural, fits = () => true) {
    let total = 0;
    for (let query = ""; query !== undefined;) {
      const { items, next } = await api("GET", plural + query);
      total += items.filter(fits).length;
      query = next && `?after=${encodeURIComponent(next)}`;
    }
    return total;
  }

  return { ...server, data, api, count };
}

export async function startBootsmith(rig, options) {
  const server = launchBootsmith(rig, options);
  await server.ready((output) => output.includes('"msg":"ready"'));
  return server;
}
