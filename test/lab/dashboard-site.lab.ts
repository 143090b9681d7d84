// The pages of addresses and of the site, and the first page of a daemon with no machine.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import t from "tap";
import { pool, serveClaims } from "../support/claims.js";
import { serve } from "../support/daemon.js";
import { DECLINE, ip, nthMac } from "../support/dhcp-client.js";
import { diskImage } from "../support/disk-image.js";
import { MINE } from "../support/install.js";
import { open, PHONE } from "./support/browser.js";

const rowOf = (page, text) => page.getByRole("row").filter({ hasText: text });
const firstColumn = (page) => page.locator("tbody th").allInnerTexts();

t.test("leases are listed as they change, and an address has an exact answer", async (t) => {
  const two = { kind: "Machine", name: "two-nics", macs: [nthMac(1), nthMac(2)] };
  const nas = { kind: "Machine", name: "nas", macs: [nthMac(9)], ip: "127.0.0.10" };
  const site = await serve(t, { site: JSON.stringify([two, nas]), network: { probe: false } });
  const { page, go, see, accessible, faults } = await open(t, site, PHONE, ["--viewer"]);
  await go("addresses");
  await see("No address has been leased");
  for (const number of [1, 2, 3]) await site.dhcp.lease(nthMac(number), { 12: "h".repeat(63) });
  await see("1 to 3 of 3");
  t.match(await rowOf(page, "127.0.0.101").innerText(), /Active\s+two-nics.*52:54:00:00:00:02\s+until/s);
  await see(/Leased\s*3/);
  await site.dhcp.silence({ type: DECLINE, mac: nthMac(3), options: { 50: ip("127.0.0.102"), 54: ip("127.0.0.1") } });
  await rowOf(page, "127.0.0.102").getByText("An unknown host").waitFor();
  await site.dhcp.lease(nthMac(3));
  await see("1 to 4 of 4");

  const answers = {
    "127.0.0.101": "It is leased to two-nics (52:54:00:00:00:02)",
    "127.0.0.10": "It is the fixed address of nas",
    "127.0.0.102": "An unknown host uses it",
    "127.0.0.1": "It is the server's own",
    "127.0.0.150": "It is free.",
    "192.0.2.1": "It is in no network that this daemon serves",
    "127.0.0.999": /IPv4 address/,
    " 127.0.0.100 ": "It is leased to two-nics (52:54:00:00:00:01)",
  };
  for (const [address, answer] of Object.entries(answers)) {
    await page.getByLabel("Address", { exact: true }).fill(address);
    await see(answer);
  }
  await accessible("addresses");
  for (const [search, found] of Object.entries({ "127.0.0.10": [], "5254.0000.0002": ["127.0.0.101"] })) {
    await page.getByRole("searchbox").fill(search);
    t.same(await firstColumn(page), found, search);
  }

  site.advance(30 * 86_400_000);
  await see("the lease of two-nics (52:54:00:00:00:01) has expired");
  await page.reload();
  await see("has expired");
  await rowOf(page, "127.0.0.101").getByText("Expired").waitFor();
  t.same(faults, []);
});

t.test("rules are shown in their order, each with its machines", async (t) => {
  const site = await serveClaims(t, [
    ...pool(30),
    { kind: "Rule", name: "a-gold", match: { "labels.tier": "gold" }, workflow: "install" },
    { kind: "Rule", name: "z-first", priority: 9, match: { name: { regex: "m1.*" } }, labels: { tier: "gold" } },
    { kind: "Rule", name: "off", enabled: false, match: { memory: { min: "16GiB" } }, workflow: "install" },
  ]);
  const { page, go, see, accessible, faults } = await open(t, site);
  await go("site");
  await see("1 to 3 of 3");
  t.match(await firstColumn(page), [/^1\s*z-first/, /^2\s*a-gold/, /^3\s*off/]);
  t.match(await rowOf(page, "Disabled").innerText(), /memory at least 16GiB/);
  t.match(
    await rowOf(page, "z-first").innerText(),
    /name like m1\.\*.*tier=gold.*11 machines\s+m1, m10, m11 and 8 more/s,
  );
  await see("No rule gives a workflow to m2, m20, m21 and 16 more");
  await site.api("PATCH", "machines/m2", { labels: { tier: "gold" } });
  await rowOf(page, "a-gold").getByText("12 machines").waitFor();
  await accessible("the rules");
  await page.getByRole("link", { name: "a-gold" }).click();
  await see("1 to 12 of 12");
  t.same((await firstColumn(page)).slice(0, 3), ["m1", "m2", "m10"]);
  await accessible("a rule");
  t.same(faults, []);
});

