import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { attempt, run } from "./support/command.js";
import { Lab } from "./support/lab.js";
import { copyOfCheckout, NPM } from "./support/package.js";
import { network, serverOnLan } from "./support/site.js";

const FLAGS = ["--install-links", "--no-audit", "--no-fund", "--prefer-offline"];

/** The checkout as it is now, as a repository of its own. */
async function repository(lab: Lab) {
  const folder = await copyOfCheckout(lab);
  const git = (...args) => run(["git", "-c", "user.name=lab", "-c", "user.email=lab@example.org", ...args], folder);
  for (const args of [["init"], ["add", "."], ["commit", "--message=all"]]) await git(...args);
  return folder;
}

/** Installs, runs the demo, and serves an interface with the unit's own command. */
async function tryInstalled(t, lab: Lab, source: string) {
  const prefix = lab.folder("prefix");
  await run([...NPM, "install", "--global", "--prefix", prefix, ...FLAGS, source], prefix);
  const path = `PATH=${join(prefix, "bin")}:${process.env.PATH}`;
  const { lan, server } = await serverOnLan(lab);

  const demo = server.start("demo", [path, "bootsmith", "demo"]);
  const [, admin] = await demo.prints(/(http:\S+)#token=.*Ctrl-C/s);
  t.match(demo.output, /"diskless": Succeeded.*fails hardware profile.*"install": Succeeded/s);
  const get = (file) => server.run(["curl", "--silent", "--fail", "--noproxy", "*", admin + file]);
  for (const file of ["", "dashboard/main.js", "dashboard/lit-html/lit-html.js", "dashboard/frame/frame.css"])
    t.ok(await get(file), file);
  t.equal(await demo.stop(), 0);

  const home = lab.folder("home");
  await server.run([path, "bootsmith", "init", home]);
  writeFileSync(join(home, "bootsmith.yaml"), JSON.stringify({ networks: [{ ...network, probe: false }] }));
  const unit = readFileSync(join(prefix, "lib/node_modules/bootsmith/packaging/bootsmith.service"), "utf8");
  const command = /^ExecStart=(.*)/m
    .exec(unit)[1]
    .replace(/\/(etc|var\/lib)\/bootsmith/g, home)
    .split(" ");
  await run(["chmod", "755", prefix]);
  await run(["chown", "-R", "nobody", home]);
  const capability = `-all,+${/^AmbientCapabilities=CAP_(.*)/m.exec(unit)[1].toLowerCase()}`;
  const confined = [
    "setpriv",
    "--reuid=nobody",
    "--regid=nogroup",
    "--clear-groups",
    "--no-new-privs",
    "--pdeathsig=KILL",
  ];
  const capabilities = ["inh-caps", "ambient-caps", "bounding-set"].map((set) => `--${set}=${capability}`);
  const daemon = server.start("daemon", [path, ...confined, ...capabilities, ...command]);
  await daemon.prints(/"msg":"ready"/);
  const client = await lan.addHost("client");
  const { stderr, stdout } = await client.attempt(["busybox", "udhcpc", "-i", "eth0", "-n", "-q", "-s", "/bin/true"]);
  t.match(stderr + stdout, "lease of 10.77.0.100 obtained");
  t.match(await server.run([path, "bootsmith", "get", "leases", "--data", join(home, "data")]), "10.77.0.100");
  return prefix;
}

t.test("from npm pack: small, and with a unit that systemd accepts", async (t) => {
  const lab = new Lab(t);
  const folder = lab.folder("pack");
  const [{ filename, size, files }] = JSON.parse(
    await run([...NPM, "pack", "--json", "--pack-destination", folder], await repository(lab)),
  );
  t.ok(size < 1_000_000, `${size} bytes`);
  t.same(
    files.map(({ path }) => path).filter((path) => /^(dist\/)?(test|bench)\/|\.ts$/.test(path)),
    [],
  );
  const prefix = await tryInstalled(t, lab, join(folder, filename));

  const unit = join(lab.folder("units"), "bootsmith.service");
  cpSync(join(prefix, "lib/node_modules/bootsmith/packaging/bootsmith.service"), unit);
  // systemd looks for the command where a global install puts it.
  const installed = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount -t tmpfs none /usr/local/sbin && ln -s "$0" /usr/local/sbin && exec "$@"',
    join(prefix, "bin/bootsmith"),
  ];
  t.same(await attempt([...installed, "systemd-analyze", "verify", unit]), { code: 0, stdout: "", stderr: "" });
  t.match(await run(["systemd-analyze", "security", "--offline=true", "--threshold=25", unit]), /exposure level.* OK/);
});

t.test("from a git URL", async (t) => {
  const lab = new Lab(t);
  const url = `git+file://${await repository(lab)}`;
  const prefix = await tryInstalled(t, lab, url);

  const flags = FLAGS.filter((flag) => flag !== "--install-links");
  const linked = await attempt([...NPM, "install", "--global", "--prefix", prefix, ...flags, url], prefix);
  t.match(linked, { code: 1, stderr: /without --install-links. Add that flag/ });
});
