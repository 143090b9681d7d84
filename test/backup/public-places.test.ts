import { mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";
import { runInProcess } from "../cli/in-process.js";
import { BASICS, serve } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";
import { runOn } from "./commands.js";

const REFUSED = { code: 1, stderr: /is inside the assets folder/ };

t.test("backup and export write nothing into the assets folder, by any way there", async (t) => {
  const site = await serve(t, { site: BASICS });
  const { assets } = site.config;
  const top = dirname(assets);
  symlinkSync(join(assets, "os"), join(top, "link"));
  symlinkSync(join(top, "elsewhere"), join(assets, "outward"));
  const before = readdirSync(assets, { recursive: true });
  for (const place of ["assets/x", "assets/os/x", "data/../assets/x", "link/x", "assets/outward"]) {
    t.match(await runOn(site, "backup", `${top}/${place}`), REFUSED, `backup ${place}`);
    t.match(await runOn(site, "export", "--into", `${top}/${place}`), REFUSED, `export --into ${place}`);
  }
  t.match(await runOn(site, "backup", `${top}/link/../x`), REFUSED, "the kernel follows a link before its ..");
  t.same(readdirSync(assets, { recursive: true }), before);

  mkdirSync(`${assets}-private`);
  for (const place of [`${assets}-private/x`, `${assets}/../x`])
    t.match(await runOn(site, "backup", place), { code: 0 }, place);
  rmSync(assets, { recursive: true });
  t.match(await runOn(site, "export", "--into", assets), REFUSED, "nor does an export become that folder");
});

t.test("nor may a restored data folder, a private key or etcd's password be there", async (t) => {
  const config = {
    data: "assets/data",
    networks: [{ interface: "lo", range: "127.0.0.100-127.0.0.200" }],
    ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0 },
    admin: { listen: "127.0.0.1:0", tls: { cert: "assets/cert.pem", key: "assets/key.pem" } },
    store: { etcd: { endpoints: ["http://127.0.0.1:1"], username: "smith", passwordFile: "assets/password" } },
  };
  const cwd = folderWith(t, { "config.json": JSON.stringify(config) });
  t.match(await runInProcess(["restore", "site.gz", "--config", "config.json"], { cwd }), REFUSED);
  t.match(await runInProcess(["doctor", "--config", "config.json"], { cwd }), {
    stdout: /admin.tls.key: is inside the assets folder.*store.etcd.passwordFile: is inside the assets folder/s,
  });
  t.same(readdirSync(cwd), ["config.json"]);
});