t.test("a system is downloaded from its page, with its progress or why it failed", async (t) => {
  const image = diskImage();
  const half = image.length / 2;
  let finish;
  const upstream = createServer((request, response) => {
    if (request.url !== "/mine.raw") return void response.writeHead(404).end();
    response.writeHead(200, { "content-length": image.length }).write(image.subarray(0, half));
    // A byte now and then, or on a slow machine the daemon would give up.
    let sent = half;
    const drip = setInterval(() => response.write(image.subarray(sent, ++sent)), 2000).unref();
    finish = () => {
      clearInterval(drip);
      response.end(image.subarray(sent));
    };
  });
  await once(upstream.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => upstream.close().closeAllConnections());
  const sum = createHash("sha256").update(image).digest("hex");
  const entry = (name, sha256) => ({
    ...MINE,
    name,
    image: { url: `http://127.0.0.1:${upstream.address().port}/${name}.raw`, sha256 },
  });
  const site = await serve(t, { site: JSON.stringify([entry("mine", sum), entry("lost", "0".repeat(64))]) });
  const { page, go, see, button, accessible, faults } = await open(t, site, PHONE);
  const group = (name) => page.getByRole("group", { name: `${name} for x86_64` });
  await go("site/systems");
  await see("Debian 13");
  await button("Download", group("mine")).click();
  await group("mine").getByText("7.86 MB of 15.7 MB").waitFor();
  await button("Download", group("lost")).click();
  await group("lost").getByText("404").waitFor();
  await button("Try again", group("lost")).waitFor();
  await accessible("the systems");
  finish();
  await group("mine").getByText("Ready").waitFor();

  const viewer = await open(t, site, {}, ["--viewer"]);
  await viewer.go("site/systems");
  await viewer.see("Not downloaded");
  t.equal(await viewer.page.getByRole("button", { name: /Download|Try again/ }).count(), 0);
  t.equal(await viewer.page.getByRole("link", { name: "Audit trail" }).count(), 0);
  await viewer.go("site/audit");
  await viewer.see("is for operators and admins");
  t.same((await site.get("audit?search=refused")).items, [], "the page asks for nothing that the role may not have");
  t.same(faults, []);
});

t.test("the audit trail has the latest first, follows, and can be searched and paged", async (t) => {
  const site = await serveClaims(t, pool(2));
  for (let n = 0; n < 55; n++) await site.api("PATCH", "machines/m1", { labels: { n: `v${n}` } });
  const { page, go, see, gone, button, accessible, faults } = await open(t, site);
  await go("site/audit");
  await see("labels.n: v53 → v54");
  await site.api("PATCH", "machines/m2", { hold: true });
  await page.locator("tbody tr").first().getByText("hold: true").waitFor();
  t.match(await page.locator("tbody tr").first().innerText(), /admin\.token\s+admin, 127\.0\.0\.1\s+hold\s+Machine m2/);
  await accessible("the audit trail");
  await button("Older").first().click();
  await see("labels.n: v0 → v1");
  await page.getByRole("searchbox").fill("hold m2");
  await see("hold: true");
  await gone("labels.n");
  await page.reload();
  await see("hold: true");
  t.equal(await page.locator("tbody tr").count(), 1);
  t.same(faults, []);
});

t.test("a daemon with no machine says what to do next, until one comes", async (t) => {
  const site = await serve(t);
  const { page, see, gone, accessible } = await open(t, site, PHONE);
  await see("This daemon serves only loopback");
  await see("Start the machine from the network");
  t.equal(await page.getByRole("link", { name: "download a system" }).getAttribute("href"), "#/site/systems");
  await accessible("the first page");
  await site.netboot(nthMac(1));
  await see("52-54-00-00-00-01");
  await gone("No machine yet");
});
