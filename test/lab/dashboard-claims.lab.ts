import t from "tap";
import { pool, serveClaims } from "../support/claims.js";
import { nthMac } from "../support/dhcp-client.js";
import { open, openAsOperator, PHONE } from "./support/browser.js";

const ERASE = { kind: "Workflow", name: "erase", steps: [{ do: "wipe", all: true }] };
const racked = (count) => pool(count).map((one, at) => ({ ...one, labels: { rack: `r${at + 1}`, pool: "ci" } }));
const headingOf = (page) => page.locator(".heading").first();
const says = (page, state) => headingOf(page).getByText(state, { exact: true }).waitFor();

t.test("a claim is made with a live count, and goes from waiting to ready", async (t) => {
  const site = await serveClaims(t, racked(12));
  await site.claim("taken", { candidates: ["m12"] });
  const { page, go, see, button, dialog, accessible, faults } = await openAsOperator(t, site);
  await go("claims");
  await button("New claim").click();
  await see("11 available, of 12 that fit among 12 machines");
  await page.getByLabel("Labels").fill("rack=r1");
  await see("1 available, of 1 that fits");
  await page.getByLabel("How many").fill("2");
  await see("would wait for 1 more");
  await site.api("PATCH", "machines/m5", { labels: { rack: "r1" } });
  await see("It would take m1, m5.");
  t.equal(await page.getByLabel("Labels").inputValue(), "rack=r1", "a live update leaves the fields alone");
  await accessible("a new claim");

  await page.getByLabel("Labels").fill("rack");
  await see('write "rack" as name=value');
  t.equal(await button("Claim", dialog).getAttribute("aria-disabled"), "true");
  await page.getByLabel("Labels").fill("rack=r1, pool=ci");
  await page.getByLabel(/^Workflow/).selectOption("install");
  await see('Workflow "install" overwrites these machines without a look');
  await page.setViewportSize(PHONE.viewport);
  const [erased, confirm] = await Promise.all(
    [dialog.getByText("m5 may hold"), button("Claim and erase")].map((one) => one.boundingBox()),
  );
  t.ok(erased.y + erased.height <= confirm.y, "on a phone, what is erased is in sight of the button");
  await accessible("a new claim that erases");
  await page.getByLabel("Name", { exact: true }).fill("taken");
  await button("Claim and erase").click();
  await see("There is a claim named taken already");
  t.same((await site.get("claims/taken")).candidates, ["m12"], "a claim of that name isn't replaced");

  await page.getByLabel("Name", { exact: true }).fill("web");
  await button("Claim and erase").dblclick();
  await dialog.waitFor({ state: "hidden" });
  await see("0 of 2 machines ready");
  await says(page, "Waiting");
  t.has(await site.get("claims/web"), { count: 2, match: { "labels.rack": "r1", "labels.pool": "ci" } });
  for (const number of [1, 5]) await site.http((await site.netboot(nthMac(number))).ignition);
  await says(page, "Ready");
  await accessible("a ready claim");
  t.same(faults, []);
});

t.test("the hardware fields count only machines that are known to fit", async (t) => {
  const site = await serveClaims(t, pool(3));
  const inventory = (cores, memory, size) => ({ arch: "x86_64", cpu: { cores }, memory, disks: [{ size }] });
  await site.api("PUT", "machines/m1/inventory", inventory(8, "32GiB", "1TB"));
  await site.api("PUT", "machines/m2/inventory", inventory(4, "8GiB", "250GB"));
  const { page, go, see, button, dialog } = await open(t, site);
  await go("claims");
  await button("New claim").click();
  for (const [label, value] of Object.entries({ "Min. cores": "6", "Min. memory": "16", "Min. disk": "500" })) {
    await see("3 available");
    await page.getByLabel(label).fill(value);
    await see("1 available");
    await page.getByLabel(label).fill("");
  }
  await page.getByText("More", { exact: true }).click();
  await page.getByLabel("Only these machines").fill("m2, nobody");
  await see("It would take m2. No machine is named nobody.");
  await page.getByLabel("Other facts").fill("colour=red");
  await see(/match\.colour/i);
  await page.getByLabel("Other facts").fill("");
  await page.getByLabel("Providers").fill("networking");
  await page.getByLabel("Name", { exact: true }).fill("one");
  await see("It would take m2");
  await button("Claim", dialog).click();
  await says(page, "Ready");
  t.has(await site.get("claims/one"), { candidates: ["m2", "nobody"], providers: [{ name: "networking" }] });
});

