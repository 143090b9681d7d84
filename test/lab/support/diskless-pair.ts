import { setTimeout as sleep } from "node:timers/promises";
import { OS } from "./diskless.js";
import type { FirmwareName } from "./firmware.js";
import { createGuest } from "./guest.js";
import type { Lab } from "./lab.js";
import type { Lan } from "./lan.js";
import type { Program } from "./program.js";
import { netbootLan } from "./site.js";
import { createKeyPair, hostKeyFingerprints, waitForLogin } from "./ssh.js";

/** Both give its console. `restarted` does so once the guest, which has been told to reboot, is on its way up. */
type Guest = {
  mac: string;
  powerOn: (lan: Lan) => Promise<Program>;
  restarted: (lan: Lan, serial: Program) => Promise<Program>;
};

export const restartingGuest = (firmware: FirmwareName, mac: string): Guest => ({
  mac,
  powerOn: async (lan) => (await createGuest(lan, { firmware, mac, memory: 1024, reboots: true })).powerOn(),
  async restarted(_lan, serial) {
    await serial.prints(/starting the system[^]*starting the system/);
    return serial;
  },
});

/** Boots both from `OS`, the second with a persistent root, and takes them through a kill of the daemon and a reboot. */
export async function checkDisklessPair(t, lab: Lab, assets: string, guests: [Guest, Guest]) {
  const key = await createKeyPair(lab);
  const machines = [
    { ...guests[0], name: "fleeting", ip: "10.77.0.21", persistent: false },
    { ...guests[1], name: "lasting", ip: "10.77.0.22", persistent: true },
  ];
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
  const served = await netbootLan(lab, { assets }, JSON.stringify([OS, ...site]));
  const { lan, server } = served;
  let { daemon } = served;

  const [fleeting, lasting] = await Promise.all(
    machines.map(async ({ name, powerOn, restarted, ip: address }) => {
      let serial = await powerOn(lan);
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
      const reboot = async () => {
        await ssh.attempt("sudo reboot");
        serial = await restarted(lan, serial);
        await login();
      };
      return { ssh, reboot, identity, first };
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
    [fleeting, lasting].map(async ({ reboot, identity, first }) => {
      await reboot();
      t.strictSame(await identity(), first);
    }),
  );
  t.equal(await lasting.ssh.run("cat kept"), "precious\n");
  t.not((await fleeting.ssh.attempt("cat kept")).code, 0);
  const { used } = (await daemon.get("machine", "lasting")).status.root;
  t.ok(used < 200e6, `its file takes ${used} bytes`);
}
