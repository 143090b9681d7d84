// What shows only when `bootsmith` is a process of its own: signals, rivals, and redirected output.
import { once } from "node:events";
import { existsSync, readFileSync, statSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import t from "tap";
import { launch } from "../cli/process.js";
import { BASICS, INSTALL_ALL, serve } from "../support/daemon.js";
import { dhcpClient, ipxe } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";

const MAIN = fileURLToPath(new URL("../../src/cli/main.js", import.meta.url));

const FILES = {
  "bootsmith.yaml": `
data: state
enrollment: closed
networks: [{ interface: lo, range: 127.0.1.1-127.0.9.254, probe: false }]
ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0 }
admin: { listen: "127.0.0.1:0" }
`,
  "site.yaml": INSTALL_ALL,
  "assets/os/vmlinuz": "kernel",
  "assets/os/initrd.img": "initrd",
};

const serveIn = (t, folder, ...flags) => launch(t, ["serve", "--config", join(folder, "bootsmith.yaml"), ...flags]);

async function start(t, folder) {
  const daemon = serveIn(
    t,
    folder,
    "--enrollment",
    "open",
    "--log-level",
    "debug",
    "--apply",
    join(folder, "site.yaml"),
  );
  const { admin, ports } = JSON.parse((await daemon.prints(/^.*"ready"}$/m))[0]);
  const token = readFileSync(join(folder, "state/admin.token"), "utf8").trim();
  return { ...daemon, admin, ports, token, http: `http://127.0.0.1:${ports.http}` };
}

t.test("a daemon keeps its secrets, turns rivals away, and on SIGTERM finishes a download", async (t) => {
  // More than the sockets' buffers hold, so that it is still being sent at the signal.
  const size = 48 * 2 ** 20;
  const folder = folderWith(t, { ...FILES, "assets/big": Buffer.alloc(size) });
  const daemon = await start(t, folder);
  for (const name of ["", "admin.token", "registry.mdb"])
    t.equal(statSync(join(folder, "state", name)).mode & 0o077, 0, name);

  const [second, taken, missing] = await Promise.all([
    serveIn(t, folder).ended,
    serveIn(t, folder, "--data", join(folder, "other"), "--admin-listen", new URL(daemon.admin).host).ended,
    serveIn(t, folder, "--interface", "no-such-nic").ended,
  ]);
  t.match(second, { code: 1, stderr: /^can't use the data folder .*: another Bootsmith is using it.*\n$/ });
  t.match(taken, { code: 1, stderr: /^can't serve the admin API .*: the port is in use.*admin.listen.*\n$/ });
  t.match(missing, { code: 1, stderr: /^--interface: there is no interface no-such-nic. Use one of: .*lo.*\n$/ });
  t.equal(readFileSync(join(folder, "state/admin.url"), "utf8").trim(), daemon.admin);

  const { file } = await (await dhcpClient(t, daemon.ports.dhcp)).lease("02:00:00:00:00:01", ipxe());
  const [ignition, runToken] = /http:\S+\/run\/(\w+)\/ignition/.exec(await (await fetch(file)).text());
  t.same([(await fetch(ignition)).status, (await fetch(`${ignition}x`)).status], [200, 404]);

  const [download] = await once(get(`${daemon.http}/assets/big`), "response");
  daemon.child.kill("SIGTERM");
  await daemon.prints(/"stopping"/);
  const health = await fetch(`${daemon.admin}/healthz`);
  t.equal(health.status, 503);
  t.match(await health.json(), { faults: [{ message: "the daemon is stopping" }] });
  const headers = { authorization: `Bearer ${daemon.token}` };
  t.equal((await fetch(`${daemon.admin}/api/v1/machines`, { headers })).status, 503, "it takes no new request");
  t.equal(await download.reduce((sum, chunk) => sum + chunk.length, 0), size);
  const { code, stdout, stderr } = await daemon.ended;
  t.same([code, stderr], [0, ""]);
  t.equal(
    stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line).msg)
      .at(-1),
    "stopped",
  );
  t.notOk(stdout.includes(runToken) || stdout.includes(daemon.token));
  t.notOk(existsSync(join(folder, "state/admin.url")));
});

t.test("backup and export write nothing into the assets folder through standard output", async (t) => {
  const { data, assets } = (await serve(t, { site: BASICS })).config;
  const redirected = async (file, ...args) => {
    const command = ["/bin/sh", "-c", 'exec "$@" >"$0"', file, process.execPath, MAIN];
    return { ...(await launch(t, [...args, "--data", data], { command }).ended), written: readFileSync(file, "utf8") };
  };
  const [backup, exported, elsewhere] = await Promise.all([
    redirected(join(assets, "site.gz"), "backup", "-"),
    redirected(join(assets, "site.yaml"), "export"),
    redirected(join(data, "site.yaml"), "export"),
  ]);
  for (const result of [backup, exported])
    t.match(result, { code: 1, stderr: /is inside the assets folder/, written: /^$/ });
  t.match(elsewhere, { code: 0, written: /kind: Template/ });
});
