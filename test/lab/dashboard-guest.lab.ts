import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { openUrl } from "./support/browser.js";
import { discoveryLan } from "./support/discovery.js";
import { forward } from "./support/forward.js";
import { createGuest } from "./support/guest.js";
import { Lab } from "./support/lab.js";
import { SERVER } from "./support/site.js";
import { until } from "./support/wait.js";

const NAME = "52-54-00-ab-21-01";

// The script prints what only the guest can work out, and goes on only when a file appears on the server.
const SITE = `
kind: Workflow
name: greet
steps:
  - do: script
    name: hello
    run: |
      echo "the answer is $((6 * 7)) on $(uname -m)"
      until wget -q -O /dev/null http://${SERVER}:8080/assets/go-on 2>/dev/null; do sleep 1; done
      echo "and then $((6 * 8))"
---
{ kind: Rule, name: all, workflow: greet }
`;

t.test("a real guest is approved in the browser, and its step's output is shown while the step runs", async (t) => {
  const lab = new Lab(t);
  const { lan, server, daemon, assets } = await discoveryLan(lab, SITE, {}, { enrollment: "approve" });
  const token = readFileSync(join(daemon.data, "admin.token"), "utf8").trim();
  const { page, see, button, accessible, faults } = await openUrl(t, `${await forward(server, 8081)}/#token=${token}`);
  const stateOfRun = async () => (await daemon.list("runs")).at(-1)?.status.state;
  await see(`Plug it into the network of this server's eth0 (${SERVER})`);

  const serial = await (await createGuest(lan, { firmware: "bios", mac: NAME.replaceAll("-", ":") })).powerOn();
  await serial.prints(/ waits: /);
  await page.getByRole("link", { name: NAME }).click();
  await see("Unapproved");
  t.equal(await stateOfRun(), undefined);
  await button("Approve").click();

  // An emulated guest may take longer to boot than a page is given to change.
  await until("the guest's output", () => page.getByText("the answer is 42 on x86_64").isVisible());
  t.equal(await stateOfRun(), "Running");
  t.equal(await page.getByText("and then 48").count(), 0);
  await accessible("a machine in a step");
  writeFileSync(join(assets, "go-on"), "");
  await see("and then 48");
  await see("Succeeded");
  t.equal(await stateOfRun(), "Succeeded");
  t.same(faults, []);
});
