// Data that the release at commit 340af6d wrote, which never changes. Each folder under format-1/ has one site's data
// file and backup, and in answers.json.gz what that release said of it: its listings, and for each machine's role its
// logs, configs, live URLs, and what a netboot then got. `states` also has an export, and `quarantine` is on a proxy network.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";
import { serveDiscovery } from "../support/agent.js";
import { folderWith } from "../support/folder.js";

export const storedPath = (name) => fileURLToPath(new URL(`../../../test/backup/format-1/${name}`, import.meta.url));
export const unzipped = (name) => gunzipSync(readFileSync(storedPath(`${name}.gz`)));

export const answersOf = (site) => JSON.parse(String(unzipped(`${site}/answers.json`)));
export const folderOf = (t, site) => folderWith(t, { "registry.mdb": unzipped(`${site}/registry.mdb`) });

const SETTINGS = {
  states: { config: { enrollment: "approve" } },
  quarantine: { network: { mode: "proxy" } },
};

/** A daemon with that site's settings and no data. Its clock says the time at which the site was stored. */
export async function serveLike(t, name) {
  const site = await serveDiscovery(t, "", { assets: { "os/live": "live" }, ...SETTINGS[name] });
  await site.daemon.close();
  site.advance(Date.parse(answersOf(name).time) - Date.now());
  return site;
}
