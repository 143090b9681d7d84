// The dashboard's connection, sign-in and lists.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { everyMachine, machineOn, send, serveDiscovery } from "../support/agent.js";
import { BASICS, eventually, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { open, openAsOperator, openUrl } from "./support/browser.js";
import { serveOnLoopback, siteFolder } from "./support/loopback.js";

const machine = (n, fields = {}) => ({ kind: "Machine", name: `m${n}`, macs: [nthMac(n)], ...fields });
const machines = (count) => Array.from({ length: count }, (_, n) => machine(n + 1));
const names = (page) => page.locator("tbody th a").allInnerTexts();
const focused = (page) =>
  page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent.trim()");

t.test("eight tabs share one sign-in, all stay live, and all notice a daemon that hangs", async (t) => {
  const daemon = await serveOnLoopback(t, siteFolder(t));
  const [url, token] = ["admin.url", "admin.token"].map((file) => readFileSync(join(daemon.data, file), "utf8").trim());
  await daemon.call("POST", "apply", machines(60));
  const first = await openUrl(t, `${url}/#token=${token}`);
  await first.see(/^Live/);
  const tabs = [first];
  while (tabs.length < 8) tabs.push(await first.newTab(url));
  await daemon.call("PUT", "machines/late", { macs: [nthMac(99)] });
  for (const tab of tabs) await tab.see("1 to 61 of 61");
  t.same(await first.page.evaluate("Object.keys(localStorage)"), [], "the token isn't stored for good");

  await first.page.evaluate("scrollTo(0, 2000)");
  daemon.child.kill("SIGSTOP");
  try {
    for (const tab of tabs) await tab.see(/^Offline/);
    const { y } = await first.page.getByText("The daemon doesn't answer").boundingBox();
    t.ok(y >= 0 && y < 100 && (await first.page.evaluate("scrollY")) > 1000, "the notice stays in view");
  } finally {
    daemon.child.kill("SIGCONT");
  }
  await daemon.call("DELETE", "machines/late");
  for (const tab of tabs) await tab.see("1 to 60 of 60");
  await first.gone("The daemon doesn't answer");

  await first.button("Sign out").click();
  for (const tab of tabs) await tab.button("Sign in").waitFor();
  t.same(first.faults, []);
});

t.test("signing in takes the link, keeps the focus, and opens nothing while the daemon is down", async (t) => {
  const site = await serve(t, { site: BASICS });
  const { adminUrl, token } = site.daemon;
  const { page, see, button, accessible, faults } = await openUrl(t, `${adminUrl}/#/machines?q=kept`);
  const isInField = () => page.evaluate("document.activeElement.type === 'password'");
  await page.getByLabel("Token").fill("wrong");
  await button("Sign in").click();
  await see("doesn't know that token");
  t.ok(await isInField(), "the focus is back in the field");
  await accessible("sign-in");

  await site.daemon.close();
  await page.keyboard.type(` ${adminUrl}/#token=${token} \n`);
  await see("The daemon doesn't answer");
  t.equal(await page.getByRole("navigation").count(), 0);
  await site.restart({
    admin: { ...site.config.admin, listen: { host: "127.0.0.1", port: Number(new URL(adminUrl).port) } },
  });
  await see("No machine yet");
  t.match(page.url(), /#\/machines\?q=kept$/);

  const { body } = await site.api("POST", "tokens", { name: "ops", role: "operator" });
  await page.goto(`${adminUrl}/#token=${body.token}`);
  await see("Live, as operator");
  await site.api("DELETE", "tokens/ops");
  await see("doesn't know that token");
  t.same(faults, []);
});

t.test("a token's end takes with it what its role could read, and signing out leaves no tab signed in", async (t) => {
  const site = await serveDiscovery(t, everyMachine([{ do: "script", run: "true" }], { overwrite: true }));
  await send(`${(await machineOn(site, nthMac(1)).discover("script")).url}/log?offset=0`, "for operators only\n");
  const { page, go, see, button, newTab } = await openAsOperator(t, site);
  await go(`machines/${nthMac(1)}`);
  await see("for operators only");
  await site.api("DELETE", "tokens/ops");
  await page.getByLabel("Token").fill(readFileSync(join(site.config.data, "viewer.token"), "utf8"));
  await button("Sign in").click();
  await see("A viewer isn't shown what steps print");
  t.equal(await page.getByText("for operators only").count(), 0);

  const admin = await newTab(`${site.daemon.adminUrl}/#token=${site.daemon.token}`);
  await admin.see(/^Live$/);
  await button("Sign out").click();
  for (const tab of [page, admin.page]) {
    await tab.getByLabel("Token").waitFor();
    t.notMatch(await tab.evaluate("Object.keys(sessionStorage).join()"), "token");
  }
});

t.test("a list sorts naturally, and keeps its search, order, page and place over Back and a reload", async (t) => {
  const site = await serve(t, { site: BASICS });
  await site.apply([...machines(250), machine(251, { name: "other" })]);
  const { page, see, button, faults } = await open(t, site);
  await see("1 to 100 of 251");
  t.same(
    (await names(page)).slice(0, 11),
    machines(11).map(({ name }) => name),
  );
  await page.getByRole("searchbox").fill("m");
  await button("Name").click();
  await button("Next").last().click();
  await see("101 to 200 of 250");
  t.equal(await page.evaluate("scrollY"), 0, "the lower pager goes to the top of the next page");
  const link = page.getByRole("link", { name: "m90", exact: true });
  await link.scrollIntoViewIfNeeded();
  const place = async () => ({
    search: await page.getByRole("searchbox").inputValue(),
    first: (await names(page))[0],
    scrolled: await page.evaluate("scrollY"),
  });
  const before = await place();
  t.match(before, { search: "m", first: "m150" });
  t.ok(before.scrolled > 1000);

  await link.click();
  await see("Timeline");
  t.equal(await page.evaluate("scrollY"), 0);
  for (const move of ["goBack", "reload"]) {
    await page[move]();
    await see("101 to 200 of 250");
    await eventually(() => page.evaluate("scrollY > 0"));
    t.same(await place(), before, move);
  }
  await button("Next").first().press("Enter");
  await see("201 to 250 of 250");
  t.equal(await focused(page), "Next", "the focus stays on a button that has no more to give");
  t.same(faults, []);
});

t.test("the focus stays with its machine while rows come, go and move", async (t) => {
  const site = await serve(t, { site: BASICS });
  await site.apply([machine(2), machine(3), machine(4)]);
  const { page, see, gone, faults } = await open(t, site);
  await page.getByRole("link", { name: "m3" }).focus();
  await site.apply([machine(1)]);
  await see("1 to 4 of 4");
  t.equal(await focused(page), "m3");
  for (const name of ["z", "a"]) {
    await site.api("PATCH", `machines/${nthMac(3)}`, { name });
    await page.getByRole("link", { name, exact: true }).waitFor();
    t.equal(await focused(page), name);
  }
  t.same(await names(page), ["a", "m1", "m2", "m4"]);
  await site.api("DELETE", "machines/a");
  await gone("1 to 4 of 4");
  t.equal(await page.evaluate("document.activeElement.className"), "list", "and doesn't pass to another machine");
  t.same(faults, []);
});
