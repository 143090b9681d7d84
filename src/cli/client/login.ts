// Who is to log in to an installed system: by default, whoever runs the command.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { join } from "node:path";
import { decode } from "../../documents/documents.js";
import { Refusal } from "../../documents/problems.js";
import { readSshKeys } from "../../resources/ssh-keys.js";

const MAX_KEY_FILE_BYTES = 2 ** 20;

/** Under sudo, the user who ran that. */
export function caller(): { name: string; home: string } {
  const { SUDO_USER: name } = process.env;
  if (!name || process.getuid?.() !== 0) return { name: userInfo().username, home: process.env.HOME ?? homedir() };
  return { name, home: execFileSync("getent", ["passwd", name], { encoding: "utf8" }).split(":")[5] ?? "" };
}

function keysIn(file: string): string[] {
  let bytes: Buffer;
  try {
    if (statSync(file).size > MAX_KEY_FILE_BYTES) throw new Error("it is over the limit of 1 MiB");
    bytes = readFileSync(file);
  } catch (error) {
    throw new Refusal("missing", `can't read the SSH key ${file}: ${(error as Error).message}`);
  }
  const keys = readSshKeys(decode(bytes, file));
  if (typeof keys === "string") throw new Refusal("invalid", `${file}${keys.startsWith("line") ? ":" : ""} ${keys}`);
  return keys;
}

/** Without files, the keys in ~/.ssh that are the caller's own, and not one that a colleague once sent. */
export function sshKeysOf(files: readonly string[] | undefined): string[] {
  if (files) return [...new Set(files.flatMap(keysIn))];
  const folder = join(caller().home, ".ssh");
  const all = existsSync(folder) ? readdirSync(folder).filter((name) => /(?<!-cert)\.pub$/.test(name)) : [];
  const own = all.filter((name) => name.startsWith("id_") || existsSync(join(folder, name.slice(0, -".pub".length))));
  if (own.length > 0) return sshKeysOf(own.sort().map((name) => join(folder, name)));
  throw new Refusal(
    "missing",
    `there is no SSH key in ${folder}, and the system has no password, so nobody could log in. Make one with \`ssh-keygen -t ed25519\`, or name a public key or an authorized_keys file with --ssh-key`,
  );
}
