import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "./command.js";
import type { Host } from "./host.js";
import type { Lab } from "./lab.js";
import type { Program } from "./program.js";

export type KeyPair = Awaited<ReturnType<typeof createKeyPair>>;

/** An Ed25519 key without a passphrase, in a folder of its own. */
export async function createKeyPair(lab: Lab) {
  const privateKeyFile = join(lab.folder("ssh"), "id_ed25519");
  const publicKeyFile = `${privateKeyFile}.pub`;
  await run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", privateKeyFile]);
  return { privateKeyFile, publicKeyFile, publicKey: readFileSync(publicKeyFile, "utf8").trim() };
}

type Login = { address: string; user: string; key: KeyPair };

/** Tries `ssh` from a host until it logs in. It fails at once if the guest whose console is `serial` ends. */
export async function waitForLogin(host: Host, serial: Program, { address, user, key }: Login) {
  const options = [
    ...["BatchMode=yes", "IdentitiesOnly=yes", "IdentityAgent=none", "ConnectTimeout=30", "LogLevel=ERROR"],
    // A guest has new host keys after each install. `hostKeyFingerprints` is there to check them.
    ...["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "GlobalKnownHostsFile=/dev/null"],
    // A guest that is reset never closes its connections.
    "ServerAliveInterval=20",
  ].flatMap((option) => ["-o", option]);
  const ssh = ["ssh", "-n", "-F", "none", ...options, "-i", key.privateKeyFile, `${user}@${address}`];

  let refusal = "";
  host.lab.showOnFailure(`the last try of ssh ${user}@${address}`, () => refusal);
  await serial.until(`an SSH login as ${user}@${address}`, async () => {
    const { code, stderr } = await host.attempt([...ssh, "true"]);
    refusal = stderr;
    return code === 0;
  });

  return {
    /** Runs a line of shell that must succeed, and gives its output. */
    run: (line: string) => host.run([...ssh, line]),
    attempt: (line: string) => host.attempt([...ssh, line]),
    /** Runs it beside the test. `flags` are for ssh. */
    start: (title: string, line: string, flags: string[] = []) =>
      host.start(title, [...ssh.toSpliced(1, 0, ...flags), line]),
  };
}

/** The keys that the SSH server at `address` offers, sorted by type: `{ type: "ED25519", fingerprint: "SHA256:…" }`. */
export async function hostKeyFingerprints(host: Host, address: string) {
  const file = join(host.lab.folder("ssh"), "known_hosts");
  writeFileSync(file, await host.run(["ssh-keyscan", "-T", "60", address]));
  const listing = await run(["ssh-keygen", "-l", "-E", "sha256", "-f", file]);
  return [...listing.matchAll(/ (SHA256:\S+) .*\((.+)\)$/gm)]
    .map(([, fingerprint, type]) => ({ type, fingerprint }))
    .sort((a, b) => a.type.localeCompare(b.type));
}
