import t from "tap";
import { parse, stringify } from "yaml";
import { shellQuote } from "../../src/template/index.js";
import { debianImage } from "./support/debian-image.js";
import { discoveryOs } from "./support/discovery-os.js";
import { createInstallGuest } from "./support/guest.js";
import { installLan, renderCatalogue, VERSION } from "./support/install.js";
import { Lab } from "./support/lab.js";
import { hostKeyFingerprints, waitForLogin } from "./support/ssh.js";

const files = { qcow2: (await debianImage()).qcow2, assets: await discoveryOs("x86_64") };

/** Follows the command to its end, logs in as it says, and checks the system before and after a reboot. */
async function checkSystem(t, { server, daemon, key }, command, serial) {
  const [, user, address] = await serial.until("the ssh line", () =>
    /^ssh (\w+)@(\S+)$|not installed/m.exec(command.output),
  );
  t.equal(await command.exit(), 0);
  const ssh = await waitForLogin(server, serial, { address, user, key });
  const facts = await ssh.run(`hostname; sudo -n id -u; df --output=size -B1 / | tail -n 1
    sudo sshd -T | grep -i ^passwordauthentication; sudo passwd -S me; sudo sfdisk --verify /dev/vda 2>&1
    cloud-init status --wait >/dev/null; echo "cloud-init: $?"`);
  const [hostname, root, size] = facts.split("\n");
  t.strictSame({ user, hostname, root }, { user: "me", hostname: "nas", root: "0" });
  t.ok(Number(size) > 7.4e9, `the root fills the disk of 8 GB: ${size}`);
  t.match(facts, /passwordauthentication no\nme L .*\n\/dev\/vda:\nNo errors detected[^]*cloud-init: 0/);

  const { status } = await daemon.get("machine", "nas");
  const offered = (await hostKeyFingerprints(server, address)).map(({ fingerprint }) => fingerprint).sort();
  t.has(status, { state: "Provisioned", system: { os: "debian-13", version: VERSION } });
  t.strictSame(status.system.hostKeys.map(({ fingerprint }) => fingerprint).sort(), offered);

  const runs = await daemon.list("runs");
  const boot = await ssh.run("echo precious >kept; sync; cat /proc/sys/kernel/random/boot_id");
  const before = daemon.program.output.length;
  await ssh.attempt("sudo reboot");
  await serial.until("its netboot", () => /netboots .*sent to its disk/.test(daemon.program.output.slice(before)));
  await waitForLogin(server, serial, { address, user, key });
  t.not(await ssh.run("cat /proc/sys/kernel/random/boot_id"), boot);
  t.equal(await ssh.run("cat kept"), "precious\n", "a reboot with the network first keeps its files");
  t.strictSame((await hostKeyFingerprints(server, address)).map(({ fingerprint }) => fingerprint).sort(), offered);
  t.strictSame(await daemon.list("runs"), runs);
  return ssh;
}

t.jobs = 2;

void t.test("beside a router, the next new BIOS machine is shown, and ends with a login", async (t) => {
  const site = await installLan(new Lab(t), { ...files, proxy: true });
  const command = site.install("--name", "nas");
  await command.prints(/Switch it on/);
  const serial = await (await createInstallGuest(site.lan, { firmware: "bios", mac: "52:54:00:ab:16:01" })).powerOn();
  await command.prints(/QEMU.*\n {2}vda \(8 GB.*: blank\nInstall debian-13 on it, as nas\? \[y\/N\]/);
  command.type("y\n");
  const ssh = await checkSystem(t, site, command, serial);
  t.match(await ssh.run("sudo cloud-init schema --system 2>&1"), /^(?![^]*(deprecat|error))[^]*Valid schema/i);
  const answers = (await (await renderCatalogue(t))("ubuntu-24.04"))["cloud-init/user-data"];
  for (const text of [answers, `#cloud-config\n${stringify(parse(answers).autoinstall["user-data"])}`])
    t.match(await ssh.run(`printf %s ${shellQuote(text)} >config; cloud-init schema -c config 2>&1`), /^Valid schema/m);
  t.match(command.output, /\[#+-+\] \d+% of /, "there was a progress bar");
  t.equal(serial.output.split("bootsmith: discovery OS").length - 1, 1, "the discovery OS was booted once");
});

void t.test("a UEFI machine ends with a login, though it loses its power and its daemon in mid-write", async (t) => {
  const site = await installLan(new Lab(t), files);
  const mac = "52:54:00:ab:16:02";
  const command = site.install(mac, "--name", "nas");
  await command.prints(/switch it on/);
  const guest = await createInstallGuest(site.lan, { firmware: "uefi-pxe", mac });
  const serial = await guest.powerOn();
  const isWriting = async (attempt) => {
    const { attempts, progress } = (await site.daemon.list("runs")).at(-1).status.steps.at(-1);
    return attempts === attempt && progress?.bytes > 0;
  };
  await serial.until("the first write", () => isWriting(1));
  await guest.reset();
  await serial.until("the second write", () => isWriting(2));
  await site.daemon.program.stop("SIGKILL");
  await command.prints(/the daemon: doesn't answer/);
  site.daemon = await site.daemon.startAgain();
  await checkSystem(t, site, command, serial);
  t.match(await site.daemon.cli("logs", "nas"), /the daemon is away: asking again/);
});