t.test("a release says what becomes of the disks, and a failed machine can be replaced", async (t) => {
  const site = await serveClaims(t, [
    ...pool(4),
    ERASE,
    { kind: "BootProfile", name: "failing", kernel: "os/vmlinuz", args: ["fail={{ .urls.fail }}"] },
    { kind: "Workflow", name: "failing", overwrite: true, steps: [{ do: "boot", bootProfile: "failing" }] },
  ]);
  await site.claim("wiped", { candidates: ["m1"], workflow: "install", onRelease: "erase" });
  await site.claim("kept", { candidates: ["m2"], workflow: "install" });
  await site.claim("broken", { candidates: ["m3", "m4"], workflow: "failing" });
  for (const number of [1, 2]) await site.http((await site.netboot(nthMac(number))).ignition);
  await fetch((await site.netboot(nthMac(3))).arg("fail"), { method: "POST", body: "<b>no disk</b>" });
  const { page, go, see, button, dialog, accessible, faults } = await openAsOperator(t, site);

  await go("claims/kept");
  await button("Release").click();
  await see("The next claim that takes one may overwrite it");
  await button("Cancel").click();
  t.equal((await site.status("kept")).phase, "Bound");

  await go("claims/wiped");
  await see("After release");
  await button("Release").click();
  await see('Workflow "erase" overwrites these machines');
  t.match(await dialog.innerText(), 'm1 holds what workflow "install" wrote');
  await accessible("a release");
  await button("Release and erase").click();
  await says(page, "Released");
  await button("Delete").click();
  await button("Delete", dialog).click();
  await page.getByRole("heading", { name: "Claims" }).waitFor();
  t.equal((await site.api("GET", "claims/wiped")).status, 404);

  await page.getByRole("link", { name: "broken" }).click();
  await says(page, "Failed");
  t.equal(await page.getByText("<b>no disk</b>").count(), 1, "the cause is text, and is told once");
  await accessible("a failed claim");
  await button("Replace m3").click();
  await see('Workflow "failing" overwrites whichever of these takes its place');
  t.match(await dialog.innerText(), "m4 may hold anything");
  await accessible("a replacement");
  await button("Replace and erase").click();
  await says(page, "Waiting");
  t.same(await site.holders("broken"), ["1:m4"]);
  t.same(faults, []);
});

t.test("on a phone, a viewer opens the 59th claim by its link, searches, and is offered nothing", async (t) => {
  const provider = "vault".padEnd(63, "x");
  const claims = pool(130).map(({ name }, at) => ({ kind: "Claim", name: `c${at + 1}`, candidates: [name] }));
  const site = await serveClaims(t, [
    ...pool(130),
    ...claims.with(58, { ...claims[58], providers: ["networking", provider] }),
    { kind: "Claim", name: "gpus", match: { "labels.pool": "gpu" } },
  ]);
  const { page, go, see, accessible, faults } = await open(t, site, PHONE, ["--viewer"]);
  const offered = () => page.getByRole("button", { name: /Release|Replace|Delete|New claim/ }).count();
  await go("claims/c59");
  await page.reload();
  await see(`${provider}: Pending`);
  t.match(await headingOf(page).innerText(), /^c59\s+Waiting/);
  await accessible("a long provider name");
  t.equal(await offered(), 0);
  await site.api("PUT", `claims/c59/providers/${provider}`, { values: { key: "secret" } });
  await see(`${provider}: Ready`);
  await says(page, "Ready");

  await go("claims");
  await see("1 to 100 of 131");
  t.equal(await offered(), 0);
  const { ip } = (await site.status("c1")).machines[0];
  for (const [search, found] of Object.entries({ m127: ["c127"], waiting: ["gpus"], [ip]: ["c1"] })) {
    await page.getByRole("searchbox").fill(search);
    t.same(await page.locator("tbody th").allInnerTexts(), found, search);
  }
  await accessible("the claims");
  await go("claims/gpus");
  await see("It needs 1 machine, and 0 that fit are available");
  await go("claims/nothing");
  await see("There is no claim of this name");
  t.same(faults, []);
});
