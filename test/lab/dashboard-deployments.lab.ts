// The dashboard over TLS, and on daemons that share an etcd.
import { execFileSync } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { pool, serveClaims } from "../support/claims.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { open, openUrl } from "./support/browser.js";
import { startEtcd } from "./support/etcd.js";
import { Lab } from "./support/lab.js";
import { serveOnLoopback, siteFolder } from "./support/loopback.js";
import { until } from "./support/wait.js";

async function claimInBrowser({ page, go, see, button, dialog }, name, takes) {
  await go("claims");
  await button("New claim").click();
  await page.getByLabel("Name", { exact: true }).fill(name);
  await see(`It would take ${takes}.`);
  await button("Claim", dialog).click();
  await page.getByRole("heading", { level: 1, name }).waitFor();
  await see("1 machine reserved");
}

t.test("over TLS, the printed link signs in, and the page is live and can act", async (t) => {
  const folder = folderWith(t);
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=boot";
  const names = "-addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem";
  execFileSync("openssl", `${request} ${names}`.split(" "), { cwd: folder, stdio: "pipe" });
  const tls = { cert: join(folder, "cert.pem"), key: join(folder, "key.pem") };
  const site = await serveClaims(t, pool(1), { config: { admin: { listen: "127.0.0.1:0", tls } } });
  await t.rejects(openUrl(t, site.daemon.adminUrl), /ERR_CERT_AUTHORITY_INVALID/, "Chromium checks the certificate");

  const tab = await open(t, site, { ignoreHTTPSErrors: true });
  const { page, go, see, accessible, faults } = tab;
  t.match(page.url(), /^https:.*#\/$/);
  t.match(await (await page.reload()).securityDetails(), { subjectName: "boot", protocol: "TLS 1.3" });
  await claimInBrowser(tab, "secure", "m1");
  await accessible("a claim over TLS");
  await go("addresses");
  await see("No address has been leased");
  await site.dhcp.lease(nthMac(1));
  await see(nthMac(1));
  await go("site/audit");
  await see("Claim secure created");
  t.same(faults, []);
});

t.test("on etcd, a page shows the other daemon's work, and goes on when the leader is killed", async (t) => {
  const { endpoints } = await startEtcd(new Lab(t), { size: 1 });
  const start = async () => {
    const folder = siteFolder(t);
    appendFileSync(join(folder, "bootsmith.yaml"), `store: { etcd: ${JSON.stringify(endpoints)} }\n`);
    const daemon = await serveOnLoopback(t, folder);
    const [url, token] = ["admin.url", "admin.token"].map((name) =>
      readFileSync(join(daemon.data, name), "utf8").trim(),
    );
    return { ...daemon, tab: await openUrl(t, `${url}/#token=${token}`) };
  };
  const [lost, other] = [await start(), await start()];
  await until("the first to lead", async () => (await other.call("GET", "server")).daemons[1]?.leads);
  await lost.call("POST", "apply", pool(2));

  await other.tab.go("claims");
  await other.tab.see("There is no claim yet");
  await claimInBrowser(lost.tab, "before", "m1");
  await other.tab.see("1 machine reserved");
  await other.tab.go("addresses");
  await other.tab.see("No address has been leased");
  await lost.lease(nthMac(1), {});
  await other.tab.see(nthMac(1));

  lost.child.kill("SIGKILL");
  await lost.tab.see("What is shown may be out of date");
  await lost.tab.see("1 machine reserved");
  await lost.tab.accessible("the page of a lost daemon");

  // Only a leader binds claims, so this one is ready once the other daemon has taken over.
  await claimInBrowser(other.tab, "after", "m2");
  t.match((await other.call("GET", "server")).daemons[0], { leads: true });
  await other.tab.go("claims/before");
  await other.tab.button("Release").click();
  await other.tab.button("Release", other.tab.dialog).click();
  await other.tab.see("It holds no machine");
  await other.tab.go("site/audit");
  await other.tab.see("Claim before created");
  await other.tab.see(/^Live/);
  t.same([...lost.tab.faults, ...other.tab.faults], []);
});
