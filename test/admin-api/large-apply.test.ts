import t from "tap";
import { BASICS, serve } from "../support/daemon.js";
import { ipxe, nthMac } from "../support/dhcp-client.js";

const machinesYaml = (count) =>
  Array.from({ length: count }, (_, n) => `kind: Machine\nname: node-${n}\nmacs: ["${nthMac(n + 1)}"]\n`).join("---\n");

t.test("a large file's faults and warnings have their lines", async (t) => {
  const site = await serve(t);
  const yaml = machinesYaml(1000);
  const refused = async (text) => (await site.api("POST", "apply", text)).body;
  t.match(await refused(`${yaml}---\nkind: Machine\nname: bad\nmacs: [nonsense]\n`), { problems: [{ line: 4003 }] });
  t.match(await refused(`${yaml}---\nkind: Machine\nname: [unclosed\n`), { problems: [{ line: 4003 }] });
  t.match(await refused(`# nothing\n`.repeat(5000)), { message: "the body holds no resource" });
  t.same((await site.get("machines")).items, []);
  const { results, warnings } = await site.apply(`${yaml}ip: 192.0.2.9\n`);
  t.equal(results.filter(({ result }) => result === "created").length, 1000);
  t.match(warnings, [{ line: 4000, message: /is in no network/ }]);
});

t.test("machines that netboot while they are being declared end up with one record each", async (t) => {
  const site = await serve(t, { site: BASICS });
  let applied = false;
  const applying = site.apply(machinesYaml(3000)).finally(() => (applied = true));
  let leased = 0;
  for (; !applied; leased++) t.ok((await site.dhcp.lease(nthMac(1 + (leased % 90) * 30), ipxe())).yiaddr);
  await applying;
  t.ok(leased > 3, "DHCP was answered meanwhile");
  const names = [];
  for (let after = ""; after !== undefined;) {
    const { items, next } = await site.get(`machines?limit=1000${after && `&after=${after}`}`);
    names.push(...items.map(({ name }) => name));
    after = next;
  }
  t.same([names.length, names.filter((name) => !name.startsWith("node-"))], [3000, []]);
});
