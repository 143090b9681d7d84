// What can be done to machines in the dashboard.
import t from "tap";
import { send } from "../support/agent.js";
import { BASICS, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { serveSystem, sshKey, targetOn } from "../support/install.js";
import { PLUG_SECRET, poweredMachine, powerOn, startPlug } from "../support/plug.js";
import { open, openAsOperator } from "./support/browser.js";

const [A, B, C] = [1, 2, 3].map(nthMac);
const NAME = "52-54-00-00-00-01";
const usedDisk = (name, serial, size = 500e9) => ({
  name,
  size,
  serial,
  model: "Acme SSD",
  content: "system" as const,
});

async function fillInstall({ page, button }) {
  await button("Install...").click();
  await page.getByLabel(/^System/).selectOption("mine");
  await page.getByLabel("User").fill("me");
  await page.getByLabel("Public SSH keys").fill(`${sshKey(1)} me@laptop\r\n${sshKey(3)}`);
}

t.test("an operator approves, names and installs a new machine, stage by stage to its ssh line", async (t) => {
  const site = await serveSystem(t, { config: { enrollment: "approve" } });
  const pc = targetOn(site, A);
  const tab = await openAsOperator(t, site);
  const { page, see, button, dialog, accessible, faults } = tab;
  const { address } = await pc.netboot();
  await page.getByRole("link", { name: NAME }).click();
  await button("Approve").click();
  await see(`Approved ${NAME}.`);
  await fillInstall(tab);
  await page.getByLabel("Name").fill("nas");
  await accessible("the install form");
  await page.getByLabel("Public SSH keys").fill("-----BEGIN OPENSSH PRIVATE KEY-----");
  await button("Review the disks").click();
  await dialog.getByText("private key").waitFor();
  t.equal(await page.evaluate("localStorage.length"), 0, "which isn't remembered");
  await page.getByLabel("Public SSH keys").fill(sshKey(1));
  await button("Review the disks").click();
  await see("Nothing is erased");
  await button(`Install mine on ${NAME}`).click();
  await page.getByRole("heading", { name: "nas", exact: true }).waitFor();
  t.match(page.url(), /#\/machines\/nas$/);
  t.equal((await pc.status()).consent, undefined, "the look still protects it");

  const reaches = (stage) => page.locator("[aria-current=step]", { hasText: stage }).waitFor();
  await reaches("Switch it on");
  const look = await pc.discover("inventory");
  await reaches("Look at the disks");
  await send(`${look.url}/inventory`, pc.report());
  const step = await pc.work("install");
  await send(`${step.url}/disks`, pc.report());
  await site.http(`${step.url}/bytes/0`);
  await reaches("Write the system");
  await accessible("an install under way");
  await send(`${step.url}/written`);
  await reaches("First boot");
  await pc.callBack(step);
  await see(`ssh me@${address}`);
  await see("Host key SHA256:");
  await accessible("an installed machine");
  t.same(faults, []);
});

t.test("before a disk is erased the page shows what it holds, and that disk is the one that is written", async (t) => {
  const site = await serveSystem(t);
  const [system, data] = [usedDisk("sda", "system"), usedDisk("sdb", "data", 8e12)];
  const pc = targetOn(site, A, { disks: [system, data] });
  await pc.install({ disk: "/dev/sda" });
  await pc.discover("install");
  const tab = await open(t, site);
  const { page, go, see, button, dialog, accessible, faults } = tab;
  await go(`machines/${A}`);
  await fillInstall(tab);
  await dialog.getByLabel(/^Disk/).selectOption({ index: 1 });
  await button("Review the disks").click();
  await see("erases the disk");
  t.match(
    await dialog.innerText(),
    /sda\s+Holds ext4\s+500 GB.*serial system\s+Will be erased\s+sdb\s+Holds ext4\s+8 TB/s,
  );
  t.equal(await page.evaluate("document.activeElement.textContent.trim()"), "Cancel");
  await accessible("the review of an install");
  await button(`Install mine on ${NAME}`).click();
  await see("Switch it on");
  [system.name, data.name] = ["sdb", "sda"];
  const { url } = await pc.discover("install");
  t.equal((await send(`${url}/disks`, pc.report())).text, "500000000000 /dev/sdb\nend\n");
  t.same(faults, []);
});

t.test("many machines are approved, labelled, held and installed at once", async (t) => {
  const site = await serveSystem(t, { config: { enrollment: "approve" } });
  for (const mac of [A, B, C]) await site.netboot(mac);
  const all = async () => (await site.get("machines")).items;
  const tab = await open(t, site);
  const { page, see, button, faults } = tab;
  await page.getByLabel("Select this page").check();
  await page.getByLabel("Select 52-54-00-00-00-03").uncheck();
  await button("Approve...").click();
  await see("Nothing is erased");
  await button("Approve 2 machines").click();
  await see("Approved 2 machines.");
  await button("Label...").click();
  await page.getByLabel("Labels to set").fill("rack = r1\nnote=a=b");
  await button("Save").click();
  await see("Labelled 2 machines.");
  await button("Hold").click();
  await see("Held 2 machines.");
  const changed = { hold: true, labels: { rack: "r1", note: "a=b" }, status: { approved: true } };
  t.has(await all(), [changed, changed, { hold: undefined, labels: undefined, status: { approved: false } }]);

  await site.api("PATCH", `machines/${A}`, { hold: false });
  await button("Unhold 1...").waitFor();
  await fillInstall(tab);
  await button("Review the disks").click();
  await see(/00-02.* is held/);
  await button(`Install mine on ${NAME}`).click();
  await see(`Installing mine on ${NAME}.`);
  t.same(
    (await all()).map(({ status }) => status.state),
    ["Pending", "Held", "Unapproved"],
  );
  t.same(faults, []);
});

t.test("a machine gets a name, labels and a fixed address, and the page says what belongs to a site", async (t) => {
  const site = await serve(t, { site: BASICS });
  await site.api("POST", "apply?site=git@example.com:lab.git", [
    { kind: "Machine", name: "kept", macs: [B], ip: "127.0.0.9" },
  ]);
  await site.netboot(A);
  await site.api("PATCH", `machines/${A}`, { labels: { old: "1" } });
  const { page, go, see, button, dialog, accessible, faults } = await open(t, site);
  await go(`machines/${NAME}`);
  await button("Edit...").click();
  t.notMatch(await dialog.innerText(), "site");
  await page.getByLabel("Name").fill("nas");
  await site.api("PATCH", `machines/${A}`, { labels: { meanwhile: "yes" } });
  await see("meanwhile=yes");
  for (const [ip, labels, said] of [
    ["127.0.0.9", "", 'belongs to Machine "kept"'],
    ["10.9.9.9", "", "in none of the daemon's networks"],
    ["127.0.0.255", "", "broadcast address"],
    ["127.0.0.1", "", "the server's own address"],
    ["127.0.0.8", "rack", 'line 1: "rack" isn\'t key=value'],
    [" 127.0.0.8 ", "rack=r2", "Saved nas."],
  ]) {
    await page.getByLabel("Fixed address").fill(ip);
    await dialog.getByLabel("Labels").fill(labels);
    await button("Save").click();
    await see(said);
  }
  const { name, ip, labels } = await site.get(`machines/${A}`);
  t.same({ name, ip, labels }, { name: "nas", ip: "127.0.0.8", labels: { meanwhile: "yes", rack: "r2" } });
  t.equal((await site.netboot(A)).address, "127.0.0.8");
  await button("Edit...").click();
  await page.getByLabel("Fixed address").fill("");
  await button("Save").click();
  await dialog.waitFor({ state: "hidden" });
  t.equal((await site.get("machines/nas")).ip, undefined);

  await go("machines/kept");
  await see("Declared by site");
  await button("Edit...").click();
  await see('kept is declared in the files of site "git@example.com:lab.git"');
  await accessible("editing a site's machine");
  t.same(faults, []);
});

t.test("machines are switched, one or many, and restarted for a reinstall only if that is ticked", async (t) => {
  const [site, plug] = [await serve(t, { site: BASICS }), await startPlug(t)];
  await site.apply([
    PLUG_SECRET,
    poweredMachine(1, plug.power(1)),
    poweredMachine(2, plug.power(2)),
    poweredMachine(3, undefined),
  ]);
  const { page, go, see, button, dialog, accessible, faults } = await openAsOperator(t, site);
  const changes = async () => {
    for (const name of ["m1", "m2"]) await powerOn(site).settled(name);
    return plug.changes.splice(0).sort();
  };
  const confirm = async (label) => {
    await button(label).click();
    await dialog.waitFor({ state: "hidden" });
  };
  await page.getByLabel("Select this page").check();
  await button("Power 2...").click();
  await confirm("Switch on 2 machines");
  t.same(await changes(), ["1 on", "2 on"]);
  await page.getByRole("row", { name: "m2" }).getByText("power on").waitFor();

  await go("machines/m1");
  for (const [reboot, expected] of [
    [false, []],
    [true, ["1 off", "1 on"]],
  ] as const) {
    await button("Reprovision...").click();
    await page.getByLabel("Switch on or restart m1").setChecked(reboot);
    await confirm("Reprovision m1");
    t.same(await changes(), expected);
  }
  await button("Power...").click();
  await see("A reinstall is due on m1");
  await page.getByLabel("Switch off").check();
  await see("without shutting the system down");
  await accessible("the power dialog");
  plug.status = 403;
  await confirm("Switch off m1");
  await see("It can't be switched off");
  await go("machines");
  await button("Needs attention 1").waitFor();
  t.same(faults, []);
});
