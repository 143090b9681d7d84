import { truncateSync } from "node:fs";
import { join } from "node:path";
import { DebianArchive } from "../../../src/debian/archive.js";
import { Config } from "../../../src/resources/config.js";
import { writeFiles } from "../../support/folder.js";
import { cached } from "./cache.js";
import { run } from "./command.js";
import { debianImage } from "./debian-image.js";
import { createGuest } from "./guest.js";
import type { Lan } from "./lan.js";
import { SERVER } from "./site.js";
import type { KeyPair } from "./ssh.js";

const MAC = "52:54:00:ab:22:01";

/** Switches on a Debian 13 with no Node. Its `eth0` is at SERVER, and its user `me` has sudo. Gives its console. */
export async function startServerGuest(lan: Lan, key: KeyPair) {
  const folder = lan.lab.folder("server");
  const [disk, seed] = ["disk.raw", "seed.img"].map((name) => join(folder, name));
  await run(["cp", "--sparse=always", (await debianImage()).raw, disk]);
  truncateSync(disk, 6e9);
  const me = { name: "me", shell: "/bin/bash", sudo: "ALL=(ALL) NOPASSWD:ALL", ssh_authorized_keys: [key.publicKey] };
  const eth0 = { match: { macaddress: MAC }, "set-name": "eth0", addresses: [`${SERVER}/24`] };
  const files = {
    "meta-data": JSON.stringify({ "instance-id": "server", "local-hostname": "server" }),
    "user-data": `#cloud-config\n${JSON.stringify({ users: [me], ssh_genkeytypes: ["ed25519"], manage_etc_hosts: true })}`,
    "network-config": JSON.stringify({ version: 2, ethernets: { eth0 } }),
  };
  writeFiles(folder, files);
  await run(["mkfs.vfat", "-n", "CIDATA", "-C", seed, "1024"]);
  await run(["mcopy", "-i", seed, ...Object.keys(files), "::"], folder);
  const guest = await createGuest(lan, {
    firmware: "bios",
    mac: MAC,
    memory: 2048,
    cores: 2,
    networkFirst: false,
    disks: [
      { file: disk, bus: "virtio" },
      { file: seed, bus: "virtio", boots: false },
    ],
  });
  return guest.powerOn();
}

/** A tar file of Debian 13's ipmitool and virsh, with their libraries. */
export async function powerTools() {
  const folder = await cached("power-tools-trixie", async (folder, scratch) => {
    const options = { settings: Config.parse({}), scratch, say: () => {}, warn: console.error };
    const debian = await DebianArchive.open("amd64", options);
    const names = new Set(["ipmitool", "libvirt-clients"].flatMap((name) => debian.withLibraries(name)));
    await debian.unpack([...names], join(scratch, "root"));
    await run(["tar", "--create", "--file", join(folder, "tools.tar"), "usr/bin", "usr/lib"], join(scratch, "root"));
  });
  return join(folder, "tools.tar");
}
