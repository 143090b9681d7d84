// The dashboard erases no disk and cuts no power but as it has shown, whatever changes while a dialog is open.
import t from "tap";
import { serveDiscovery } from "../support/agent.js";
import { pool, serveClaims } from "../support/claims.js";
import { BASICS, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { serveSystem } from "../support/install.js";
import { BOOT, pcOn, serveInstall, used } from "../support/pc.js";
import { PLUG_SECRET, poweredMachine, powerOn, startPlug } from "../support/plug.js";
import { open } from "./support/browser.js";
import { until } from "./support/wait.js";

const [A, B, C] = [1, 2, 3].map(nthMac);

t.test("consent is only for the machines and disks that were shown", async (t) => {
  const site = await serveSystem(t);
  const declared = (name, mac) => ({ kind: "Machine", name, macs: [mac], provisioned: true });
  const holds = (name, what) =>
    site.api("PUT", `machines/${name}/inventory`, { disks: [{ name: "sda", size: 1e12, holds: what }] });
  const consents = () => Promise.all([A, B, C].map(async (mac) => (await site.get(`machines/${mac}`)).status.consent));
  await site.apply([declared("a", A), declared("b", B)]);
  for (const name of ["a", "b"]) await holds(name, "ext4");
  const { page, see, button, dialog, accessible, faults } = await open(t, site);
  await page.getByLabel("Select this page").check();
  await button("Reprovision...").click();
  await see("Had ext4");
  await accessible("the review of two machines");

  // Another machine takes a's name, and b gets another disk.
  await site.api("PATCH", "machines/a", { name: "renamed" });
  await site.apply([declared("a", C)]);
  await holds("b", "GPT: NTFS");
  await see("1 to 3 of 3");
  await button("Reprovision 2 machines").click();
  await see("Nothing was done to 2 machines, which changed");
  t.same(await consents(), [undefined, undefined, undefined]);
  t.match(await dialog.innerText(), /renamed.*Had ext4.*Had GPT: NTFS/s);
  await button("Reprovision 2 machines").click();
  await see("Reprovisioning 2 machines.");
  t.same(await consents(), ["reprovision", "reprovision", undefined]);

  await page.getByRole("link", { name: "b", exact: true }).click();
  await button("Cancel the reinstall").click();
  await see("Provisioned");
  t.same(await consents(), ["reprovision", undefined, undefined]);
  t.same(faults, []);
});

t.test("Retry and Unhold show the disks first if the workflow would skip the look", async (t) => {
  const site = await serveInstall(t);
  const pc = pcOn(site, A, used());
  await pc.powerOn();
  const { page, go, see, button, dialog, faults } = await open(t, site);
  await go(`machines/${A}`);
  await button("Retry").waitFor();
  // The page hears of no change, so its button is still the one that acts at once.
  await page.route("**/changes?*", (route) => route.fulfill({ json: { next: "", all: false, macs: [], types: [] } }));
  await site.apply([{ kind: "Workflow", name: "install", overwrite: true, steps: [BOOT] }]);
  await page.getByRole("button", { name: /^Retry/ }).click();
  await see('workflow "install" then writes its disks without a look');
  t.match(await dialog.innerText(), /sda\s+Holds ext4/);
  t.equal(await pc.state(), "Occupied");
  await button("Cancel").click();
  await page.unrouteAll();

  await site.apply([{ kind: "Machine", name: "held", macs: [B], hold: true }]);
  await go("machines/held");
  await button("Unhold...").click();
  await see("may overwrite these disks");
  await button("Unhold held").click();
  await see("Unheld held.");
  t.equal((await site.get("machines/held")).hold, undefined);
  t.same(faults, []);
});

t.test("a label or a name that brings a workflow without a look shows the disks first", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  await site.apply([
    { kind: "Workflow", name: "wipes", overwrite: true, steps: [BOOT] },
    { kind: "Workflow", name: "looks", steps: [BOOT] },
    { kind: "Rule", name: "scratch", match: { "labels.use": "scratch" }, workflow: "wipes" },
    { kind: "Rule", name: "named", match: { name: "scratch" }, workflow: "wipes" },
    { kind: "Rule", name: "careful", match: { "labels.use": "web" }, workflow: "looks" },
    { kind: "Machine", name: "a", macs: [A] },
    { kind: "Machine", name: "b", macs: [B], provisioned: true },
    { kind: "Machine", name: "c", macs: [C] },
  ]);
  await site.api("PUT", "machines/a/inventory", { disks: [{ name: "sda", size: 1e12, holds: "ext4" }] });
  const uses = async () => (await site.get("machines")).items.map(({ labels }) => labels?.use);
  const { page, go, see, button, dialog, accessible, faults } = await open(t, site);
  const label = async (text) => {
    for (const name of ["a", "b"]) await page.getByLabel(`Select ${name}`, { exact: true }).check();
    await button("Label...").click();
    await page.getByLabel("Labels to set").fill(text);
    await button("Save").click();
  };
  await label("use=web");
  await see("Labelled 2 machines.");
  await label("use=scratch");
  await see("Holds ext4");
  t.equal((await dialog.innerText()).match(/"wipes" then writes its disks without a look/g).length, 1, "b is safe");
  await accessible("the review of a label");
  t.same(await uses(), ["web", "web", undefined]);
  await button("Label 2 machines").click();
  await until("the labels", async () => (await uses()).join() === "scratch,scratch,");

  await go("machines/c");
  await button("Edit...").click();
  await page.getByLabel("Name", { exact: true }).fill("scratch");
  await button("Save").click();
  await see("may overwrite these disks");
  await button("Cancel").click();
  t.equal((await site.get(`machines/${C}`)).name, "c");
  t.same(faults, []);
});

