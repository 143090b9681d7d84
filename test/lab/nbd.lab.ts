// libnbd's programs and OpenSSH judge what a diskless machine is served.
import { randomBytes } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { nthMac } from "../support/dhcp-client.js";
import { diskImage, MIB } from "../support/disk-image.js";
import { disklessSite, serveDiskless } from "../support/diskless.js";
import { openRoot } from "../support/nbd-client.js";
import { attempt, run } from "./support/command.js";
import { Lab } from "./support/lab.js";

const image = diskImage();
randomBytes(9 * MIB).copy(image, 3 * MIB);
const partition = image.subarray(2 * MIB, 14 * MIB);
const uriOf = ({ port, name }) => `nbd://127.0.0.1:${port}/${name}`;

t.test("nbdcopy reads a root byte for byte, and writes only a persistent one", async (t) => {
  const folder = new Lab(t).folder("nbd");
  const site = await serveDiskless(t, {}, { assets: { "mine.raw": image } });
  const copyOf = async (root, ...flags) => {
    await run(["nbdcopy", ...flags, uriOf(root), "copy"], folder);
    return readFileSync(join(folder, "copy"));
  };
  const shared = await site.boot(nthMac(1));
  const { exports } = JSON.parse(await run(["nbdinfo", "--json", uriOf(shared)]));
  t.has(exports, [{ "export-size": 12 * MIB, is_read_only: true, can_multi_conn: true }]);
  for (const size of [4096, 2 ** 18, 2 ** 23])
    t.ok((await copyOf(shared, `--request-size=${size}`)).equals(partition), `${size}`);
  t.not((await attempt(["nbdinfo", "--list", uriOf({ ...shared, name: "" })])).code, 0, "names aren't listed");

  const written = Buffer.concat([randomBytes(5 * MIB), Buffer.alloc(9 * MIB), randomBytes(2 * MIB)]);
  writeFileSync(join(folder, "new"), written);
  t.not((await attempt(["nbdcopy", "new", uriOf(shared)], folder)).code, 0);
  await site.apply(disklessSite({ persistent: true, size: "16MiB" }));
  const [own, other] = [await site.boot(nthMac(2)), await site.boot(nthMac(3))];
  await run(["nbdcopy", "--flush", `--request-size=${2 ** 21}`, "new", uriOf(own)], folder);
  await site.restart();
  t.ok((await copyOf(own)).equals(written));
  t.ok((await copyOf(other)).equals(Buffer.concat([partition], 16 * MIB)));

  writeFileSync(join(folder, "key"), own.value("host_key"), { mode: 0o600 });
  t.equal(
    (await run(["ssh-keygen", "-y", "-f", "key"], folder)).trim(),
    own.value("host_key_pub"),
    "OpenSSH reads its host key",
  );
});

t.test("a full disk is an error for the machine and an event for its owner, and loses nothing", async (t) => {
  const lab = new Lab(t);
  const site = await serveDiskless(t, { persistent: true });
  const roots = join(site.config.data, "roots");
  await run(["sh", "-ec", 'mkdir "$0"; mount -t tmpfs -o size=262m tmpfs "$0"', roots]);
  lab.deferCommand(["umount", "--lazy", roots]);
  const root = await openRoot(t, await site.boot(nthMac(1)));
  const errors = [];
  for (let at = 0; at < 20; at++) errors.push(await root.write(at * MIB, "x".repeat(MIB)));
  t.strictSame([errors[0], errors.at(-1)], [0, 28]);
  t.equal(await root.flush(), 0);
  t.equal(String(await root.read(0, 2)), "xx");
  t.match(site.events("root-failed"), [{ msg: /its root failed: the disk of .*roots is full/ }]);
  await site.boot(nthMac(2));
  t.match((await site.runs(nthMac(2))).at(-1).status, {
    state: "Failed",
    message: /can't have its root: the disk of .* is full/,
  });
  await run(["umount", "--lazy", roots]);
});
