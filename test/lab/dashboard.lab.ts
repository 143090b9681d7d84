import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { backupOf, restoreInto } from "../backup/commands.js";
import { GiB, machineOn, send, serveDiscovery, uuidOption } from "../support/agent.js";
import { BASICS, eventually } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { disk, pcOn, serveInstall } from "../support/pc.js";
import { open } from "./support/browser.js";

const [A, B] = [1, 2].map(nthMac);
const NAME = "52-54-00-00-00-01";
const HOSTNAME = '<img src=x onerror="window.ran=1">';
const MODEL = "</td><script>window.ran=1</script><b>big</b>";
const OUTPUT = "<h1>output</h1>";

const SITE = `${BASICS}---
- { kind: HardwareProfile, name: big, expect: { memory: 16GiB, cpu: { cores: { min: 2 } } } }
- { kind: Workflow, name: check, steps: [{ do: inventory }, { do: script, run: "true" }, { do: assert }] }
- { kind: Rule, name: first, match: { mac: "${A}" }, workflow: check }
- { kind: Rule, name: big, match: { labels.size: big }, hardwareProfile: big }
- { kind: Rule, name: label, match: { model: { regex: ".*big.*" } }, labels: { size: big } }
`;

/** Takes a machine that reports markup through a script, and into a failed check. */
async function failCheck(site) {
  const machine = machineOn(site, A, { memory: 8 * GiB });
  const report = machine.report;
  machine.report = () => report().replace(" Box\n", ` ${MODEL}\n`);
  await machine.netboot({ 12: HOSTNAME });
  const { url } = await machine.work("script");
  await send(`${url}/log?offset=0`, `${OUTPUT}\n`);
  await send(`${url}/done`);
}

t.test("a machine appears live, its markup stays text, and its page says why it failed", async (t) => {
  const site = await serveDiscovery(t, SITE);
  const { page, faults, see, button } = await open(t, site);
  t.notMatch(page.url(), "token");
  await see("No machine yet");
  await failCheck(site);
  const row = page.getByRole("row", { name: NAME });
  // The hardware's verdict shows as soon as there is inventory, which is before the Run ends.
  await row.getByText("Failed", { exact: true }).waitFor();
  for (const text of [HOSTNAME, MODEL, "Hardware failed", "127.0.0.100"]) t.match(await row.innerText(), text);

  await page.getByRole("link", { name: NAME }).click();
  await see(OUTPUT);
  const region = (name) => page.getByRole("region", { name }).innerText();
  t.match(await region(/^Hardware/), /memory\s+8 GiB\s+Differs 16 GiB\s+cpu.cores\s+4\s+Fits/);
  t.match(await region(/^Hardware/), MODEL);
  t.match(await region(/^Timeline/), /Failed.*inventory taken.*registered/s);
  t.match(await region("At its next netboot"), /It waits: Retry starts again.*first\s+Matches/s);
  await see(HOSTNAME);
  t.same(await page.evaluate("[window.ran, document.querySelectorAll('main :is(img, script, b), pre *').length]"), [
    undefined,
    0,
  ]);

  await button("Retry").click();
  await see(`Retrying ${NAME}.`);
  t.not((await site.get(`machines/${A}`)).status.state, "Failed");
  t.same(faults, []);
});

t.test("an Occupied machine says what was found, and Retry has it looked at again", async (t) => {
  const site = await serveInstall(t);
  const pc = pcOn(site, A, { disks: [disk("system")] });
  const { page, faults, see, button } = await open(t, site);
  await pc.powerOn();
  await page.getByRole("row", { name: NAME }).getByText("Occupied", { exact: true }).waitFor();

  await page.getByRole("link", { name: NAME }).click();
  await see("Timeline");
  t.match(await page.locator("main .notice").innerText(), /sda holds ext4/);
  t.ok(await button("Retry").isEnabled(), "Retry is enabled");
  await button("Retry").click();
  await see(`Retrying ${NAME}.`);
  t.same([await pc.powerOn(), pc.looks], ["disk", 2], "Retry brings a second look, and no installer");
  t.same(faults, []);
});