t.test("Cancel stops a review that is under way, and a row that has left the list loses its tick", async (t) => {
  const site = await serveClaims(t, pool(10, { provisioned: true }));
  const { page, see, button, faults } = await open(t, site);
  await page.getByLabel("Select this page").check();
  await button("Reprovision...").click();
  await see("may overwrite any of these disks");
  const held = [];
  await page.route("**/reprovision?*", (route) => void held.push(route));
  await button("Reprovision 10 machines").click();
  await until("the first requests", () => held.length === 3);
  await button("Cancel").click();
  for (const route of held) await route.continue();
  await see("Stopped. Reprovisioning 3 machines.");
  const due = (await site.get("fleet")).items.filter(({ consent }) => consent);
  t.equal(due.length, 3);

  await button("Reinstall due 3").click();
  await page.getByLabel("Select this page").check();
  await site.post("machines/m1/cancel");
  await see("2 selected");
  await site.post("machines/m1/reprovision");
  await see("1 to 3 of 3");
  t.equal(await page.getByLabel("Select m1", { exact: true }).isChecked(), false);
  t.same(faults, []);
});

t.test("power is cut only by its button, once, and not for a machine that has changed", async (t) => {
  const [site, plug] = [await serve(t, { site: BASICS }), await startPlug(t, { on: [1, 2] })];
  await site.apply([PLUG_SECRET, poweredMachine(1, plug.power(1)), poweredMachine(2, plug.power(2))]);
  const { page, see, button, dialog, accessible, faults } = await open(t, site);
  const changes = async () => {
    for (const name of ["m1", "m2"]) await powerOn(site).settled(name);
    return plug.changes.splice(0);
  };
  await page.getByLabel("Select this page").check();
  await button("Power...").click();
  await page.getByLabel("Power-cycle").check();
  await page.keyboard.press("Enter");
  t.equal(await button("Power-cycle 2 machines").getAttribute("aria-busy"), "false", "Enter in a field isn't enough");
  await site.api("PUT", "claims/web", { candidates: ["m2"] });
  await button("Power-cycle 2 machines").click();
  await see("m2: it changed while this was open");
  t.same(await changes(), ["1 off", "1 on"]);
  t.match(await dialog.getByRole("listitem").allInnerTexts(), [/^m2 Claimed.*claim web/]);
  await accessible("the power of a machine that changed");
  await button("Power-cycle m2").click();
  await see("Power-cycling m2.");
  t.same(await changes(), ["2 off", "2 on"]);
  t.same(faults, []);
});

t.test("a claim is neither made nor released if it would erase more than was shown", async (t) => {
  const site = await serveClaims(t, [
    ...pool(2),
    { kind: "Workflow", name: "erase", steps: [{ do: "wipe", all: true }] },
  ]);
  const { page, go, see, button, dialog, faults } = await open(t, site);
  await go("claims");
  await button("New claim").click();
  await page.getByLabel("Name", { exact: true }).fill("web");
  await page.getByLabel(/^Workflow/).selectOption("install");
  await see("m1 may hold anything");
  await site.api("PATCH", "machines/m1", { hold: true });
  await see("m2 may hold anything");
  await button("Claim and erase").click();
  await see("its machines changed while this was open");
  t.equal((await site.api("GET", "claims/web")).status, 404);
  await button("Claim and erase").click();
  await see("0 of 1 machine ready");
  t.same(await site.holders("web"), ["0:m2"]);

  await site.http((await site.netboot(B)).ignition);
  await see("1 machine set up");
  await button("Release").click();
  await see("These machines keep what they hold");
  await site.claim("web", { match: {}, workflow: "install", onRelease: "erase" });
  await button("Release", dialog).click();
  await see("its machines changed while this was open");
  t.equal((await site.status("web")).phase, "Bound");
  await button("Release and erase").click();
  await see("Released the claim.");
  t.same(faults, []);
});

t.test("a release's preview isn't replaced by one that comes late", async (t) => {
  const site = await serveClaims(t, [
    ...pool(1),
    { kind: "Workflow", name: "erase", steps: [{ do: "wipe", all: true }] },
  ]);
  await site.claim("web", { match: {} });
  const { page, go, see, button, dialog } = await open(t, site);
  const held = [];
  await page.route("**/claims/web/release", (route) => void held.push(route));
  await go("claims/web");
  await button("Release").click();
  await until("the first preview", () => held.length > 0);
  const harmless = await held[0].fetch();
  await site.claim("web", { match: {}, onRelease: "erase" });
  await until("the second", () => held.length > 1);
  await held[0].fulfill({ response: harmless });
  await see("The claim gives up 1 machine");
  await Promise.all([page.waitForEvent("requestfinished", (one) => one === held[1].request()), held[1].continue()]);
  await page.unrouteAll();
  await button("Release", dialog).click();
  await see("its machines changed while this was open");
  t.equal((await site.status("web")).phase, "Bound");
});

t.test("a claim that is made after its dialog was closed is told of, and the page stays", async (t) => {
  const { page, go, see, button, dialog, faults } = await open(t, await serveClaims(t, pool(1)));
  const held = [];
  await page.route("**/claims/late", (route) => void held.push(route));
  await go("claims");
  await button("New claim").click();
  await page.getByLabel("Name", { exact: true }).fill("late");
  await see("It would take m1.");
  await button("Claim", dialog).click();
  await until("its request", () => held.length > 0);
  await button("Cancel").click();
  await dialog.waitFor({ state: "hidden" });
  await held[0].continue();
  await see("Made claim late.");
  t.match(page.url(), /#\/claims$/);
  t.same(faults, []);
});
