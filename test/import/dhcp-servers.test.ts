import t from "tap";
import { importPaths } from "../../src/import/import.js";
import { nthMac } from "../support/dhcp-client.js";
import { imported } from "./run.js";

const [A, B, C, D] = [1, 2, 3, 4].map(nthMac);
const host = (name, mac, more = "") => `host ${name} {\n  hardware ethernet ${mac};\n  ${more}\n}\n`;
const deleted = (name) => `host ${name} {\n  dynamic;\n  deleted;\n}\n`;
const SUBNET = "subnet 10.0.0.0 netmask 255.255.255.0";

/** Of these files, named in this order. */
const machinesOf = (files) =>
  importPaths(Object.keys(files), (file) => files[file], false).drafts.map(({ value }) =>
    JSON.parse(JSON.stringify(value)),
  );
const namesOf = (files) => machinesOf(files).map(({ name }) => name);
const heldOf = (files) => machinesOf(files).flatMap(({ name, hold }) => (hold ? name : []));

t.test("dhcpd's lease file is a journal", async (t) => {
  const at21 = "dynamic; fixed-address 10.0.0.21;";
  const journal = host("old", A, at21) + deleted("old") + host("new", B, `${at21} supersede host-name = "web";`);
  const web = { kind: "Machine", name: "new", macs: [B], ip: "10.0.0.21", hostname: "web" };
  t.strictSame(machinesOf({ "dhcpd.leases": journal }), [web]);
  t.match(machinesOf({ l: host("a", A, at21) + deleted("a") + host("a", B) }), { length: 1, 0: { macs: [B] } });
  t.strictSame(namesOf({ l: deleted("a"), c: host("a", A) + host("b", B) }), ["b"], "it deletes the config's hosts");
  const lease = `lease 10.0.0.9 {\n starts 4 2026/01/01 00:00:00;\n hardware ethernet ${C};\n}\n`;
  const { resources, stderr } = await imported(t, {
    "dhcpd.leases": lease + host("new", B),
    "dhcpd.leases~": host("old", A, at21),
  });
  t.strictSame(resources, [{ kind: "Machine", name: "new", macs: [B] }]);
  t.match(stderr, /leases~: is a backup.*leases:1: lease isn't carried over\nwarning/s);
});

t.test("a file without hosts doesn't stop the files beside it", async (t) => {
  for (const main of [
    `${SUBNET} {\n}\ninclude "/etc/dhcp/dhcpd.hosts";\n`,
    'include "dhcpd.hosts";',
    "authoring-byte-order little-endian;\n",
    "conf-dir=/etc/dnsmasq.d\n",
    "dhcp-hostsfile=/etc/hosts.dhcp\n",
    "# nothing yet\n",
    "",
  ])
    t.strictSame(namesOf({ main, "dhcpd.hosts": host("a", A) }), ["a"], main);
  t.strictSame(namesOf({ a: `include "b"; ${host("a", A)}`, b: `include "a"; ${host("b", B)}` }), ["b", "a"]);
  t.strictSame(namesOf({ hosts: `laptop,10.0.0.5\n${A},a` }), ["a"]);
});

t.test("`deny booting` holds the hosts that dhcpd applies it to", async (t) => {
  const [a, b] = [host("a", A, "fixed-address 10.0.0.5;"), host("b", B)];
  const allowed = host("b", B, "allow booting;");
  for (const conf of [
    `group { deny booting; ${a} } ${b}`,
    `group { ${a} ignore booting; } ${b}`,
    `group { deny booting; group { ${a} } ${allowed} }`,
    `deny booting; ${a} group { allow booting; ${b} }`,
    `shared-network s { deny booting; ${SUBNET} { } } ${a} ${b}`,
    `${a} ${b} ${SUBNET} { deny booting; }`,
    `group "off" { deny booting; } ${host("a", A, 'group "off";')} ${b}`,
    `class "off" { match hardware; deny booting; } subclass "off" 1:${A}; ${a} ${b}`,
    host("a", A, "dynamic; supersede server.allow-booting = 00;") + b,
  ])
    t.strictSame(heldOf({ conf }), ["a"], conf);
  const conf = `group { deny booting; include "/etc/dhcp/old/hosts"; } include "/etc/dhcp/new/hosts";`;
  t.strictSame(heldOf({ "new/hosts": b, "old/hosts": a, conf }), ["a"]);
  const { resources, stderr } = await imported(t, { c: `if exists user-class { deny booting; }\n${b}` });
  t.strictSame(resources, [{ kind: "Machine", name: "b", macs: [B] }]);
  t.match(stderr, "c:1: this denies booting on a condition");
});

t.test("a bar on booting that reaches beyond its own hosts is never lost without a word", async (t) => {
  const leases = host("a", A, "dynamic;");
  const client = "option classless-routes code 121 = array of unsigned integer 8;";
  t.strictSame(heldOf({ "dhclient.conf": client, "dhcpd.conf": "authoritative; deny booting;", leases }), ["a"]);
  for (const [conf, note] of [
    [`${SUBNET} { deny booting; }\n${host("a", A)}`, "c:1: this also denies booting to machines that have no fixed"],
    [`deny booting;\n${host("a", A, "allow booting;")}`, "c:1: this also denies booting to machines that aren't in"],
    [`dhcp-host=52:54:00:*:*:*,ignore\ndhcp-host=${A},a`, "c:1: a host without a whole MAC isn't carried over, nor is"],
  ])
    t.match((await imported(t, { c: conf })).stderr, note);
});

t.test("dnsmasq's `dhcp-ignore` holds the hosts that have its tags", async (t) => {
  const hosts = `${A},a,set:old\n${B},b,set:old,set:keep\n${C},c\n`;
  t.strictSame(heldOf({ conf: "dhcp-ignore=tag:old", hosts }), ["a", "b"]);
  t.strictSame(heldOf({ hosts, conf: "dhcp-ignore=tag:old,tag:!keep" }), ["a"]);
  t.strictSame(heldOf({ hosts, conf: "dhcp-ignore=tag:!known\ndhcp-ignore=tag:!ipxe" }), []);
});

t.test("quotes and CR line ends change nothing", async (t) => {
  const expected = [{ kind: "Machine", name: "a", macs: [A], ip: "10.0.0.1" }];
  for (const value of [`"${A},a,10.0.0.1"`, `'${A},a,10.0.0.1'`, `"${A}","a",10.0.0.1,id:"x, #y" # z`])
    t.strictSame(machinesOf({ conf: `dhcp-host=${value}` }), expected, value);
  for (const text of [
    `# hosts\ndhcp-host=${A},a,10.0.0.1\n`,
    `# hosts\n${host("a", A, "fixed-address 10.0.0.1;")}`,
    `duid 00:01\n0 ${A} 10.0.0.1 a *\n`,
  ])
    t.strictSame(machinesOf({ it: text.replaceAll("\n", "\r") }), expected, text);
  t.match(await imported(t, { c: `dhcp-host=${D},"a` }), { code: 1, stderr: "c:1: a quote is never closed" });
});
