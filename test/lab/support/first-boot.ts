import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { run } from "./command.js";
import { debianImage } from "./debian-image.js";
import { createInstallGuest, type InstallGuestOptions } from "./guest.js";
import type { Lab } from "./lab.js";
import { addDhcpRouter } from "./router.js";
import { serverOnLan } from "./site.js";
import { createKeyPair, waitForLogin } from "./ssh.js";

const MAC = "52:54:00:00:00:01";
const ADDRESS = "10.77.0.200";

type Seed = { hostname: string; user: string; publicKey: string };

/** A disk from which cloud-init's NoCloud source takes a hostname, and a user with sudo. */
async function seedDisk(lab: Lab, { hostname, user, publicKey }: Seed) {
  const folder = lab.folder("seed");
  const users = [{ name: user, shell: "/bin/bash", sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [publicKey] }];
  writeFileSync(join(folder, "meta-data"), stringify({ "instance-id": hostname, "local-hostname": hostname }));
  writeFileSync(join(folder, "user-data"), `#cloud-config\n${stringify({ users })}`);
  await run(["mkfs.vfat", "-n", "CIDATA", "-C", "seed.img", "1024"], folder);
  await run(["mcopy", "-i", "seed.img", "meta-data", "user-data", "::"], folder);
  return join(folder, "seed.img");
}

type Options = Omit<InstallGuestOptions, "mac" | "disks" | "networkFirst"> & { hostname?: string; user?: string };

/**
 * Boots the Debian image without Bootsmith, straight from its disk, on a LAN of its own. `seconds` runs from power-on
 * to the first SSH login, and is what an install's time is compared with.
 */
export async function bootDebianImage(lab: Lab, { hostname = "baseline", user = "me", ...hardware }: Options) {
  const { lan, server } = await serverOnLan(lab);
  await addDhcpRouter(lan, [`--dhcp-host=${MAC},${ADDRESS}`]);
  const key = await createKeyPair(lab);
  const seed = await seedDisk(lab, { hostname, user, publicKey: key.publicKey });
  const guest = await createInstallGuest(lan, {
    ...hardware,
    mac: MAC,
    networkFirst: false,
    disks: [{ file: seed, bus: "virtio", serial: "seed", boots: false }],
  });
  const { raw } = await debianImage();
  await run(["dd", `if=${raw}`, `of=${guest.diskFile}`, "bs=1M", "conv=notrunc,sparse"]);

  const poweredOn = performance.now();
  const serial = await guest.powerOn();
  const ssh = await waitForLogin(server, serial, { address: ADDRESS, user, key });
  return { seconds: (performance.now() - poweredOn) / 1000, ssh, serial, server, address: ADDRESS };
}
