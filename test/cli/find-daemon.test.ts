import { once } from "node:events";
import { chmodSync, linkSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { pino } from "pino";
import t from "tap";
import { send } from "../../src/cli/client/send.js";
import { addRunEntry } from "../../src/daemon/run-entry.js";
import { INSTALL_ALL, serve } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";
import { runInProcess } from "./in-process.js";

const WORKS = { code: 0, stdout: /^all /m };

/** Starts something that reads the name of its run folder from the environment. */
async function withRunFolder<R>(folder: string, start: () => Promise<R>) {
  const { env } = process;
  Object.defineProperty(process, "env", { value: { BOOTSMITH_RUN_DIR: folder } });
  return start().finally(() => Object.defineProperty(process, "env", { value: env }));
}

/** A run folder, with a way to list a test's daemon in it and to run commands that look there. */
function runFolder(t) {
  const [folder, elsewhere] = [folderWith(t), folderWith(t)];
  const logs = [];
  const log = pino({}, { write: (line) => logs.push(JSON.parse(line).msg) });
  return {
    folder,
    logs,
    async list({ config: { data }, daemon }) {
      const tokens = { admin: daemon.token, viewer: readFileSync(join(data, "viewer.token"), "utf8").trim() };
      const about = () => ({ data, url: daemon.adminUrl, pid: process.pid });
      const remove = await withRunFolder(folder, () => addRunEntry(about, tokens, log));
      t.teardown(remove);
      return remove;
    },
    run: (words, cwd = elsewhere, env = {}) =>
      runInProcess(words.split(" "), { cwd, env: { BOOTSMITH_RUN_DIR: folder, ...env } }),
  };
}

/** A port that records whatever it is sent. */
async function eavesdropper(t) {
  const heard = [];
  const server = createServer((socket) => socket.on("data", (bytes) => heard.push(String(bytes)) && socket.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close());
  return { heard, server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

t.test("commands find the listed daemon, past a dead one's folder, and never guess between two", async (t) => {
  const { folder, list, run } = runFolder(t);
  const site = await withRunFolder(folder, () => serve(t, { site: INSTALL_ALL }));
  t.match(await run("get rules"), { code: 4, stderr: "no daemon answers on this host" }, "port 0 isn't listed");
  const remove = await list(site);
  t.match(await run("get rules"), WORKS);
  t.match(await run(`get rules --server ${site.daemon.adminUrl}`), WORKS);
  t.match(await run("doctor"), { stdout: /^ok +daemon +Bootsmith \S+ is running/ });
  t.match(await run("get rules", undefined, { BOOTSMITH_TOKEN: "wrong" }), { stderr: "has another admin token" });
  const viewer = readFileSync(join(site.config.data, "viewer.token"), "utf8");
  t.equal((await run("dashboard --viewer")).stdout, `${site.daemon.adminUrl}/#token=${viewer}`);
  t.equal(statSync(join(folder, readdirSync(folder)[0], "tokens")).mode & 0o777, 0o600);

  const { heard, url } = await eavesdropper(t);
  const dead = folderWith(t, { "data/admin.url": url, "data/admin.token": "secret", "data/daemon.lock": "" });
  t.match(await run("get rules", dead), WORKS);
  t.match(await run("get rules --data data", dead), { code: 4, stderr: `for the data folder ${dead}/data` });
  t.match(await run(`get rules --server ${url}`), { code: 1, stderr: "can't read the admin token" });
  t.same(heard, [], "no token goes to the port that a dead daemon left");

  const other = await serve(t);
  const removeOther = await list(other);
  const { code, stderr } = await run("get rules");
  t.equal(code, 1);
  for (const { config } of [site, other]) t.match(stderr, `--data ${config.data} `);
  t.match(await run(`get rules --data ${site.config.data}`), WORKS);
  t.match(await run("get rules", dirname(site.config.data)), WORKS, "./data decides");
  remove();
  removeOther();
  t.same(readdirSync(folder), []);
});

t.test("a dead entry is passed over and then removed, and a folder that others can write isn't used", async (t) => {
  const { folder, list, logs, run } = runFolder(t);
  const site = await serve(t, { site: INSTALL_ALL });
  const remove = await list(site);
  const entry = join(folder, readdirSync(folder)[0]);
  mkdirSync(`${entry}x`);
  chmodSync(`${entry}x`, 0o755);
  linkSync(join(entry, "about"), join(`${entry}x`, "about"));
  remove();
  t.match(await run("get rules"), { code: 4, stderr: "no daemon answers on this host" });
  await list(site);
  t.equal(readdirSync(folder).length, 1);
  t.match(await run("get rules"), WORKS);

  chmodSync(folder, 0o777);
  t.match(await run("get rules"), { code: 4 });
  await list(site);
  t.match(logs, [/^can't list this daemon in .*writable by nobody else/]);

  const copy = folderWith(t);
  writeFileSync(join(copy, "admin.url"), site.daemon.adminUrl);
  writeFileSync(join(copy, "admin.token"), site.daemon.token);
  t.match(await run(`get rules --data ${copy}`), WORKS, "a copy of the two files still serves as --data");
});

t.test("nothing is sent if the daemon has gone by the time that its port takes the connection", async (t) => {
  const { heard, server, url } = await eavesdropper(t);
  const closed = once(server, "connection").then(([socket]) => once(socket, "close"));
  const sending = send({ url, isRunning: async () => false }, "/", { headers: { authorization: "secret" } });
  await t.rejects(sending, { message: "it has just stopped" });
  await closed;
  t.same(heard, []);
});
