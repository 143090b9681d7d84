import { readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { bootsmithCommand } from "./support/daemon.js";
import { serveDebianArchive, WITHOUT_LOADERS } from "./support/debian-archive.js";
import type { Host } from "./support/host.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";
import { network, serverOnLan } from "./support/site.js";
import { until } from "./support/wait.js";

const SITE = ["--interface", "eth0", "--range", network.range, "--apply", join(projectRoot, "starter/site.yaml")];

/** A server whose site needs the discovery OS, and whose config has the fields that `archive` gives. */
async function serverWith(lab: Lab, archive: (server: Host) => Promise<object>, prefix: string[] = []) {
  const { lan, server } = await serverOnLan(lab);
  const [data, assets, scratch] = ["data", "assets", "tmp"].map((name) => lab.folder(name));
  const config = join(lab.folder("config"), "bootsmith.yaml");
  writeFileSync(config, JSON.stringify(await archive(server)));
  const flags = [...SITE, "--config", config, "--assets", assets, "--data", data];
  return {
    ...{ lan, server, assets, scratch },
    serve: () => server.start("daemon", [`TMPDIR=${scratch}`, ...prefix, ...bootsmithCommand(), "serve", ...flags]),
    doctor: async (...more) =>
      (await server.attempt([...prefix, ...bootsmithCommand(), "doctor", "--data", data, ...more])).stdout,
  };
}

t.test("a daemon leases addresses while it builds, and a build ends with its daemon however that ends", async (t) => {
  const lab = new Lab(t);
  const { lan, server, assets, scratch, serve, doctor } = await serverWith(lab, serveDebianArchive);
  const image = join(assets, "discovery/x86_64");
  const isUnpacking = () => readdirSync(scratch).some((name) => readdirSync(join(scratch, name)).includes("root"));
  const processes = async () => (await server.run(["ip", "netns", "pids", server.namespace])).trim().split("\n").length;

  for (const signal of ["SIGTERM", "SIGKILL"] as const) {
    const daemon = serve();
    await daemon.until("packages to be unpacked", isUnpacking);
    await daemon.stop(signal);
    await until("only the archive, and the process that lists them, to be left", async () => (await processes()) === 2);
    t.same(readdirSync(scratch), [], `no packages are left after ${signal}`);
    t.same(readdirSync(image), [], `no draft is left after ${signal}`);
  }

  const daemon = serve();
  await daemon.prints(/"msg":"ready"/);
  t.match(await doctor(), /note +discovery +the discovery OS for x86_64 is being built/);
  const client = await lan.addHost("client");
  const { stderr, stdout } = await client.attempt(["busybox", "udhcpc", "-i", "eth0", "-n", "-q", "-s", "/bin/true"]);
  t.match(stderr + stdout, "lease of 10.77.0.100 obtained");
  t.equal((await daemon.prints(/"event":"discovery-(ready|failed)"/))[1], "ready");
  t.same(readdirSync(image), ["initrd.img", "vmlinuz"]);
  t.match(await doctor(), /ok +discovery +the discovery OS is built for x86_64/);
});

t.test("a daemon that has no way to Debian's archive says what to do", async (t) => {
  const lab = new Lab(t);
  const { serve, doctor } = await serverWith(
    lab,
    async () => ({ mirrors: { "http://deb.debian.org": "http://127.0.0.1:9" } }),
    WITHOUT_LOADERS,
  );
  const before = await doctor(...SITE);
  t.match(before, /note +loaders .*undionly.kpxe is missing: the daemon downloads it when it starts/);
  t.match(before, /note +discovery .*"default" needs, is missing: the daemon builds it when it starts/);
  const daemon = serve();
  for (const part of ["discovery", "loader"]) await daemon.prints(new RegExp(`"event":"${part}-failed"`));
  const after = await doctor();
  t.match(after, /PROBLEM +loaders .*undionly.kpxe is missing: put it in .*Debian's package ipxe.*ECONNREFUSED/);
  t.match(after, /PROBLEM +discovery .*ECONNREFUSED.*bootsmith discovery build.*overwrite: true/);
});
