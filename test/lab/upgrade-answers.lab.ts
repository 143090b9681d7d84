import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { machineOn, send } from "../support/agent.js";
import { eventually } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";
import { restoreInto } from "../backup/commands.js";
import { answersOf, folderOf, serveLike, storedPath, unzipped } from "../backup/format-1.js";
import { checkAnswers, checkRunsGoOn, each, netbootOf } from "../backup/upgraded.js";

async function upgraded(t, name, data = folderOf(t, name)) {
  const site = await serveLike(t, name);
  await site.restart({ data });
  return site;
}

async function netboots(site, name) {
  const got = {};
  for (const [role, stored] of Object.entries(answersOf(name).roles))
    if (stored.netboot) got[role] = await netbootOf(site, stored);
  return got;
}

const netbootsBefore = (name) =>
  Object.fromEntries(
    Object.entries(answersOf(name).roles).flatMap(([role, { netboot }]) => (netboot ? [[role, netboot]] : [])),
  );

/** Those of `states` that were given an installer, and now have their disks looked at first. */
const LOOKED_AT = [
  ...["declared", "pending", "scriptFetched", "askedPending", "retried", "reprovisioned", "reprovisionedPending"],
  ...["profiled", "memberPending", "given", "reclaimedReserved", "approvedTwin"],
];

t.test("a data folder of format 1 answers as it did, and its Runs go on", async (t) => {
  const site = await upgraded(t, "states");
  const { data } = site.config;
  const kept = join(data, "registry.mdb.format-1");
  t.ok(readFileSync(kept).equals(unzipped("states/registry.mdb")), "the old file is kept as it was");
  t.equal(statSync(kept).mode & 0o777, 0o600);
  t.equal(statSync(join(data, "registry.mdb")).mode & 0o777, 0o600);
  t.same(
    readdirSync(data).filter((name) => name.includes("upgrading")),
    [],
  );
  await site.restart();
  t.equal(site.logs.filter(({ msg }) => msg?.includes(kept)).length, 1, "the log names it, at the first start only");
  await checkAnswers(t, site, "states");
  await checkRunsGoOn(t, site);
});

t.test("after the upgrade a netboot gets what it got before, except that no disk is written unseen", async (t) => {
  const site = await upgraded(t, "states");
  t.same(await netboots(site, "states"), {
    ...netbootsBefore("states"),
    ...each([...LOOKED_AT, "awaitingProvider"], "discovery"),
    ...each(["askedStarted", "failedAsked"], "disk"),
  });

  const { roles } = answersOf("states");
  const withSystem = (role) =>
    machineOn(site, roles[role].mac, {
      uuid: roles[role].uuid,
      disks: [{ name: "sda", size: 5e11, content: "system" }],
    });
  for (const role of [...LOOKED_AT, "releaseDueReserved"]) {
    const machine = withSystem(role);
    t.match(await machine.work("wipe"), { action: "reboot" }, role);
    t.equal((await machine.status()).state, "Occupied");
    t.equal(await netbootOf(site, roles[role]), "disk");
  }
  for (const role of ["releaseDue", "scratch"]) {
    const machine = withSystem(role);
    const { url } = await machine.work("wipe");
    t.match(await send(`${url}/disks`, machine.report()), { status: 200 }, `${role} may still wipe what it wrote`);
  }

  for (const role of ["failedPerhaps", "failedProbably", "failedAsked", "failedForced", "cancelled", "memberFailed"]) {
    await site.post(`machines/${role}/retry`);
    await eventually(async () => (await site.get(`machines/${role}`)).status.nextBoot.action === "run");
    t.equal(await netbootOf(site, roles[role]), "installer", `a retry of ${role} repeats its install`);
  }
  await site.post("machines/failedUnwritten/retry");
  t.equal(await netbootOf(site, roles.failedUnwritten), "discovery", "one that wrote nothing looks first");

  for (const claim of ["workers", "moved", "kept", "spare"]) await site.post(`claims/${claim}/release`);
  const disks = {
    ...each(["member", "importedMember", "released", "releasedFailed", "releaseDone", "vacated"], "leftByClaim"),
    ...each(["reservedAdopted", "reservedInstalled"], "installed"),
    ...each(["reserved", "releasedReserved", "importedReleased"], "unknown"),
  };
  for (const [role, disk] of Object.entries(disks))
    t.equal(
      (await site.get(`machines/${role}`)).status.disk,
      disk,
      `only a claim's own system is left to claims: ${role}`,
    );
});

t.test("a site in quarantine stays so, but for the machines that were let out", async (t) => {
  const site = await upgraded(t, "quarantine");
  await checkAnswers(t, site, "quarantine");
  t.same(await netboots(site, "quarantine"), { ...netbootsBefore("quarantine"), cleared: "discovery" });
});

t.test("a backup of format 1 is upgraded as it is restored", async (t) => {
  for (const name of ["states", "quarantine"]) {
    const data = folderWith(t);
    t.match(await restoreInto(data, storedPath(`${name}/backup.gz`), "--no-quarantine"), { code: 0 });
    t.same(readdirSync(data), ["daemon.lock", "registry.mdb", "registry.place"]);
    await checkAnswers(t, await upgraded(t, name, data), name, { restored: true });
  }
});

t.test("an export of format 1 brings its machines and claims, and hands out no installer", async (t) => {
  const site = await upgraded(t, "states", folderWith(t));
  await site.apply(String(unzipped("states/export.yaml")));
  const before = answersOf("states");
  const holdings = ({ name, status: { phase, machines } }) => [name, phase, machines.map(({ name }) => name)];
  t.same((await site.get("claims")).items.map(holdings), before.claims.map(holdings));
  t.same(await netboots(site, "states"), {
    ...netbootsBefore("states"),
    ...each([...LOOKED_AT, "awaitingProvider", "reclaimed", "scratchWiped"], "discovery"),
    // The export marks them provisioned, since they were in a Run, had failed to install, or were released.
    ...each(["scriptFetched", "kernelSent", "lookingFirst", "imageTaken", "disksResolved", "betweenSteps"], "disk"),
    ...each(["scriptTaken", "betweenBoots", "betweenAttempts", "askedStarted", "forcedScriptFetched"], "disk"),
    ...each(["reinstalling", "profiled", "memberInstalling", "reclaimedInstalling"], "disk"),
    ...each(["failedPerhaps", "failedAsked", "cancelled", "memberFailed", "releasedFailed"], "disk"),
    ...each(["releaseDue", "releaseDueReserved", "releaseTaken", "releaseWiping"], "disk"),
    // It doesn't carry what was asked for with `run`, or that an approval was given in spite of a shared UUID.
    ...each(["askedPending", "forcedPending", "approvedTwin"], "disk"),
  });
});

t.test(
  "an agent from before the upgrade, whose report says nothing of blank disks, goes on with the write that it was handed",
  async (t) => {
    const site = await upgraded(t, "states");
    const { mac, uuid, urls } = answersOf("states").roles.imageTaken;
    const machine = machineOn(site, mac, { uuid });
    const report = machine.report().replace(/^sys\/block\/sda\/ends\n( .*\n)*/m, "");
    t.not(report, machine.report());
    t.match(await send(`http://127.0.0.1:${site.ports.http}${urls.step}/disks`, report), {
      status: 200,
      text: /\/dev\/sda/,
    });
  },
);
