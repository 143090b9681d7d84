// OpenSSH's public keys, as in authorized_keys and *.pub.
import { createHash } from "node:crypto";
import { unixLines } from "../text/line-ends.js";

const KEY = /^((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+([A-Za-z\d+/]+=*)(?:[ \t]+(.*))?$/;

export interface SshKey {
  readonly type: string;
  readonly base64: string;
  readonly comment?: string;
}

/** A key is a row of fields, each after its length, of which the first is its type. */
function isWhole(type: string, base64: string): boolean {
  const blob = Buffer.from(base64, "base64");
  const fields: Buffer[] = [];
  let at = 0;
  while (at + 4 <= blob.length) fields.push(blob.subarray(at + 4, (at += 4 + blob.readUInt32BE(at))));
  return at === blob.length && fields.length > 1 && String(fields[0]) === type;
}

/** The key, or what is wrong with it. That never quotes the line, which may be part of a private key. */
export function parseSshKey(line: string): SshKey | string {
  if (/PRIVATE KEY|^PuTTY-User-Key/.test(line)) return "is a private key: give the .pub file beside it";
  if (line.includes("BEGIN SSH2 PUBLIC KEY")) return "is in RFC 4716's form: `ssh-keygen -i -f FILE` converts it";
  const [, type, base64, comment] = KEY.exec(line.trim()) ?? [];
  if (type && base64) return isWhole(type, base64) ? { type, base64, comment } : "is a key that is cut off or altered";
  return /\s(ssh|ecdsa|sk)-\S+\s+AAAA/.test(line)
    ? "has options before its key, which only a config of your own can give"
    : "isn't an SSH public key such as `ssh-ed25519 AAAA...`";
}

/** The keys of a file, each as one line that is safe in any config, or what is wrong with the first that isn't one. */
export function readSshKeys(text: string): string[] | string {
  const lines = unixLines(text).trim().split("\n");
  const keys: string[] = [];
  for (const [index, line] of lines.entries()) {
    if (/^\s*(#|$)/.test(line)) continue;
    const key = parseSshKey(line);
    if (typeof key === "string") return lines.length > 1 ? `line ${index + 1} ${key}` : key;
    keys.push([key.type, key.base64, ...(/^[\w@.+-]{1,128}$/.exec(key.comment ?? "") ?? [])].join(" "));
  }
  return keys.length > 0 ? keys : "holds no SSH key";
}

/** As `ssh` shows it at a first login. */
export const fingerprintOf = ({ base64 }: SshKey): string =>
  `SHA256:${createHash("sha256").update(base64, "base64").digest("base64").replace(/=+$/, "")}`;
