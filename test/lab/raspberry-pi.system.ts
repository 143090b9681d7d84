import { join } from "node:path";
import t from "tap";
import { sshKey } from "../support/install.js";
import { run } from "./support/command.js";
import { diskFile } from "./support/discovery.js";
import { assetsWithKits, OS } from "./support/diskless.js";
import { Lab } from "./support/lab.js";
import { readCard, replayRom, startKernel, wholePiImage } from "./support/raspberry-pi.js";
import { netbootLan } from "./support/site.js";
import { createKeyPair, hostKeyFingerprints, waitForLogin } from "./support/ssh.js";

const PI = { model: 4, mac: "dc:a6:32:00:17:03", serial: "0a1b2c3d" } as const;
const address = "10.77.0.23";

t.test("a Pi that is declared by its serial is installed, and boots its disk to SSH with no wizard", async (t) => {
  const lab = new Lab(t);
  const key = await createKeyPair(lab);
  const { assets, kitOf } = await assetsWithKits(t, lab, await wholePiImage(), ["rpi"]);
  await run(["sh", "-ec", 'mkdir "$1"; cp -r "$0" "$1/rpi"', kitOf("rpi"), join(assets, "discovery")]);
  const site = [OS, { kind: "Machine", name: "pi-01", serial: PI.serial, ip: address }];
  const { lan, server, daemon } = await netbootLan(lab, { assets }, JSON.stringify(site));
  await daemon.api("POST", "machines/pi-01/install", { os: OS.name, user: "me", sshKeys: [key.publicKey, sshKey(1)] });

  const card = diskFile(lab, 4e9);
  const writing = await startKernel(lan, "virt", PI.mac, await replayRom(lan, PI), card);
  await writing.prints(/wrote debian/);
  await writing.exit();
  t.equal(await replayRom(lan, PI), undefined);

  const serial = await startKernel(lan, "virt", PI.mac, await readCard(lan, card), card);
  const ssh = await waitForLogin(server, serial, { address, user: "me", key });
  const status = await serial.until("its callback", async () => {
    const { status } = await daemon.get("machine", "pi-01");
    return status.state === "Provisioned" && status;
  });
  t.equal(await ssh.run("hostname; sudo id -u; systemctl is-active userconfig || true"), "pi-01\n0\ninactive\n");
  t.strictSame(
    status.system.hostKeys.map(({ fingerprint }) => fingerprint).sort(),
    (await hostKeyFingerprints(server, address)).map(({ fingerprint }) => fingerprint).sort(),
  );
  t.match(await ssh.run("id -Gn; systemctl is-enabled ssh"), /\bgpio\b.*\nenabled\n/);
});
