import { join } from "node:path";
import { attempt } from "../../dist/test/lab/support/command.js";
import { debianPackage } from "../../dist/test/lab/support/debian.js";

// These are unpacked, not installed: their packages would set up services.
const UNPACKED = {
  "kea-dhcp4": ["kea-dhcp4-server", "usr/sbin"],
  perfdhcp: ["kea-admin", "usr/sbin"],
  "in.tftpd": ["tftpd-hpa", "usr/sbin"],
  nginx: ["nginx", "usr/sbin"],
  wrk: ["wrk", "usr/bin"],
};

/** The start of a command that runs one of Debian's programs. */
export async function debianProgram(name) {
  if (!UNPACKED[name]) return [name];
  const [packageName, folder] = UNPACKED[name];
  const path = join(await debianPackage(packageName), folder, name);
  if (!packageName.startsWith("kea")) return [path];
  return ["env", `LD_LIBRARY_PATH=${await debianPackage("kea-common")}/usr/lib/x86_64-linux-gnu`, path];
}

export function peerVersions() {
  const flags = {
    "kea-dhcp4": "-v",
    perfdhcp: "-v",
    dnsmasq: "-v",
    "in.tftpd": "-V",
    atftp: "-V",
    nginx: "-v",
    wrk: "-v",
    nbdkit: "--version",
  };
  return Promise.all(
    Object.entries(flags).map(async ([name, flag]) => {
      const { stdout, stderr } = await attempt([...(await debianProgram(name)), flag]);
      return `${name} ${/\d+(\.\d+)+/.exec(stdout + stderr)?.[0]}`;
    }),
  );
}
