import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellQuote } from "../../../src/template/index.js";
import { serve } from "../../support/daemon.js";
import { LOGIN } from "../../support/install.js";
import { standIn } from "../../systems/upstream.js";
import { assetsOf } from "./assets.js";
import { run } from "./command.js";
import { bootsmithCommand, startDaemon } from "./daemon.js";
import type { Host } from "./host.js";
import type { Lab } from "./lab.js";
import { addDhcpRouter } from "./router.js";
import { network, serverOnLan } from "./site.js";
import { createKeyPair } from "./ssh.js";

export const VERSION = "20260101-1234";

/** Serves an image on the host's loopback, or at `ip`, as Debian serves its own. Returns the daemon's `mirrors`. */
export async function standInForDebian(host: Host, qcow2: string, ip = "127.0.0.1") {
  const address = `${ip}:8000`;
  const root = host.lab.folder("upstream");
  const [latest, release] = ["latest", VERSION].map((name) => join(root, "images/cloud/trixie", name));
  for (const folder of [latest, release]) mkdirSync(folder, { recursive: true });
  const items = [{ metadata: { labels: { "cloud.debian.org/version": VERSION } } }];
  writeFileSync(join(latest, "debian-13-generic-amd64.json"), JSON.stringify({ items }));
  const name = `debian-13-generic-amd64-${VERSION}.qcow2`;
  await run(["sh", "-ec", 'ln -s "$0" "$1"; sha512sum "$1" >SHA512SUMS', qcow2, name], release);
  const httpd = host.start("upstream", ["busybox", "httpd", "-f", "-p", address, "-h", root]);
  const probe = ["curl", "-sI", "--noproxy", "*", `http://${address}/`];
  await httpd.until("its port", async () => (await host.attempt(probe)).code === 0);
  return { "https://cloud.debian.org/": `http://${address}/` };
}

/** A LAN whose daemon has no resources, the discovery OS in `assets`, and an image to download as debian-13. */
export async function installLan(lab: Lab, { qcow2, assets, proxy = false }) {
  const { lan, server } = await serverOnLan(lab);
  if (proxy) await addDhcpRouter(lan);
  const networks = [proxy ? { interface: "eth0", mode: "proxy" } : network];
  const mirrors = await standInForDebian(server, qcow2);
  const daemon = await startDaemon(server, { config: { assets: assetsOf(lab, { ".": assets }), networks, mirrors } });
  const key = await createKeyPair(lab);
  /** Starts `bootsmith install debian-13 --wait` on a terminal. */
  const install = (...args: string[]) => {
    const login = ["--user", "me", "--ssh-key", key.publicKeyFile, "--data", daemon.data];
    const line = [...bootsmithCommand(), "install", "debian-13", ...args, "--wait", ...login].map(shellQuote).join(" ");
    return server.start("bootsmith install", ["script", "--quiet", "--return", "--command", line, "/dev/null"]);
  };
  return { lan, server, daemon, key, install };
}

/** Gives a function that resolves to the files of an install of one of the catalogue's entries. Nothing is downloaded. */
export async function renderCatalogue(t) {
  const site = await serve(t, { config: { mirrors: (await standIn(t)).mirrors } });
  return async (os: string, config?: string) => {
    const request = { os, config, disk: "/dev/vdb", ...(os !== "talos" && LOGIN) };
    const { status, body } = await site.api("POST", "machines/52:54:00:00:00:01/install", request);
    if (status !== 200) throw new Error(body.message);
    return (await site.get(`machines/${body.machine}/render`)).files;
  };
}
