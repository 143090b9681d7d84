import { symlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import t from "tap";
import { version } from "../../src/daemon/version.js";
import { shellQuote } from "../../src/template/index.js";
import { serveDebianArchive } from "./support/debian-archive.js";
import { debianImage } from "./support/debian-image.js";
import { createGuest } from "./support/guest.js";
import { standInForDebian } from "./support/install.js";
import { IPMI_PASSWORD, startIpmiSim } from "./support/ipmi.js";
import { Lab } from "./support/lab.js";
import { createLan } from "./support/lan.js";
import { startLibvirt } from "./support/libvirt.js";
import { buildPackage } from "./support/package.js";
import { powerTools, startServerGuest } from "./support/server-guest.js";
import { network, SERVER } from "./support/site.js";
import { createKeyPair, waitForLogin } from "./support/ssh.js";

/** The administrator's host, which also stands in for Debian's servers, a BMC and a hypervisor. */
const DESK = "10.77.0.2";
const CONFIG = "/etc/bootsmith/bootsmith.yaml";
const LIBVIRT_SOCKET = "/run/libvirt/libvirt-sock";
const NEXT_VERSION = "99.0.0";
const LOOKED_AT = { name: "looked-at", macs: ["52:54:00:ab:22:02"] };
const DISKLESS = { name: "diskless", macs: ["52:54:00:ab:22:03"], ip: "10.77.0.23" };
const GAVE_UP = "No bootable device";

/** Gives its console once that shows `started`. On a busy host, the emulated server can be slower than a ROM waits for. */
async function netboot(guest: Awaited<ReturnType<typeof createGuest>>, started: RegExp) {
  for (let tries = 0; tries < 3; tries++) {
    const screen = await guest.powerOn();
    const [shown] = await screen.prints(new RegExp(`${started.source}|${GAVE_UP}`), 2_400_000);
    if (shown !== GAVE_UP) return screen;
    await screen.stop();
  }
  throw new Error("the guest's ROM gave up three times");
}

t.test("the .deb on Debian 13, from its install to its purge", async (t) => {
  const lab = new Lab(t);
  const lan = await createLan(lab);
  const desk = await lan.addHost("desk", { address: `${DESK}/24` });
  const key = await createKeyPair(lab);
  const serial = await startServerGuest(lan, key);

  const shared = lab.folder("shared");
  desk.start("shared files", ["busybox", "httpd", "-f", "-p", `${DESK}:80`, "-h", shared]);
  const { deb, tarball } = await buildPackage(lab, shared);
  const archive = await serveDebianArchive(desk, DESK);
  const mirrors = { ...archive.mirrors, ...(await standInForDebian(desk, (await debianImage()).qcow2, DESK)) };
  const ssh = await waitForLogin(desk, serial, { address: SERVER, user: "me", key });

  const fetch = (file: string) => `curl --silent --show-error --fail http://${DESK}/${basename(file)}`;
  const install = (file: string) => ssh.run(`${fetch(file)} >/tmp/new.deb && sudo apt install --yes /tmp/new.deb 2>&1`);
  const unit = async (property: string) => (await ssh.run(`systemctl show --value -p ${property} bootsmith`)).trim();
  const get = async (what: string) => JSON.parse(await ssh.run(`bootsmith get ${what} -o json`));
  const apply = (...resources: object[]) =>
    ssh.run(`echo ${shellQuote(JSON.stringify(resources))} >site.json && bootsmith apply -f site.json`);
  const configure = (more = {}) => {
    writeFileSync(join(shared, "config"), JSON.stringify({ ...archive, mirrors, networks: [network], ...more }));
    return ssh.run(`${fetch("config")} | sudo tee ${CONFIG}`);
  };
  // One login follows the log, since each costs the guest seconds.
  const journal = ssh.start("journal", "sudo journalctl --follow --lines=all --output=cat --unit=bootsmith");
  const ends = async (t, job: string) => {
    const [line] = await journal.prints(new RegExp(`^.*"event":"${job}-(ready|failed)".*`, "m"), 2_400_000);
    t.match(line, `${job}-ready`);
  };

  await t.test("once installed it serves nothing, hasn't failed, and says what to do", async (t) => {
    t.not((await ssh.attempt("which node")).code, 0);
    t.match(await install(deb), /serves no interface.*sudoedit.*systemctl restart bootsmith/s);
    t.equal(await unit("UnitFileState"), "enabled");
    t.equal(await unit("ActiveState"), "inactive");
    t.match((await ssh.attempt("sudo systemctl status --full bootsmith")).stdout, `Name one in ${CONFIG}, then run`);
    t.notMatch(await ssh.run("ss -Hlntu"), /:(67|69|4011|8080|8081) /);
    t.match(await ssh.attempt("bootsmith get machines"), { code: 4, stderr: /sudo systemctl start bootsmith/ });
  });

  await t.test("a faulty config fails the start, and a good one is served as soon as systemctl returns", async (t) => {
    await configure({ enrolment: "open" });
    t.not((await ssh.attempt("sudo systemctl restart bootsmith")).code, 0);
    await journal.prints(/bootsmith\.yaml:1.*enrolment/);
    await configure();
    t.match(await ssh.run("sudo systemctl restart bootsmith && ss -Hlnu"), /%eth0:67 /);
    t.match(await ssh.run("ps -o user:20= -p $(systemctl show --value -p MainPID bootsmith)"), /^bootsmith\b/);
  });

  await t.test("the group has the commands and none of the files, and others have neither", async (t) => {
    t.match(await ssh.attempt("bootsmith get machines"), { code: 1, stderr: /usermod -aG bootsmith/ });
    await ssh.run("sudo usermod -aG bootsmith me");
    const step = { do: "diskless", os: "debian-13", user: "me", sshKeys: [key.publicKey], persistent: true };
    await apply(
      { kind: "Workflow", name: "look", steps: [{ do: "inventory" }] },
      { kind: "Workflow", name: "nodes", repeat: "always", steps: [step] },
      { kind: "Rule", name: "look", match: { mac: LOOKED_AT.macs[0] }, workflow: "look" },
      { kind: "Rule", name: "nodes", match: { mac: DISKLESS.macs[0] }, workflow: "nodes" },
      ...[LOOKED_AT, DISKLESS].map((machine) => ({ kind: "Machine", ...machine })),
    );
    t.match(await ssh.attempt("cat /var/lib/bootsmith/data/registry.mdb"), { code: 1, stderr: /Permission denied/ });
    t.match(await ssh.attempt("ls /var/lib/bootsmith"), { code: 2, stderr: /Permission denied/ });
  });

  await t.test("a reload changes a setting, in the same process", async (t) => {
    const pid = await unit("MainPID");
    await configure({ limits: { machines: 500 } });
    await ssh.run("sudo systemctl reload bootsmith");
    await journal.prints(/reloading the config changed limits"/);
    t.equal(await unit("MainPID"), pid);
  });

  await t.test("it downloads the loaders and builds the discovery OS, and a guest boots them", async (t) => {
    await ends(t, "loader");
    await ends(t, "discovery");
    const guest = await createGuest(lan, { firmware: "bios", plainRom: true, mac: LOOKED_AT.macs[0] });
    const screen = await netboot(guest, /bootsmith: discovery OS/);
    await journal.prints(/"event":"run-succeeded"/);
    await screen.stop();
    t.match(screen.output, /iPXE 1\.21[^]*bootsmith: discovery OS/);
    t.match((await get("machine looked-at")).status.inventory.nics, [{ mac: LOOKED_AT.macs[0] }]);
  });

  let node: Awaited<ReturnType<typeof waitForLogin>>;
  let next: string;
  await t.test("it downloads an image and makes its initrd, and a guest with no disk boots it", async (t) => {
    ({ deb: next } = await buildPackage(lab, shared, NEXT_VERSION));
    await ends(t, "system");
    const guest = await createGuest(lan, { firmware: "bios", mac: DISKLESS.macs[0], memory: 1024 });
    const [screen] = await Promise.all([netboot(guest, /starting the system/), ends(t, "initrd")]);
    node = await waitForLogin(desk, screen, { address: DISKLESS.ip, user: "me", key });
    t.equal(await node.run("echo precious >kept; sync; hostname"), "diskless\n");
  });

  await t.test("it runs ipmitool and virsh", async (t) => {
    const bmc = await startIpmiSim(desk, DESK);
    symlinkSync(await powerTools(), join(shared, "tools.tar"));
    await ssh.run(`${fetch("tools.tar")} | sudo tar --extract --skip-old-files --directory /`);
    const ipmi = { via: "ipmi", address: DESK, user: "admin", passwordSecret: "bmc", cipher: 3 };
    const hypervisor = await startLibvirt(desk);
    const domain = join(lab.folder("domain"), "vm.xml");
    writeFileSync(
      domain,
      "<domain type='qemu'><name>vm</name><memory>65536</memory><os><type>hvm</type></os></domain>",
    );
    await hypervisor.virsh("define", domain);
    // ssh puts that libvirt's socket where the guest's own would be, and it is opened to a group as there.
    await ssh.run("sudo install -d -o me /run/libvirt");
    const forward = ["-R", `${LIBVIRT_SOCKET}:${new URL(hypervisor.uri).searchParams.get("socket")}`];
    const open = `sudo groupadd libvirt && sudo chgrp libvirt ${LIBVIRT_SOCKET} && chmod 660 ${LIBVIRT_SOCKET}`;
    await ssh.start("libvirt's socket", `${open} && echo open && sleep 3600`, forward).prints(/^open/m);
    await ssh.run("sudo usermod -aG libvirt bootsmith && sudo systemctl restart bootsmith");
    const libvirt = { via: "libvirt", uri: "qemu:///system", domain: "vm" };
    await apply(
      { kind: "Secret", name: "bmc", value: IPMI_PASSWORD },
      { kind: "Machine", name: "metal", macs: ["52:54:00:ab:22:04"], power: ipmi },
      { kind: "Machine", name: "virtual", macs: ["52:54:00:ab:22:05"], power: libvirt },
    );
    await ssh.run("bootsmith power on metal");
    t.ok(await bmc.program.until("the power", () => bmc.actions.includes("power 1")));
    await ssh.run("bootsmith power on virtual");
    t.match(await hypervisor.virsh("domstate", "vm"), "running");
    await hypervisor.virsh("destroy", "vm");
  });

  const state = () => ssh.run(`sudo cat ${CONFIG} /var/lib/bootsmith/data/admin.token; bootsmith get machines -o name`);

  await t.test("an upgrade keeps the config and the data, restarts it, and the diskless guest goes on", async (t) => {
    const [before, pid] = [await state(), await unit("MainPID")];
    t.match(await install(next), `Unpacking bootsmith (${NEXT_VERSION}) over (${version})`);
    t.equal(await unit("ActiveState"), "active");
    t.not(await unit("MainPID"), pid);
    t.match((await ssh.attempt("bootsmith doctor")).stdout, `Bootsmith ${NEXT_VERSION} is running, and serves eth0`);
    t.equal(await state(), before);
    t.equal(await node.run("echo 3 | sudo tee /proc/sys/vm/drop_caches >/dev/null; cat kept"), "precious\n");
    t.notMatch(journal.output, /EPERM|EACCES|EROFS|not permitted/);
  });

  await t.test("a member of the group makes a backup, and the service starts on what root restores", async (t) => {
    await ssh.run("bootsmith backup bootsmith.gz && bootsmith delete machine metal && sudo systemctl stop bootsmith");
    await ssh.run("sudo bootsmith restore bootsmith.gz --data /var/lib/bootsmith/data --force");
    t.match(await ssh.run("sudo systemctl start bootsmith && bootsmith get machines -o name"), /metal$/m);
  });

  await t.test("removing it keeps the config and the data, and a purge keeps the data", async (t) => {
    await ssh.run("sudo dpkg --remove bootsmith");
    t.equal(await unit("ActiveState"), "inactive");
    t.match(await ssh.run(`cat ${CONFIG}`), network.range);
    t.match(await ssh.run("sudo dpkg --purge bootsmith"), "Keeping /var/lib/bootsmith");
    t.equal(await ssh.run("sudo find /etc /usr/lib /usr/bin -maxdepth 4 -name 'bootsmith*'"), "");
    t.match(await ssh.run("sudo find /var/lib/bootsmith/data"), /^(?=[^]*registry\.mdb$)(?=[^]*\.root$)/m);
  });

  await t.test("the tarball in /usr/local runs as the service too, on the same data", async (t) => {
    await ssh.run(`${fetch(tarball)} | sudo tar -xz -C /usr/local --strip-components=1 --no-overwrite-dir`);
    await ssh.run(`sudo install -D -m 644 /usr/local/share/bootsmith/bootsmith.yaml ${CONFIG}`);
    await ssh.run("sudo systemd-sysusers && sudo systemctl enable bootsmith");
    await configure();
    t.match(await ssh.run("sudo systemctl restart bootsmith && bootsmith get machines -o name"), /diskless$/m);
  });
});
