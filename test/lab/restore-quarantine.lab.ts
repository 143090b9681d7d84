import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { INSTALL_ALL, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { backupOf, restoreInto, runOn } from "../backup/commands.js";
import { firmwareOf } from "../backup/every-state.js";

const machine = (name, number, fields = {}) => ({ kind: "Machine", name, macs: [nthMac(number)], ...fields });

async function siteWith(t, resources) {
  const site = await serve(t, { site: `${INSTALL_ALL}---\n${JSON.stringify(resources)}` });
  const install = async (number) => {
    const { ignition } = await site.netboot(nthMac(number));
    await site.http(ignition);
    return ignition;
  };
  const installs = async (number, firmware?) => Boolean((await site.netboot(nthMac(number), firmware)).kernel);
  const restore = async (backup, ...flags) => {
    const folder = folderWith(t);
    writeFileSync(join(folder, "backup"), backup);
    await restoreInto(join(folder, "data"), join(folder, "backup"), ...flags);
    await site.restart({ data: join(folder, "data") });
  };
  return { site, install, installs, restore };
}

t.test("a reprovision doesn't survive a restore", async (t) => {
  const { site, install, installs, restore } = await siteWith(t, [machine("a", 1, { provisioned: true })]);
  await site.post("machines/a/reprovision");
  const backup = await backupOf(site);
  await install(1);
  await restore(backup);
  await runOn(site, "unquarantine");
  t.notOk(await installs(1), "once the quarantine is lifted");
  await restore(backup, "--no-quarantine");
  t.notOk(await installs(1), "or without one");
});

t.test("in quarantine, running a workflow that overwrites takes --force", async (t) => {
  const look = { kind: "Workflow", name: "look", provisions: false, steps: [{ do: "boot", bootProfile: "linux" }] };
  const machines = ["a", "b", "c"].map((name, at) => machine(name, at + 1));
  const { site, installs, restore } = await siteWith(t, [look, ...machines]);
  await restore(await backupOf(site));
  t.match(await runOn(site, "run", "install", "a"), { code: 1, stderr: /is quarantined.*--force/ });
  t.notOk(await installs(1));
  t.match(await runOn(site, "run", "install", "a", "--force"), { code: 0 });
  t.ok(await installs(1));

  t.match(await runOn(site, "run", "look", "b"), { code: 0 });
  await site.apply({ ...look, provisions: true });
  t.notOk(await installs(2), "the workflow has become more than was agreed to");

  await site.post("machines/c/approve");
  t.match(await runOn(site, "run", "install", "c"), { code: 0 });
});

t.test("lifting the quarantine names the provisioned machines whose other NICs nothing guards", async (t) => {
  const { site, installs, restore } = await siteWith(t, [machine("blank", 9)]);
  await restore(await backupOf(site));
  await site.apply([machine("seen", 1, { provisioned: true }), machine("unseen", 3, { provisioned: true })]);
  t.notOk(await installs(1, firmwareOf("selfMade")));
  t.match(await runOn(site, "unquarantine"), { code: 0, stderr: /^warning: .*no known UUID.*: unseen$/m });
  t.match(site.events("unquarantine"), [{ msg: /no known UUID.*: unseen$/ }]);
  t.notOk(await installs(2, firmwareOf("selfMade")), "the second NIC of the one that has netbooted");
});

t.test("a restore revives no token, unless it is told that nothing has happened since", async (t) => {
  const { site, install, restore } = await siteWith(t, [machine("a", 1)]);
  const config = new URL(await install(1)).pathname;
  const backup = await backupOf(site);
  await site.api("DELETE", "machines/a");
  await restore(backup);
  t.equal((await site.http(config)).status, 404);
  t.equal((await site.get("machines/a")).status.state, "Provisioned");
  await restore(backup, "--no-quarantine");
  t.equal((await site.http(config)).status, 200);
});
