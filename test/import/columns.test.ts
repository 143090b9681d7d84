import t from "tap";
import { nthMac } from "../support/dhcp-client.js";
import { imported } from "./run.js";

const [A, B] = [1, 2].map(nthMac);
const DB = { kind: "Machine", name: "db", macs: [A] };

const sheet = (t, headers, cells, ...columns) =>
  imported(t, { "m.csv": `Name,${headers}\ndb,${cells}\n` }, ...columns.flatMap((column) => ["--column", column]));

t.test("a column that looks like a secret is left out, unless it is asked for", async (t) => {
  const headers = [
    "bmc_password",
    "iLO Pass",
    "rootPW",
    "API key",
    "Join Token",
    "LUKS passphrase",
    "SNMP community",
    "P/W",
    "LUKSkey",
    "Пароль",
  ];
  const cells = ["$6$salt$hunter2", "https://admin:hunter2@bmc.lan", "pw: hunter2"];
  for (const [header, cell] of [
    ...headers.map((one) => [one, "hunter2"]),
    ...cells.map((one) => ["Notes", one]),
    ["BMC Login", "admin/hunter2"],
    ["BMC User", "admin/hunter2"],
  ]) {
    const { resources, stderr } = await sheet(t, `MAC,${header}`, `${A},${cell}`);
    t.strictSame(resources, [DB], header);
    t.match(stderr, `row 1: "${header}" looks like a secret, so it is left out`);
    t.notMatch(stderr, "hunter2");
  }
  const shifted = await sheet(t, "MAC,Notes,Password", `${A},rack 1, top,hunter2`);
  t.match(shifted, { code: 1, stderr: "row 2: a cell is in a column that has no header" });
  t.match((await sheet(t, "MAC,Login", `${A},admin`)).resources, [{ labels: { login: "admin" } }]);
  const kept = await sheet(t, "MAC,bmc_password,Bypass,Keyboard", `${A},hunter2,on,us`, "bmc_password=var");
  t.strictSame(kept.resources, [
    { ...DB, labels: { bypass: "on", keyboard: "us" }, vars: { bmc_password: "hunter2" } },
  ]);
});

t.test("the NIC that netboots is the first, wherever its column is", async (t) => {
  const wifi = await sheet(t, "WiFi MAC,Ethernet MAC,IP", `${B},${A},10.0.0.5`);
  t.strictSame(wifi.resources, [{ ...DB, ip: "10.0.0.5", labels: { "wifi-mac": B } }]);
  t.match(wifi.stderr, '"WiFi MAC" holds MACs, but is a label');
  for (const header of ["WWAN MAC", "W-LAN MAC", "AirPort MAC", "Redfish MAC"])
    t.strictSame((await sheet(t, `${header},Ethernet MAC`, `${B},${A}`)).resources[0].macs, [A], header);
  for (const [second, first] of [
    ["IB MAC", "Ethernet MAC"],
    ["MAC 2", "MAC 1"],
    ["eth1 MAC", "eth0 MAC"],
    ["Secondary MAC", "MAC"],
    ["Mgmt MAC", "LOM1 MAC"],
    ["MAC", "PXE MAC"],
  ]) {
    const { resources, stderr } = await sheet(t, `${second},${first}`, `${B},${A}`);
    t.strictSame(resources, [{ ...DB, macs: [A, B] }], first);
    t.match(stderr, `"${second}" is taken for another NIC of the machine, after "${first}"`);
  }
  t.strictSame((await sheet(t, "MAC,Uplink", `${B},${A}`, "uplink=mac")).resources, [{ ...DB, macs: [A, B] }]);
  t.match((await sheet(t, "One,Two", `${B},${A}`, "two=mac", "one=mac")).resources, [{ macs: [A, B] }]);
  t.strictSame((await sheet(t, "Karte", A, "Karte=mac")).resources, [DB]);
});

t.test("a column of addresses is never passed over silently", async (t) => {
  const guessed = await sheet(t, "MAC,eth0 IP", `${A},10.0.0.5/24`);
  t.match(guessed.stderr, '"eth0 IP" holds addresses, but is a label');
  t.match((await sheet(t, "MAC,Address", `${A},10.0.0.5`)).stderr, '"Address" is taken for the machines\' fixed');
  const chosen = await sheet(t, "MAC,IP,eth0 IP", `${A},10.9.0.5,10.0.0.5`, "eth0 IP=ip");
  t.strictSame(chosen.resources, [{ ...DB, ip: "10.0.0.5", labels: { ip: "10.9.0.5" } }]);
});

t.test("Y, N, 1 and 0 are answers", async (t) => {
  for (const cells of ["Y,N", "y,n", "1,0"])
    t.strictSame((await sheet(t, "MAC,Provisioned,Hold", `${A},${cells}`)).resources, [{ ...DB, provisioned: true }]);
  t.strictSame((await sheet(t, "MAC,vars.wipe,vars.raid", `${A},F,T`)).resources[0].vars, { wipe: false, raid: true });
  t.match(await sheet(t, "MAC,Hold", `${A},maybe`), { code: 1, stderr: 'row 2: hold must be yes or no, not "maybe"' });
});

t.test("a header or --column makes a var, and a flag that fits nothing is an error", async (t) => {
  const { resources } = await sheet(
    t,
    "MAC,vars.disk,labels.os,SSH Key,Wipe it,Price",
    `${A},/dev/sda,debian,ssh-ed25519 AAAA,N,12`,
    ...["SSH Key=vars.sshKey", "wipe it=var", "Price=skip"],
  );
  const vars = { disk: "/dev/sda", sshKey: "ssh-ed25519 AAAA", Wipe_it: false };
  t.strictSame(resources, [{ ...DB, labels: { os: "debian" }, vars }]);
  t.match(await sheet(t, "MAC", A, "Dsk=var"), { code: 1, stderr: '--column "Dsk=var": no spreadsheet has' });
  t.match(await sheet(t, "MAC", A, "MAC=nic"), { code: 1, stderr: "must be HEADER=ROLE" });
});
