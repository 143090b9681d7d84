// An SSH host key in OpenSSH's own files, as its PROTOCOL.key has them.
import { createPrivateKey, createPublicKey } from "node:crypto";

const TYPE = "ssh-ed25519";
/** RFC 8410: all of an Ed25519 key's PKCS #8 but its 32 bytes. */
const PKCS8 = Buffer.from("302e020100300506032b657004220420", "hex");

/** Each after its length. */
function fields(...values: (Buffer | string)[]): Buffer {
  const prefixed = (bytes: Buffer): Buffer[] => [Buffer.from(bytes.length.toString(16).padStart(8, "0"), "hex"), bytes];
  return Buffer.concat(values.flatMap((value) => prefixed(Buffer.from(value))));
}

/** The same key for the same 32 bytes. */
export function hostKeyFrom(seed: Buffer): { publicKey: string; privateKey: string } {
  const key = createPrivateKey({ key: Buffer.concat([PKCS8, seed]), format: "der", type: "pkcs8" });
  const point = createPublicKey(key).export({ format: "der", type: "spki" }).subarray(-32);
  const blob = fields(TYPE, point);
  const secret = Buffer.concat([Buffer.alloc(8), fields(TYPE, point, Buffer.concat([seed, point]), "")]);
  const padding = Buffer.from(Array.from({ length: -secret.length & 7 }, (_, index) => index + 1));
  const file = Buffer.concat([
    Buffer.from("openssh-key-v1\0"),
    fields("none", "none", ""),
    Buffer.of(0, 0, 0, 1),
    fields(blob, Buffer.concat([secret, padding])),
  ]);
  const lines = file.toString("base64").match(/.{1,70}/g) ?? [];
  return {
    publicKey: `${TYPE} ${blob.toString("base64")}`,
    privateKey: ["-----BEGIN OPENSSH PRIVATE KEY-----", ...lines, "-----END OPENSSH PRIVATE KEY-----", ""].join("\n"),
  };
}
