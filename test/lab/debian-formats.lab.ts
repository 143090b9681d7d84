import { execFileSync, spawnSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { linkSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import t from "tap";
import { verifyClearsigned, verifyDetached } from "../../src/assets/signature.js";
import { compareVersions } from "../../src/debian/control.js";
import { unpackDeb } from "../../src/debian/deb.js";
import { decompressBytes } from "../../src/debian/decompress.js";
import { folderWith } from "../support/folder.js";
import { run } from "./support/command.js";
import { withGpgKey } from "./support/debian-archive.js";

t.test("a package unpacks as it does with dpkg-deb, however it is compressed", async (t) => {
  const folder = folderWith(t, {
    "tree/DEBIAN/control": "Package: a\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n",
    "tree/usr/random": randomBytes(700_001),
    [`tree/usr/${"long-näme/".repeat(15)}empty`]: "",
  });
  linkSync(join(folder, "tree/usr/random"), join(folder, "tree/usr/hard"));
  symlinkSync("random", join(folder, "tree/usr/soft"));
  mkdirSync(join(folder, "tree/usr/folder"));
  await run(["chmod", "-R", "u=rwX,go=rX", "tree"], folder);
  for (const compression of ["none", "gzip", "xz", "zstd"]) {
    await run(["dpkg-deb", `-Z${compression}`, "--build", "tree", "a.deb"], folder);
    await run(["dpkg-deb", "--extract", "a.deb", `${compression}-theirs`], folder);
    await unpackDeb(join(folder, "a.deb"), join(folder, compression), 2 ** 21);
    t.equal(await run(["diff", "-r", "--no-dereference", compression, `${compression}-theirs`], folder), "");
  }
});

t.test("data that is cut short or too large is refused, and the next is still read", async (t) => {
  const input = randomBytes(300_000);
  for (const program of ["gzip", "xz", "zstd"]) {
    const packed = execFileSync(program, { input });
    await t.rejects(decompressBytes(packed.subarray(0, 200_000), 2 ** 20), /damaged or cut short/, program);
    await t.rejects(decompressBytes(packed, 1000), /more than the limit/, program);
    t.ok(input.equals(await decompressBytes(packed, 2 ** 20)), program);
  }
});

t.test("versions compare as they do with dpkg", async (t) => {
  const version = fc.stringMatching(/^([01]:)?1[01a~+.]{0,4}(-[01a~+.]{1,2})?$/);
  const holds = (a, relation, b) => spawnSync("dpkg", ["--compare-versions", a, relation, b]).status === 0;
  const pairs = fc.sample(fc.tuple(version, version), { seed: 1, numRuns: 300 });
  t.same(
    pairs.filter(([a, b]) => !holds(a, ["lt", "eq", "gt"][compareVersions(a, b) + 1], b)),
    [],
  );
});

t.test("gpg's signatures are read, and SHA-1 passes in a key's self-signature but not over data", async (t) => {
  const input = Buffer.from("first line \n- second\n");
  await withGpgKey(["--cert-digest-algo", "SHA1"], async ({ gpg, fingerprint }) => {
    const signers = { keys: [gpg(["--export"])], fingerprints: [fingerprint] };
    t.equal(await verifyClearsigned(gpg(["--clearsign"], input), signers), "first line\n- second");
    for (const flags of [[], ["--armor"], ["--textmode"]])
      t.equal(await verifyDetached(input, gpg([...flags, "--detach-sign"], input), signers), fingerprint);
    const weak = gpg(["--digest-algo", "SHA1", "--detach-sign"], input);
    await t.rejects(verifyDetached(input, weak, signers), /uses a hash that can be forged/);
  });
});
