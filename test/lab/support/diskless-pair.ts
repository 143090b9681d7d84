import { setTimeout as sleep } from "node:timers/promises";
import { join } from "node:path";
import t from "tap";
import { Kits } from "../../src/discovery/kits.js";
import { Config } from "../../src/resources/config.js";
import { imagePath } from "../../src/systems/store.js";
import { entry, keeperOf } from "../systems/keeper.js";
import { run } from "./support/command.js";
import { debianImage } from "./support/debian-image.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";
import { netbootLan } from "./support/site.js";
import { createKeyPair, hostKeyFingerprints, waitForLogin } from "./support/ssh.js";
import { until } from "./support/wait.js";

const OS = { kind: "OperatingSystem", name: "debian", image: { url: "debian.raw" }, configure: "cloud-init" };

/** The LAN has no way to Debian's archive, so the initrd is made out here, by the daemon's own code. */
async function assetsWithKit(t, lab: Lab) {
  const assets = lab.folder("assets");
  await run(["cp", "--sparse=always", (await debianImage()).raw, join(assets, "debian.raw")]);
  const earlier = await keeperOf(t, assets);
  const { image } = await earlier.ready(entry(OS));
  await earlier.keeper.stop();
  const events = { emit: ({ message }) => t.fail(message) };
  const kits = new Kits({
    assets,
    pathOf: (id) => join(assets, imagePath(id)),
    settings: Config.parse({}),
    events,
    clock: Date.now,
  });
  await until("the initrd", () => !t.passing() || kits.awaited(image.id, "x86_64") === undefined);
  return assets;
}

t.test("two guests with no disk boot one image, and a persistent one keeps its files", async (t) => {
  const lab = new Lab(t);
  const key = await createKeyPair(lab);
  const machines = [
    { name: "fleeting", firmware: "bios", mac: "52:54:00:ab:17:01", ip: "10.77.0.21", persistent: false },
    { name: "lasting", firmware: "uefi-pxe", mac: "52:54:00:ab:17:02", ip: "10.77.0.22", persistent: true },
  ] as const;
  const site = machines.flatMap(({ name, mac, ip, persistent }) => [
    {
      kind: "Workflow",
      name,
      repeat: "always",
      steps: [{ do: "diskless", os: "debian", user: "me", sshKeys: [key.publicKey], persistent }],
    },
    { kind: "Rule", name, match: { mac }, workflow: name },
    { kind: "Machine", name, macs: [mac], ip },
  ]);
  const served = await netbootLan(lab, { assets: await assetsWithKit(t, lab) }, JSON.stringify([OS, ...site]));
  const { lan, server } = served;
  let { daemon } = served;

  const [fleeting, lasting] = await Promise.all(
    machines.map(async ({ name, firmware, mac, ip: address }) => {
      const serial = await (await createGuest(lan, { firmware, mac, memory: 1024, reboots: true })).powerOn();
      const login = () => waitForLogin(server, serial, { address, user: "me", key });
      const ssh = await login();
      const identity = async () => ({
        name: (await ssh.run("hostname")).trim(),
        id: await ssh.run("cat /etc/machine-id"),
        keys: (await hostKeyFingerprints(server, address)).map(({ fingerprint }) => fingerprint),
      });
      const first = await identity();
      const { status } = await daemon.get("machine", name);
      t.equal(first.name, name);
      t.strictSame(
        status.system.hostKeys.map(({ fingerprint }) => fingerprint),
        first.keys,
      );
      await ssh.run("echo precious >kept; sync");
      return { ssh, serial, login, identity, first };
    }),
  );
  t.not(fleeting.first.id, lasting.first.id);
  t.notSame(fleeting.first.keys, lasting.first.keys);

  // With nothing cached, and reads and unflushed writes under way.
  const work = `echo 3 | sudo tee /proc/sys/vm/drop_caches >/dev/null; echo begun >/dev/shm/work
    for n in 1 2 3 4 5 6; do cat /usr/bin/python3 >copy$n; echo 1 | sudo tee /proc/sys/vm/drop_caches >/dev/null; sleep 1; done
    sync; echo 3 | sudo tee /proc/sys/vm/drop_caches >/dev/null; cat copy* | cksum; for n in 1 2 3 4 5 6; do cat /usr/bin/python3; done | cksum`;
  const working = [fleeting, lasting].map(({ ssh }) => ssh.run(work));
  await lasting.ssh.run("until [ -s copy2 ]; do sleep 0.2; done");
  await daemon.program.stop("SIGKILL");
  await sleep(20_000);
  daemon = await daemon.startAgain();
  for (const output of await Promise.all(working)) t.match(output, /^(.+)\n\1\n$/, "it rode out a kill of the daemon");
  t.match(await lasting.ssh.run("cloud-init status --wait; df --output=size -B1 /"), /status: done[^]*\b8\d{9}\n/);
  t.notMatch(await lasting.ssh.run("sudo dmesg"), /I\/O error|EXT4-fs error/);

  await Promise.all(
    [fleeting, lasting].map(async ({ ssh, serial, login, identity, first }) => {
      await ssh.attempt("sudo reboot");
      await serial.prints(/starting the system[^]*starting the system/);
      await login();
      t.strictSame(await identity(), first);
    }),
  );
  t.equal(await lasting.ssh.run("cat kept"), "precious\n");
  t.not((await fleeting.ssh.attempt("cat kept")).code, 0);
  const { used } = (await daemon.get("machine", "lasting")).status.root;
  t.ok(used < 200e6, `its file takes ${used} bytes`);
});
