import { closeSync, openSync, writeSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { run } from "../../dist/test/lab/support/command.js";
import { until } from "../../dist/test/lab/support/wait.js";
import { diskImage, MIB } from "../../dist/test/support/disk-image.js";
import { disklessSite, pretendKits, rootIn } from "../../dist/test/support/diskless.js";
import { LOGIN, MINE } from "../../dist/test/support/install.js";
import { fetchHttp } from "../load/firmware.js";
import { inParallel } from "../load/fleet.js";
import { withRelayThread } from "../load/relay-thread.js";
import { percentile } from "../report.js";
import { MB, SERVER } from "../rig.js";
import { startBootsmith } from "../servers/bootsmith.js";
import { NBDKIT_PORT, startNbdkit } from "../servers/peers.js";
import { addBootFiles } from "../site.js";

export const title = "Diskless roots over NBD (nbdcopy)";

/** One partition of random bytes. */
function addImage(rig, mebibytes) {
  rig.addAsset("mine.raw", (1 + mebibytes) * MIB);
  const head = diskImage([{ start: 1, size: 1 }], { table: "mbr" }).subarray(0, MIB);
  head.writeUInt32LE(mebibytes * 2048, 458);
  const file = openSync(join(rig.assets, "mine.raw"), "r+");
  writeSync(file, head);
  closeSync(file);
}

/** Takes a machine as far as its initrd's request, and gives the URI of its root. */
async function rootOf(relay, client) {
  const { file, address } = await relay.lease(client, "ipxe");
  const [, attempt] = /bootsmith\.attempt=(\S+)/.exec((await fetchHttp(file, address)).text);
  const { port, name } = rootIn(await (await fetch(`${attempt}/root`, { method: "POST" })).text());
  return `nbd://${SERVER}:${port}/${name}`;
}

async function secondsToRead(uri, ...flags) {
  const started = performance.now();
  await run(["nbdcopy", "--no-extents", ...flags, uri, "null:"]);
  return (performance.now() - started) / 1000;
}

export async function measure(rig, report) {
  const [mebibytes, clients] = rig.short ? [16, 5] : [500, 100];
  addBootFiles(rig);
  addImage(rig, mebibytes);
  const server = await startBootsmith(rig, { site: JSON.stringify(MINE) });
  await until(
    "the image",
    async () => (await server.api("POST", "installs/prepare", { os: "mine", ...LOGIN })).state !== "Preparing",
  );
  pretendKits(rig.assets);
  await server.api("POST", "apply", JSON.parse(disklessSite()));
  const nbdkit = await startNbdkit(rig, join(rig.assets, "mine.raw"));

  await withRelayThread(async (relay) => {
    const roots = await inParallel(clients, 4, (client) => rootOf(relay, client));
    for (const [what, flags] of Object.entries({ "one connection": ["--connections=1"], "nbdcopy's defaults": [] })) {
      const [ours, theirs] = [[], []];
      for (let round = 0; round < (rig.short ? 1 : 5); round++) {
        ours.push((mebibytes * MIB) / MB / (await secondsToRead(roots[0], ...flags)));
        theirs.push(((mebibytes + 1) * MIB) / MB / (await secondsToRead(`nbd://${SERVER}:${NBDKIT_PORT}`, ...flags)));
      }
      report.atLeast(
        what,
        report.samples(`Bootsmith, ${what}`, ours, "MB/s") / report.samples("nbdkit", theirs, "MB/s"),
        0.8,
      );
    }

    let reading = true;
    const readers = Promise.all(roots.map((root) => secondsToRead(root, "--connections=1", "--requests=8"))).finally(
      () => (reading = false),
    );
    const leases = [];
    for (let client = clients; reading; client++) {
      leases.push(relay.lease(client, "bios"));
      await sleep(20);
    }
    const delays = (await Promise.all(leases)).flatMap((lease) => lease.delays);
    report.note(
      `${clients} clients read ${mebibytes} MiB each in ${Math.round(Math.max(...(await readers)))} s, beside ${delays.length} DHCP replies`,
    );
    report.under("p99 of those replies", percentile(delays, 0.99), 100, "ms");
  });
  await nbdkit.stop();
  report.under("peak resident", (await server.stop()).resident / MB, 400, "MB");
}
