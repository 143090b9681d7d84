import { runInProcess } from "../cli/in-process.js";

/** Runs a line of words against the daemon, with the admin token unless another is given. */
export const commandsOn =
  ({ daemon }, token = daemon.token, more = {}) =>
  (line, { env = {}, ...options } = {}) =>
    runInProcess(typeof line === "string" ? line.split(" ") : line, {
      ...more,
      ...options,
      env: { BOOTSMITH_SERVER: daemon.adminUrl, BOOTSMITH_TOKEN: token, ...more["env"], ...env },
    });

export const tokenOf = async (site, name, role) => (await site.api("POST", "tokens", { name, role })).body.token;

export const bearing = (token) => ({ authorization: `Bearer ${token}` });

export async function auditOf(site) {
  const entries = [];
  for (let after = ""; after !== undefined;) {
    const { items, next } = await site.get(`audit${after && `?after=${after}`}`);
    entries.push(...items);
    after = next;
  }
  return entries;
}
