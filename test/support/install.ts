// A site with an operating system of its own, and a machine whose agent the test plays.
import { machineOn, send, serveDiscovery } from "./agent.js";
import { eventually } from "./daemon.js";
import { diskImage } from "./disk-image.js";

const field = (bytes) => Buffer.concat([Buffer.of(0, 0, 0, bytes.length), Buffer.from(bytes)]);

/** An Ed25519 public key, whose 32 bytes are all `n`. */
export const sshKey = (n) =>
  `ssh-ed25519 ${Buffer.concat([field("ssh-ed25519"), field(Buffer.alloc(32, n))]).toString("base64")}`;

export const MINE = { kind: "OperatingSystem", name: "mine", image: { url: "mine.raw" }, configure: "cloud-init" };
export const LOGIN = { user: "me", sshKeys: [sshKey(1)] };

/** Replaces the catalogue's entries that the examples name, which a daemon would download. They need `mine.raw`. */
export const LOCAL_SYSTEMS = [
  { ...MINE, name: "debian-13" },
  { ...MINE, name: "fedora-coreos", configure: "ignition" },
];

/** Resolves once the daemon has unpacked the image. */
export async function serveSystem(t, { assets = {}, ...options } = {}) {
  const site = await serveDiscovery(t, JSON.stringify(MINE), {
    assets: { "mine.raw": diskImage(), ...assets },
    ...options,
  });
  await prepared(site, "mine");
  return site;
}

export const prepared = (site, os, fields: object = LOGIN) =>
  eventually(async () => {
    const { body } = await site.api("POST", "installs/prepare", { os, ...fields });
    return body.state !== "Preparing" && body;
  });

export function targetOn(site, mac, hardware = {}) {
  const machine = machineOn(site, mac, hardware);
  return {
    ...machine,
    install: (fields = {}, query = "") =>
      site.api("POST", `machines/${mac}/install${query}`, { os: "mine", ...LOGIN, ...fields }),
    /** Takes the step that `discover` or `work` was handed as far as `written`. Resolves to the daemon's refusal, if any. */
    async write({ url }) {
      const disks = await send(`${url}/disks`, machine.report());
      if (disks.status !== 200) return disks.text;
      await site.http(`${url}/bytes/0`);
      await send(`${url}/written`);
    },
    /** As cloud-init's phone_home does. */
    callBack: ({ url }) =>
      send(
        `${url}/done`,
        String(new URLSearchParams({ pub_key_ed25519: `${sshKey(2)} root@x\n`, pub_key_rsa: "N/A" })),
      ),
  };
}
