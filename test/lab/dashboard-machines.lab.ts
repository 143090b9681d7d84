// What the dashboard shows of machines.
import t from "tap";
import { everyMachine, GiB, machineOn, send, serveDiscovery } from "../support/agent.js";
import { BASICS, eventually } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { open } from "./support/browser.js";

const [A, B, C, D] = [1, 2, 3, 4].map(nthMac);
const names = (page) => page.locator("tbody th a").allInnerTexts();
const card = (page, name) => page.getByRole("region", { name, exact: true });

t.test("each address stands with its NIC, and a search is exact where it should be", async (t) => {
  const site = await serveDiscovery(t, BASICS, { network: { leaseTime: "1h" } });
  const long = "x".repeat(63);
  await site.apply([
    { kind: "Machine", name: "twin", macs: [A, B], hostname: "db-primary", labels: { rack: "r1" } },
    { kind: "Machine", name: "fixed", macs: [C], ip: "127.0.0.10", labels: { rack: "r10" } },
    { kind: "Machine", name: long, hostname: `${long}.${long}`, macs: [D], labels: { [long]: long } },
  ]);
  const [second, first] = [await site.netboot(B), await site.netboot(A)].map(({ address }) => address);
  const { page, see, go, accessible, faults } = await open(t, site);
  const row = page.getByRole("row", { name: "twin" });
  t.match(await row.innerText(), new RegExp(`db-primary\\s+rack=r1\\s.*${first}\\s+${A}\\s+${second}\\s+${B}`, "s"));
  await accessible("a list with long names");
  const finds = async (search) => {
    await page.getByRole("searchbox").fill(search);
    return names(page);
  };
  for (const search of [first, second, "rack=r1", "RACK=R1", "5254.0000.0002", "52-54-00-00-00-02", "db-prim"])
    t.same(await finds(search), ["twin"], search);
  t.same(await finds("127.0.0.10"), ["fixed"]);
  t.same(await finds("rack="), ["fixed", "twin"]);

  site.advance(59 * 60_000);
  await site.netboot(A);
  site.advance(2 * 60_000);
  await page.reload();
  await see("of 2");
  t.same(await finds(second), [], "an expired lease isn't held");
  await go("machines/twin");
  await see(`had ${second} until`);
  t.match(
    await page.locator("dl").innerText(),
    new RegExp(`${A}\\s+${first} leased until.*${B}\\s+had ${second}`, "s"),
  );
  await go(`machines/${long}`);
  await see("Timeline");
  await accessible("a machine with long names");
  t.same(faults, []);
});

t.test("Last seen follows a renewal, which writes only its lease", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  await site.dhcp.lease(A);
  const { firstSeen } = (await site.get(`machines/${A}`)).status;
  const etag = async () => (await site.api("GET", `machines/${A}`)).headers.get("etag");
  const before = await etag();
  const { page, go, see } = await open(t, site);
  await go(`machines/${A}`);
  await see("Last seen");
  site.advance(5 * 60_000);
  await site.dhcp.lease(A);
  const shown = page.locator("dl div", { hasText: "Last seen" }).locator("time");
  await eventually(async () => Date.parse(await shown.getAttribute("datetime")) - Date.parse(firstSeen) >= 5 * 60_000);
  t.equal(await etag(), before);
});

t.test("the list says what needs attention and why, and that a reinstall is due", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  const boots = (name, mac, profile) => [
    { kind: "BootProfile", name, kernel: "os/vmlinuz", ...profile },
    { kind: "Workflow", name, overwrite: true, steps: [{ do: "boot", bootProfile: name }] },
    { kind: "Rule", name, match: { mac }, workflow: name },
  ];
  await site.apply([
    ...boots("no-kernel", A, { kernel: "os/absent" }),
    ...boots("bad-template", B, { args: ["{{ .vars.absent }}"] }),
    { kind: "Workflow", name: "fails", overwrite: true, steps: [{ do: "script", run: "false" }] },
    { kind: "Rule", name: "fails", match: { mac: C }, workflow: "fails" },
    { kind: "Machine", name: "due", macs: [D], provisioned: true },
    { kind: "Machine", name: "fine", macs: [nthMac(5)], provisioned: true, ip: "127.0.0.5", labels: { rack: "r1" } },
  ]);
  const { page, see, button, accessible, faults } = await open(t, site);
  for (const mac of [A, B]) await site.netboot(mac);
  await send(`${(await machineOn(site, C).discover("script")).url}/fail`, "no such disk");
  await site.post("machines/due/reprovision");
  await page.getByRole("row", { name: "due" }).getByText("Reinstall due").waitFor();
  await page.getByLabel("Select fine").check();
  await accessible("the list");
  await button("Needs attention 3").click();
  await see("1 to 3 of 3");
  t.match(await page.locator("tbody .activity").allInnerTexts(), [/os\/absent/, /absent/, /no such disk/]);
  t.same(faults, []);
});

