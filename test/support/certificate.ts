import { generateKeyPairSync, sign, X509Certificate } from "node:crypto";

function der(tag, ...parts) {
  const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = body;
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

const sequence = (...parts) => der(0x30, ...parts);
const ECDSA_WITH_SHA256 = sequence(der(6, Buffer.from("2a8648ce3d040302", "hex")));
const COMMON_NAME = der(6, [0x55, 4, 3]);

/** Signed by itself, as a BMC's is. Node can't make certificates, and `npm test` has no openssl: see RFC 5280, 4.1. */
export function selfSigned(commonName = "bmc", notAfter = "491231000000Z") {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const name = sequence(der(0x31, sequence(COMMON_NAME, der(0x0c, commonName))));
  const validity = sequence(der(0x17, "100101000000Z"), der(0x17, notAfter));
  const spki = publicKey.export({ type: "spki", format: "der" });
  const signed = sequence(der(2, [1]), ECDSA_WITH_SHA256, name, validity, name, spki);
  const certificate = new X509Certificate(
    sequence(signed, ECDSA_WITH_SHA256, der(3, [0], sign("sha256", signed, privateKey))),
  );
  return {
    key: privateKey.export({ type: "pkcs8", format: "pem" }),
    cert: certificate.toString(),
    fingerprint: certificate.fingerprint256,
  };
}
