// Sites too large for `npm test`. The daemon is in this process, on loopback, and the commands are processes.
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chownSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import t from "tap";
import { readSite } from "../../src/cli/site/files.js";
import { download } from "../backup/commands.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";

const NOBODY = 65534;
const MACHINES = process.env.LONG ? 99_000 : 2000;
const MAIN = fileURLToPath(new URL("../../src/cli/main.js", import.meta.url));
t.setTimeout(600_000);

const bootsmith = (heapMiB, ...args) =>
  promisify(execFile)(process.execPath, [`--max-old-space-size=${heapMiB}`, MAIN, ...args], { maxBuffer: 2 ** 27 });

t.test("a large site is backed up and exported while it gives leases, and is restored in a small heap", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const macOf = (number) => `02:${number.toString(16).padStart(10, "0").match(/../g).join(":")}`;
  for (let first = 0; first < MACHINES; first += 1000) {
    const numbers = Array.from({ length: 1000 }, (_, at) => first + at);
    await site.apply(
      numbers.map((n) => ({ kind: "Machine", name: `m${n}`, macs: [macOf(n)], provisioned: n % 2 === 0 })),
    );
  }
  const folder = folderWith(t);
  const [file, data, into] = ["backup", "data", "export"].map((name) => join(folder, name));
  const whileServing = async (what, running) => {
    const began = performance.now();
    let [done, longest, leases] = [false, 0, 0];
    const ended = running.finally(() => (done = true));
    for (; !done && leases < 50_000; leases++) {
      const asked = performance.now();
      if (!(await site.dhcp.lease(nthMac(1 + (leases % 50))))) t.fail("a lease wasn't given");
      longest = Math.max(longest, performance.now() - asked);
    }
    await ended;
    const took = ((performance.now() - began) / 1000).toFixed(1);
    t.comment(
      `figure: ${what} of ${MACHINES} machines: ${took} s; slowest of ${leases} leases ${longest.toFixed(0)} ms`,
    );
  };
  await whileServing("backup", bootsmith(64, "backup", file, "--data", site.config.data));
  await whileServing("export", bootsmith(512, "export", "--into", into, "--data", site.config.data));
  t.comment(`figure: the backup has ${statSync(file).size} bytes, and the export ${readdirSync(into).length} files`);
  t.equal((await readSite([into])).length, MACHINES + 4);

  mkdirSync(data);
  chownSync(data, NOBODY, NOBODY);
  const { stdout } = await bootsmith(192, "restore", file, "--data", data);
  t.ok(Number(/Machines: (\d+)/.exec(stdout)[1]) >= MACHINES);
  t.same(
    readdirSync(data).map((name) => statSync(join(data, name)).uid),
    [NOBODY, NOBODY, NOBODY],
    "root restores for the folder's owner",
  );
});

t.test(
  "a client that leaves gives up its snapshot, and one that stalls doesn't keep the daemon from stopping",
  async (t) => {
    const site = await serve(t);
    // More than the sockets between the two can hold.
    for (let n = 0; n < 8; n++)
      await site.apply({
        kind: "Template",
        name: `t${n}`,
        format: "text",
        body: randomBytes(3 * 2 ** 20).toString("base64"),
      });
    const stall = async () => {
      const { adminUrl, token } = site.daemon;
      const request = get(`${adminUrl}/api/v1/backup`, { headers: { authorization: `Bearer ${token}` }, agent: false });
      const [response] = await once(request, "response");
      t.teardown(() => request.destroy());
      return response.on("error", () => undefined);
    };
    const stalled = await Promise.all([stall(), stall(), stall(), stall()]);
    t.match(await (await download(site, "export")).json(), { message: /limit of 4 backups and exports/ });
    stalled[0].destroy();
    await eventually(async () => (await stall()).statusCode === 200);
    await site.restart();
    t.equal((await site.get("templates/t0")).name, "t0");
  },
);