t.test("a failure is told once, and the hardware table has every value as it is", async (t) => {
  const site = await serveDiscovery(t, everyMachine([{ do: "inventory" }, { do: "assert" }]));
  const expect = { memory: "16GiB", cpu: { cores: { min: 2 } }, mac: A, pci: { where: { regex: "1000:.*" } } };
  await site.apply([
    { kind: "HardwareProfile", name: "gpu", expect },
    { kind: "Machine", name: "box", macs: [A], hardwareProfile: "gpu" },
  ]);
  const box = machineOn(site, A, { memory: 8 * GiB, driverless: true });
  await box.discover();
  const { page, go, see, gone, button, accessible, faults } = await open(t, site);
  await go("machines/box");
  await see("Timeline");
  t.equal((await page.locator("main").innerText()).split("memory is 8 GiB").length - 1, 1);
  const hardware = await card(page, "Hardware").innerText();
  t.match(hardware, new RegExp(`mac\\s+${A}\\s+Fits`));
  t.match(hardware, /pci\s+.*1000:005d.*\s+Fits .*1000:\.\*/);
  await accessible("a failed machine");

  const posts = [];
  await page.route("**/retry", async (route) => {
    posts.push(route.request().url());
    await page.locator("button[aria-busy=true]").waitFor();
    await route.continue();
  });
  await button("Retry").dblclick();
  await see("Retrying box.");
  t.equal(posts.length, 1, "a double click asks once");
  await box.discover();
  await button("Retry").waitFor();
  await gone("Retrying box.");

  await site.api("DELETE", "machines/box");
  await see("There is no such machine");
  t.equal(await page.locator("main").getByRole("button").count(), 0);
  t.same(faults, []);
});

t.test("output opens at its end and follows, unless the reader has scrolled up, and a Run stays open", async (t) => {
  const site = await serveDiscovery(t, everyMachine([{ do: "script", run: "true" }], { overwrite: true }));
  const box = machineOn(site, A);
  const { url } = await box.discover("script");
  let offset = 0;
  const print = async (from) => {
    const text = Array.from({ length: 100 }, (_, n) => `line ${from + n}\n`).join("");
    await send(`${url}/log?offset=${offset}`, text);
    offset += text.length;
  };
  await print(0);
  const { page, go, see, button, dialog, accessible, faults } = await open(t, site);
  await go(`machines/${A}`);
  /** How much of the output is hidden above and below. */
  const hidden = () =>
    page.evaluate(`(([log, pre]) => ({ above: Math.round(log.top - pre.top), below: Math.round(pre.bottom - log.bottom) }))(
      [".log", ".log pre"].map((one) => document.querySelector(one).getBoundingClientRect()))`);
  for (const from of [100, 200]) {
    await see(`line ${from - 1}`);
    t.equal((await hidden()).below, 0);
    await print(from);
  }
  await see("line 299");
  await accessible("a running machine");
  await page.evaluate("document.querySelector('.log').scrollBy(0, -1000)");
  const { above } = await hidden();
  await print(300);
  await see("line 399");
  t.ok(Math.abs((await hidden()).above - above) <= 1, "the reader keeps their place");

  await button("Cancel the Run...").click();
  await see("may leave a disk half written");
  await button("Let it run").click();
  t.equal((await box.lastRun()).status.state, "Running");
  await button("Reprovision...").click();
  await dialog.getByText('This cancels its Run of workflow "w"').waitFor();
  await button("Reprovision 52-54-00-00-00-01").click();
  await see("Reinstall due");
  await box.netboot();
  await eventually(async () => (await page.locator("details.run").count()) === 2);
  t.equal(await page.locator("details.run[open]").count(), 2);
  await button("Cancel the Run...").click();
  await button("Cancel the Run").click();
  await see("Cancelled the work on");
  t.equal((await box.lastRun()).status.state, "Cancelled");
  t.same(faults, []);
});