t.test("by keyboard alone: search, approve, and reprovision only after a confirmation", async (t) => {
  const site = await serveDiscovery(t, `${BASICS}---\n{ kind: Rule, name: all, workflow: install }`, {
    config: { enrollment: "approve" },
  });
  await site.netboot(A);
  await site.netboot(B);
  const { page, faults, see } = await open(t, site);
  const { keyboard } = page;
  const press = async (text) => {
    for (let tabs = 0; (await page.evaluate("document.activeElement.textContent.trim()")) !== text; tabs++) {
      if (tabs > 50) throw new Error(`Tab doesn't reach ${text}`);
      await keyboard.press("Tab");
    }
    await keyboard.press("Enter");
  };
  const status = async () => (await site.get(`machines/${A}`)).status;
  await see("1 to 2 of 2");
  await keyboard.type("/525400000001");
  await see("1 to 1 of 1");
  await press(NAME);
  await see("Timeline");
  await press("Approve...");
  await see('workflow "install" then writes its disks without a look');
  await press(`Approve ${NAME}`);
  await see(`Approved ${NAME}.`);
  await site.http((await site.netboot(A)).ignition);
  await see("it is provisioned");

  for (const refusal of ["Escape", "Enter"]) {
    await press("Reprovision...");
    await page.getByRole("dialog").waitFor();
    await keyboard.press(refusal);
    await page.getByRole("dialog").waitFor({ state: "hidden" });
  }
  t.equal((await status()).provisioned, true);
  await press("Reprovision...");
  await see("may overwrite any of these disks");
  await press(`Reprovision ${NAME}`);
  await see("It is available to claims");
  await page.getByText("it is provisioned;").first().waitFor({ state: "hidden" });
  t.equal((await status()).provisioned, false);
  t.same(faults, []);
});

/** The action's button opens a dialog that gives the reason, and nothing changes until that is confirmed. */
async function asksFirst(t, site, { page, see, button }, { action, name, reason }) {
  const next = async () => (await site.get(`machines/${name}`)).status.nextBoot;
  const before = await next();
  await page.evaluate(`location.hash = "/machines/${name}"`);
  await button(`${action}...`).click();
  await page.getByRole("dialog").getByText(reason).first().waitFor();
  await button("Cancel").click();
  t.same(await next(), before);
  await button(`${action}...`).click();
  await button(`${action} ${name}`).click();
  await see(new RegExp(`^(Approved|Retrying) ${name}`));
  t.notSame(await next(), before);
}

t.test("Retry and Approve ask first where a system may be lost", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  await site.apply([
    {
      kind: "Workflow",
      name: "w",
      overwrite: true,
      steps: [{ do: "boot", bootProfile: "linux", until: "callback", timeout: "1m" }],
    },
    { kind: "Rule", name: "all", workflow: "w" },
  ]);
  const uuid = uuidOption("4c4c4544-0042-3510-8052-b4c04f564433");
  const status = async (mac) => (await site.get(`machines/${mac}`)).status;
  await site.http((await machineOn(site, A).netboot(uuid)).ignition);
  site.advance(120_000);
  await eventually(async () => (await status(A)).state === "Failed");
  await machineOn(site, B).netboot(uuid);

  const view = await open(t, site);
  await asksFirst(t, site, view, { action: "Approve", name: "52-54-00-00-00-02", reason: "second NIC" });
  await asksFirst(t, site, view, { action: "Retry", name: NAME, reason: "may have a system" });
  t.same(view.faults, []);
});

