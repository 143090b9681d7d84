import { join } from "node:path";
import { createCleartextMessage, createMessage, enums, reformatKey, revokeKey, sign } from "openpgp";
import t from "tap";
import { verifyClearsigned, verifyDetached, verifyFile } from "../../src/assets/signature.js";
import { newKey } from "../support/debian-archive.js";
import { folderWith } from "../support/folder.js";

const DATA = Buffer.from("sums\n");
const daysAgo = (days) => new Date(Date.now() - days * 86_400_000);
const trusting = (key) => ({ keys: [key.write()], fingerprints: [key.getFingerprint()] });
const detached = async (signingKeys, options = {}) =>
  Buffer.from(
    String(await sign({ message: await createMessage({ binary: DATA }), signingKeys, detached: true, ...options })),
  );

t.test("a pinned key's subkey signs for it, among other keys and signatures", async (t) => {
  const [pinned, stranger] = [await newKey({ subkeys: [{ sign: true }] }), await newKey()];
  const fingerprint = pinned.publicKey.getFingerprint().toUpperCase();
  const keys = [Buffer.from(`${stranger.publicKey.armor()}\n${pinned.publicKey.armor()}`), Buffer.from("<html>")];
  const signers = { keys, fingerprints: [fingerprint] };
  const signingKeys = [stranger.privateKey, pinned.privateKey];

  const text = await sign({ message: await createCleartextMessage({ text: "a\n-b" }), signingKeys });
  t.equal(await verifyClearsigned(Buffer.from(`${text}\nunsigned\n`), signers), "a\n-b");
  const signature = await detached(signingKeys);
  const folder = folderWith(t, { right: DATA, wrong: "other" });
  const { signal } = new AbortController();
  t.equal(await verifyFile(join(folder, "right"), signature, signers, signal), fingerprint);
  await t.rejects(verifyFile(join(folder, "wrong"), signature, signers, signal), /the data was changed/);
  await t.rejects(verifyDetached(DATA, await detached(stranger.privateKey), signers), /not by the trusted key/);
  await t.rejects(verifyDetached(DATA, DATA, signers), /isn't an OpenPGP signature/);
});

t.test("a key counts as it was when it signed, unless it is revoked", async (t) => {
  const { privateKey, publicKey } = await newKey({ date: daysAgo(30) });
  const changed = async (options) =>
    (await reformatKey({ privateKey, userIDs: [{ name: "a" }], format: "object", ...options })).publicKey;
  const expired = await changed({ date: daysAgo(30), keyExpirationTime: 10 * 86_400 });
  const [early, late] = [await detached(privateKey, { date: daysAgo(25) }), await detached(privateKey)];

  await t.resolves(verifyDetached(DATA, early, trusting(expired)), "expired since");
  await t.resolves(verifyDetached(DATA, early, trusting(await changed({ date: daysAgo(1) }))), "extended since");
  await t.rejects(verifyDetached(DATA, late, trusting(expired)), /made after the key had expired/);
  await t.rejects(
    verifyDetached(DATA, await detached(privateKey, { date: daysAgo(-9) }), trusting(publicKey)),
    /this host's clock/,
  );
  const reasonForRevocation = { flag: enums.reasonForRevocation.keyCompromised };
  const revoked = await revokeKey({ key: privateKey, reasonForRevocation, format: "object" });
  await t.rejects(verifyDetached(DATA, early, trusting(revoked.publicKey)), /the key is revoked/);
});
