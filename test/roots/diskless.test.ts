import { readdirSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parse } from "yaml";
import { send } from "../support/agent.js";
import { nthMac } from "../support/dhcp-client.js";
import { diskImage, MIB } from "../support/disk-image.js";
import { disklessSite, pretendKits, serveDiskless } from "../support/diskless.js";
import { MINE, prepared } from "../support/install.js";
import { go, nbdSocket, openRoot, option, request } from "../support/nbd-client.js";
import { randomFrom } from "../support/random.js";

const [A, B] = [nthMac(1), nthMac(2)];
const ROOT = "partition 1;";

t.test("machines share one read-only root, and each has its own identity at every boot", async (t) => {
  const site = await serveDiskless(t);
  const [a, b] = [await site.boot(A), await site.boot(B)];
  const root = await openRoot(t, a);
  t.has(root, { size: 12 * MIB, readOnly: true });
  t.equal(String(await root.read(0, 12)), ROOT);
  t.equal(await root.write(0, "x"), 1);
  t.has(parse(a.value("user_data")), { hostname: "52-54-00-00-00-01", users: [{ name: "me" }], phone_home: undefined });
  t.not(a.machineId, b.machineId);
  t.not(a.value("host_key"), b.value("host_key"));

  await site.restart();
  t.equal(String(await (await openRoot(t, a)).read(0, 12)), ROOT, "a running machine finds its root after a restart");
  const again = await site.boot(A);
  t.strictSame([again.machineId, again.value("host_key")], [a.machineId, a.value("host_key")]);
  t.notOk(await openRoot(t, a), "the last boot's name has ended");
  const shown = await site.get(`machines/${A}`);
  t.has(shown.status, {
    state: "Diskless",
    root: undefined,
    system: { os: "mine", hostKeys: [{ type: "ssh-ed25519" }] },
  });
  t.notMatch(JSON.stringify([shown, site.logs]), new RegExp(`${again.name}|secret|PRIVATE`));
  t.match((await site.api("POST", "apply", disklessSite().replace("always", "once"))).body.message, /repeat: always/);

  const readers = [];
  for (let n = 0; n < 17; n++) readers.push(await openRoot(t, b));
  t.equal(await readers[0].call(request(0, 0, 1)), "closed", "a 17th connection ends the oldest");
  t.equal(String(await readers[1].read(0, 12)), ROOT);

  await t.test("malformed requests are refused, and hurt nobody else", async (t) => {
    const bystander = await openRoot(t, b);
    const own = await openRoot(t, again);
    for (const bytes of [
      request(0, 12 * MIB, 1),
      request(0, 2n ** 64n - 1n, 2),
      request(0, 0, 2 ** 32 - 1),
      request(99, 0, 0),
    ])
      t.equal(await own.call(bytes), 22);
    t.equal(await own.call(request(1, 0, 2 ** 32 - 1)), "closed");
    const { socket, answer } = await nbdSocket(t, b.port);
    socket.write(
      Buffer.concat([option(3), option(8), option(7, Buffer.from("\xff\xff\xff\xffab", "latin1")), go("../roots")]),
    );
    for (const refusal of [2, 1, 3, 6]) t.equal((await answer()).type, 2 ** 31 + refusal);
    const { below } = randomFrom("nbd");
    for (let round = 0; round < 40; round++) {
      const bytes = Buffer.concat([go(again.name), request(0, 0, 512), request(1, 0, 4), Buffer.from("data")]);
      bytes[below(bytes.length)] = below(256);
      const client = await nbdSocket(t, b.port);
      client.socket.end(bytes.subarray(0, round % 2 ? undefined : below(bytes.length)));
      await client.take(Infinity);
    }
    t.equal(String(await bystander.read(0, 12)), ROOT);
    t.strictSame(
      site.logs.filter(({ level, msg }) => level >= 50 || /NBD/.test(msg)),
      [],
    );
  });
});

