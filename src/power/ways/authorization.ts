import { createHash, randomBytes } from "node:crypto";
import type { Request } from "./request.js";

export const basic = (user: string, password: string): string =>
  `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}`;

const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&")}"`;

/** The answer to a Digest challenge, by RFC 7616. Shelly's devices since the second generation take nothing else. */
export function digest(
  challenge: string,
  { method, url }: Pick<Request, "method" | "url">,
  user: string,
  password: string,
  cnonce = randomBytes(12).toString("hex"),
): string {
  const parameter = (name: string): string | undefined => {
    const [, inQuotes, bare] =
      new RegExp(`[ ,]${name}=(?:"((?:[^"\\\\]|\\\\.)*)"|([^ ,]*))`, "i").exec(challenge) ?? [];
    return inQuotes?.replace(/\\(.)/g, "$1") ?? bare;
  };
  const [realm = "", nonce = "", algorithm = "MD5", opaque, qop] = ["realm", "nonce", "algorithm", "opaque", "qop"].map(
    parameter,
  );
  const hash = (...parts: string[]): string =>
    createHash(/^sha-256$/i.test(algorithm) ? "sha256" : "md5")
      .update(parts.join(":"))
      .digest("hex");
  const uri = url.pathname + url.search;
  const counted = qop === undefined ? [] : ["00000001", cnonce, "auth"];
  const response = hash(hash(user, realm, password), nonce, ...counted, hash(method, uri));
  const texts = { username: user, realm, nonce, uri, response, opaque, cnonce: qop && cnonce };
  const fields = Object.entries(texts).flatMap(([name, text]) => (text === undefined ? [] : `${name}=${quoted(text)}`));
  return `Digest ${fields.join(", ")}, algorithm=${algorithm}${qop === undefined ? "" : ", qop=auth, nc=00000001"}`;
}
