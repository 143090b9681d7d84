import { createReadStream } from "node:fs";
import { Readable } from "node:stream";
import type * as OpenPgp from "openpgp";

/** Whose signature counts. */
export interface Signers {
  /** Key files or keyrings, armored or binary, from anywhere: a key that isn't pinned is ignored. */
  readonly keys: readonly Uint8Array[];
  /** The pinned primary keys' fingerprints, in hex. A key's signing subkeys are trusted with it. */
  readonly fingerprints: readonly string[];
}

/** The data isn't signed by a pinned key. The message reads on from the data's name and a colon. */
class BadSignature extends Error {}

/** None of the key files has a pinned key that made one of the signatures, so other key files may yet help. */
export class UnknownSigner extends BadSignature {}

/**
 * A key must have been valid when it signed, and may have expired since. SHA-1 passes in the self-signatures of old
 * keys, but not over data. A project that extends a key's life often drops the old self-signature, which leaves the
 * key looking younger than what it signed; this setting then checks the key as it is today.
 */
const config: OpenPgp.PartialConfig = { allowInsecureVerificationWithReformattedKeys: true };

const ARMORED_KEY = /-----BEGIN PGP PUBLIC KEY BLOCK-----[^]*?-----END PGP PUBLIC KEY BLOCK-----/g;

/** Loaded at first use, which spares the memory of a daemon that verifies nothing. */
const library = (): Promise<typeof OpenPgp> => import("openpgp");

const textOf = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);

/** The first byte of every OpenPGP packet has its top bit set (RFC 9580, 4.2). */
const isBinary = ([first = 0]: Uint8Array): boolean => first >= 0x80;

async function readOr<T>(complaint: string, reading: Promise<T>): Promise<T> {
  try {
    return await reading;
  } catch (error) {
    throw new BadSignature(`${complaint} (${(error as Error).message})`, { cause: error });
  }
}

async function keysIn(file: Uint8Array): Promise<OpenPgp.PublicKey[]> {
  const { readKeys } = await library();
  // The library reads only the first armored block of a text.
  const readings = isBinary(file)
    ? [readKeys({ binaryKeys: file })]
    : (textOf(file).match(ARMORED_KEY) ?? []).map((armoredKeys) => readKeys({ armoredKeys }));
  // A damaged key is as good as none, and the error for a missing key names its fingerprint.
  return (await Promise.allSettled(readings)).flatMap((read) =>
    read.status === "fulfilled" ? read.value.map((key) => key.toPublic()) : [],
  );
}

const fingerprintOf = (key: OpenPgp.PublicKey): string => key.getFingerprint().toUpperCase();

/** The pinned keys that these signatures claim to be by. */
async function keysFor(ids: OpenPgp.KeyID[], signers: Signers): Promise<OpenPgp.PublicKey[]> {
  const pins = signers.fingerprints.map((text) => text.replaceAll(" ", "").toUpperCase());
  const offered = (await Promise.all(signers.keys.map(keysIn))).flat();
  const pinned = offered.filter((key) => pins.includes(fingerprintOf(key)));
  if (pinned.length === 0)
    throw new UnknownSigner(`none of the keys at hand has the trusted fingerprint ${pins.join(" or ")}`);
  const keys = pinned.filter((key) => ids.some((id) => key.getKeys(id).length > 0));
  if (keys.length > 0) return keys;
  const names = ids.map((id) => id.toHex().toUpperCase()).join(" and ") || "nobody";
  throw new UnknownSigner(
    `it is signed by ${names}, and not by the trusted key ${pinned.map(fingerprintOf).join(" or ")}`,
  );
}

function inPlainWords({ message }: Error): string {
  if (/digest did not match|verification failed/i.test(message)) return "doesn't match, so the data was changed";
  if (/in the future/i.test(message)) return "is dated in the future: check this host's clock";
  if (/signature is expired/i.test(message)) return "has expired";
  if (/revoked/i.test(message)) return "doesn't count, since the key is revoked";
  if (/expired/i.test(message)) return "was made after the key had expired";
  if (/insecure message hash/i.test(message)) return `uses a hash that can be forged (${message})`;
  return `can't be verified (${message})`;
}

/** One good signature is enough: an archive signs with its old and its new key, and a reader may know only one. */
async function goodSigner(
  results: OpenPgp.VerifyMessageResult["signatures"],
  keys: OpenPgp.PublicKey[],
): Promise<string> {
  const faults = [];
  for (const { keyID, verified } of results) {
    const key = keys.find((one) => one.getKeys(keyID).length > 0);
    if (!key) continue;
    try {
      await verified;
      return fingerprintOf(key);
    } catch (error) {
      faults.push(`the signature by ${fingerprintOf(key)} ${inPlainWords(error as Error)}`);
    }
  }
  throw new BadSignature(faults[0] ?? "the signature isn't one over a file or a text");
}

/** Resolves to the text that was signed, and nothing that stood around it. */
export async function verifyClearsigned(document: Uint8Array, signers: Signers): Promise<string> {
  const { readCleartextMessage, verify } = await library();
  const reading = readCleartextMessage({ cleartextMessage: textOf(document) });
  const message = await readOr("it isn't a text signed with OpenPGP", reading);
  const verificationKeys = await keysFor(message.getSigningKeyIDs(), signers);
  const { data, signatures } = await verify({ message, verificationKeys, config });
  await goodSigner(signatures, verificationKeys);
  return data;
}

async function verifyStream(open: () => Readable, detached: Uint8Array, signers: Signers): Promise<string> {
  const { createMessage, readSignature, verify } = await library();
  const signature = await readOr(
    "its signature isn't an OpenPGP signature",
    isBinary(detached)
      ? readSignature({ binarySignature: detached })
      : readSignature({ armoredSignature: textOf(detached) }),
  );
  const verificationKeys = await keysFor(signature.getSigningKeyIDs(), signers);
  const binary = Readable.toWeb(open(), { strategy: { highWaterMark: 1 } }) as ReadableStream<Uint8Array>;
  const message = await createMessage({ binary });
  const result = await verify({ message, signature, verificationKeys, format: "binary", config });
  // The library hashes the data as it is read.
  await (result.data as ReadableStream<Uint8Array>).pipeTo(new WritableStream());
  return goodSigner(result.signatures, verificationKeys);
}

/** The signature is armored or binary. Resolves to the fingerprint of the key that made it. */
export const verifyDetached = (data: Uint8Array, signature: Uint8Array, signers: Signers): Promise<string> =>
  verifyStream(() => Readable.from([data]), signature, signers);

/** `verifyDetached` for a file of any size, which is streamed. */
export const verifyFile = (
  file: string,
  signature: Uint8Array,
  signers: Signers,
  signal: AbortSignal,
): Promise<string> =>
  verifyStream(() => createReadStream(file, { highWaterMark: 2 ** 18, signal }), signature, signers);