t.test("a persistent root is its machine's alone, and only `reprovision` ends it", async (t) => {
  const site = await serveDiskless(t, { persistent: true, size: "20MiB" });
  const startOf = async (mac) => String(await (await openRoot(t, await site.boot(mac))).read(0, 4));
  const first = await site.boot(A);
  const stale = await openRoot(t, first);
  t.has(stale, { size: 20 * MIB, readOnly: false });
  t.equal(await stale.write(0, "mine"), 0);
  t.equal(await stale.write(20 * MIB - 1, "xx"), 28);
  t.equal(String(await (await openRoot(t, first)).read(0, 8)), "mineitio");
  t.equal(await stale.write(0, "late"), "closed", "a new connection ends the old one");
  t.equal(await startOf(B), "part");
  const { version } = (await site.get(`machines/${A}`)).status.root;
  t.ok((await site.get(`machines/${A}`)).status.root.used < MIB);

  writeFileSync(join(site.config.assets, "new.raw"), diskImage().fill("newer", 2 * MIB, 3 * MIB));
  await site.apply({ ...MINE, image: { url: "new.raw" } });
  await prepared(site, "mine");
  pretendKits(site.config.assets);
  t.equal((await site.boot(A)).kernel, first.kernel, "it keeps its own image's kernel");
  t.equal(await startOf(nthMac(3)), "newe");

  await site.post(`machines/${A}/reprovision`);
  await site.post(`machines/${A}/cancel`);
  await site.api("DELETE", `machines/${A}?forget=true`);
  t.equal(await startOf(A), "mine", "after a `cancel`, and a `delete`");
  await site.apply(disklessSite());
  t.equal(await startOf(A), "newe");

  await site.daemon.close();
  for (const name of readdirSync(site.config.data).filter((one) => one.startsWith("registry.")))
    rmSync(join(site.config.data, name));
  writeFileSync(join(site.config.data, "roots/52-54-00-00-00-02.root"), "spoilt");
  const images = join(site.config.assets, ".systems/images");
  const unpacked = readdirSync(images);
  await site.restart();
  await site.apply([{ ...MINE, image: { url: "new.raw" } }, ...JSON.parse(disklessSite({ persistent: true }))]);
  t.equal(await startOf(A), "mine", "after a boot that didn't use it, and a lost registry");
  t.has((await site.get(`machines/${A}`)).status.root, { version, size: 20 * MIB });
  t.match((await site.boot(B)).waits, /is damaged: bootsmith reprovision/);
  t.strictSame(readdirSync(images), unpacked);

  for (const mac of [A, B]) await site.post(`machines/${mac}/reprovision`);
  t.strictSame([await startOf(A), await startOf(B)], ["newe", "newe"]);
  await (await openRoot(t, await site.boot(A))).write(0, "anew");
  t.equal(await startOf(A), "anew", "one `reprovision` resets it once");
});

t.test("a persistent root outlasts its image's date and its machine's record, but isn't another owner's", async (t) => {
  const site = await serveDiskless(t, { persistent: true });
  const startOf = async () => String(await (await openRoot(t, await site.boot(B))).read(0, 4));
  await site.apply({ kind: "Machine", name: "two-nics", macs: [A, B] });
  await (await openRoot(t, await site.boot(B))).write(0, "mine");
  await site.api("DELETE", "machines/two-nics?forget=true");
  t.equal(await startOf(), "mine", "it comes back by its second NIC");

  const images = join(site.config.assets, ".systems/images");
  for (const name of readdirSync(images)) utimesSync(join(images, name), 1e9, 1e9);
  t.equal(await startOf(), "mine", "after a copy that dropped the dates");

  const [{ name: workflow }] = (await site.get("workflows")).items;
  await site.apply({ kind: "Claim", name: "web", count: 1, match: { mac: B }, workflow });
  await site.post(`machines/${B}/reprovision`);
  await prepared(site, "mine");
  t.equal(await startOf(), "part");
  await site.api("DELETE", "claims/web");
  await site.apply({ kind: "Claim", name: "mail", count: 1, match: { mac: B }, workflow });
  t.match((await site.boot(B)).waits, /made for claim .?web.?: bootsmith reprovision/);
  await site.post(`machines/${B}/reprovision`);
  await send(`${(await site.netboot(B)).arg("bootsmith.attempt")}/root`);
  t.notMatch(JSON.stringify(await site.post(`machines/${B}/cancel`)), /taken back/, "once it has been erased");
});
