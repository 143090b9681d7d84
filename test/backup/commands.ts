import { gunzipSync } from "node:zlib";
import { runInProcess } from "../cli/in-process.js";

/** Runs a command against a site's daemon. */
export const runOn = (site, ...args) => runInProcess([...args, "--data", site.config.data]);

export const restoreInto = (data, file, ...flags) => runInProcess(["restore", file, "--data", data, ...flags]);

export const download = ({ daemon }, path, options = {}) =>
  fetch(`${daemon.adminUrl}/api/v1/${path}`, { headers: { authorization: `Bearer ${daemon.token}` }, ...options });

export const backupOf = async (site) => Buffer.from(await (await download(site, "backup")).arrayBuffer());

export const linesOf = (backup) =>
  String(gunzipSync(backup))
    .trimEnd()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Without indexes, and without what a daemon writes merely by running, or by being backed up. */
export const entriesOf = (backup) =>
  linesOf(backup)
    .slice(1, -1)
    .filter(([key]) => !/^(clock\/|daemon-address\/|timeline\/|audit\/|\w+\.)/.test(key));
