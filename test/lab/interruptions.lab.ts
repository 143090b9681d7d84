import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { bootsmithCommand } from "./support/daemon.js";
import { discoveryLan, diskFile, endOfRun, MiB } from "./support/discovery.js";
import { biosDisk } from "./support/disk.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";

const site = `
kind: Workflow
name: default
provisions: false
overwrite: true
steps:
  - do: script
    name: through-a-reset
    retries: 1
    run: |
      echo first is running
      until wget -q -O /dev/null {{ .urls.assets }}/go; do sleep 1; done 2>/dev/null
  - do: script
    name: through-a-kill
    run: |
      echo second is running
      while wget -q -O /dev/null {{ .urls.assets }}/go; do sleep 1; done 2>/dev/null
      echo second saw the daemon gone | tee /dev/console
  - { do: wipe, all: true }
`;

t.test("a guest reset in mid-step, and a daemon killed in mid-step, end in a correct Run", async (t) => {
  const lab = new Lab(t);
  const mac = "52:54:00:ab:04:04";
  const { lan, server, daemon, assets } = await discoveryLan(lab, site);
  const file = diskFile(lab, 16 * MiB, readFileSync(biosDisk(lab.folder("image"))));
  const guest = await createGuest(lan, { firmware: "bios", mac, disks: [{ bus: "virtio", file }], reboots: true });
  const serial = await guest.powerOn();
  await serial.prints(/first is running/);
  const follower = server.start("logs", [...bootsmithCommand(), "logs", mac, "--follow", "--data", daemon.data]);
  await follower.prints(/first is running/);

  await guest.reset();
  await follower.prints(/Failed: the machine rebooted/);
  writeFileSync(join(assets, "go"), "go");
  await follower.prints(/second is running/);
  await daemon.program.stop("SIGKILL");
  await serial.prints(/second saw the daemon gone/);
  const again = await daemon.startAgain();

  const { status } = await endOfRun(again, serial);
  t.equal(status.state, "Succeeded");
  t.strictSame(
    status.steps.map(({ name, attempts, exitCode }) => [name, attempts, exitCode]),
    [
      ["inventory", 1, 0],
      ["through-a-reset", 2, 0],
      ["through-a-kill", 1, 0],
      ["wipe", 1, 0],
    ],
  );
  t.match(
    await again.cli("logs", mac),
    /--- step 3 \(through-a-kill\)\nsecond is running\nsecond saw the daemon gone\n---/,
  );
  t.ok(
    readFileSync(file).every((byte) => byte === 0),
    "the disk is wiped",
  );

  await again.cli("run", "inventory", mac);
  const asked = await endOfRun(again, serial, 2);
  t.has(asked, { cause: "asked", status: { state: "Succeeded" } }, "a machine that waits takes new work");
  t.equal(serial.output.match(/first is running/g).length, 2, "in the same boot");
  t.match(await again.cli("profile", mac, "--name", "good"), /^kind: HardwareProfile\nname: good\n/);
});