t.test("so do a Retry of what was forced, and an Approve in quarantine", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  await site.apply([
    { kind: "Workflow", name: "erase", steps: [{ do: "wipe", all: true }] },
    { kind: "Machine", name: "kept", macs: [A], provisioned: true },
    { kind: "Machine", name: "blank", macs: [B] },
    { kind: "Rule", name: "all", workflow: "install" },
  ]);
  await site.api("POST", "machines/kept/run", { workflow: "erase", force: true });
  await send(`${(await machineOn(site, A).discover("wipe")).url}/fail`);
  const before = await open(t, site);
  await asksFirst(t, site, before, { action: "Retry", name: "kept", reason: "may overwrite" });
  t.same(before.faults, []);

  const folder = folderWith(t);
  writeFileSync(join(folder, "backup"), await backupOf(site));
  await restoreInto(join(folder, "data"), join(folder, "backup"));
  await site.restart({ data: join(folder, "data") });
  const after = await open(t, site);
  await asksFirst(t, site, after, { action: "Approve", name: "blank", reason: "quarantine" });
  t.same(after.faults, []);
});

t.test("on a phone in the dark, a viewer sees claims and pools, and can change nothing", async (t) => {
  const site = await serveDiscovery(t, SITE);
  await failCheck(site);
  await site.apply([
    { kind: "Machine", name: "spare", macs: [B] },
    { kind: "Claim", name: "ci", candidates: ["spare"], providers: ["networking", "vault"] },
  ]);
  const phone = { viewport: { width: 360, height: 740 }, isMobile: true, colorScheme: "dark" };
  const { page, faults, see, button, accessible } = await open(t, site, phone, ["--viewer"]);
  const views = {
    "": "Hardware failed",
    "claims/ci": "vault: Pending",
    addresses: "Fixed or reserved",
    [`machines/${NAME}`]: "isn't shown what steps print",
  };
  for (const [path, text] of Object.entries(views)) {
    await page.evaluate(`location.hash = "/${path}"`);
    await see(text);
    await accessible(`a viewer's ${path || "machines"}`);
    t.equal(await page.evaluate("document.documentElement.scrollWidth"), 360, `${path} fits the screen`);
    if (path === "addresses") t.match(await page.locator("dl").innerText(), /Leased\s+1\s.*reserved\s+1\s+Free\s+99/s);
    if (path !== "claims/ci") continue;
    await see("networking: Ready");
    await site.api("PUT", "claims/ci/providers/vault", { values: { key: "secret" } });
    await see("vault: Ready");
  }
  t.equal(await button("Retry").count(), 0);
  const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
  t.equal(await background(), "rgb(20, 21, 23)");
  await page.emulateMedia({ colorScheme: "light" });
  t.equal(await background(), "rgb(246, 246, 244)");

  await button("Sign out").click();
  await page.getByLabel("Token").fill("wrong");
  await button("Sign in").click();
  await see("doesn't know that token");
  await page.getByLabel("Token").fill(readFileSync(join(site.config.data, "admin.token"), "utf8"));
  await button("Sign in").click();
  await button("Retry").waitFor();
  t.same(faults, []);
});

t.test("of 10,000 machines one page is drawn, and a change fetches only its machine", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  const machine = (n) => ({
    kind: "Machine",
    name: `m${n}`,
    macs: [nthMac(n)],
    labels: { rack: `r${n % 100}x` },
    hold: n < 7,
  });
  await site.apply(Array.from({ length: 10_000 }, (_, n) => machine(n)));
  const { page, faults, see, button } = await open(t, site);
  await see(/1 to 100 of 10,000$/);
  t.equal(await page.getByRole("row").count(), 101);
  await button("Next").first().click();
  await see("101 to 200 of 10,000");
  await button("Held 7").click();
  await see("1 to 7 of 7");
  await button("All 10,000").click();
  await page.getByRole("searchbox").fill("RACK=r42x m99");
  await see("1 to 1 of 1");
  const asked = [];
  page.on("request", (request) => asked.push(request.url()));
  await site.netboot(nthMac(9942));
  await see("127.0.0.100");
  // A reload of the whole list may come between any one change and its request.
  const byName = () => asked.some((url) => /fleet\?machines=52:54:00:00:26:\w\w$/.test(url));
  for (let number = 9943; number < 9950 && !byName(); number++) {
    await page.getByRole("searchbox").fill(`m${number}`);
    await see((await site.netboot(nthMac(number))).address);
  }
  t.ok(byName());
  t.same(faults, []);
});
