import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parseAllDocuments } from "yaml";
import { serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { imported } from "./run.js";

const PASSWORD = 'hunter2: "#007", é';
const base64 = (text: string) => Buffer.from(text).toString("base64");

/** Each machine's `power` by its name, and each Secret's value by its own. Nothing that is printed has a password. */
async function withBmcs(t, files, ...args) {
  const result = await imported(t, files, "--secrets", "secrets.yaml", ...args);
  t.notMatch(result.stdout + result.stderr, /hunter|aHVudGVy/);
  const file = join(result.cwd, "secrets.yaml");
  const written = statSync(file, { throwIfNoEntry: false }) ? readFileSync(file, "utf8") : "";
  const secrets = Object.fromEntries(parseAllDocuments(written).map((one) => [one.get("name"), one.get("value")]));
  const powers = Object.fromEntries(result.of("Machine").map(({ name, power }) => [name, power]));
  return { ...result, file, written, secrets, powers };
}

const object = (apiVersion: string, kind: string, name: string, fields: object, namespace?: string) => ({
  apiVersion,
  kind,
  metadata: { name, namespace },
  ...fields,
});
const list = (...items: object[]) => ({ apiVersion: "v1", kind: "List", items });

t.test("a Hardware gets the BMC of its Rufio Machine, and the password goes only to a private file", async (t) => {
  const connections = {
    plain: { host: "10.0.9.1", port: 623, insecureTLS: true },
    cipher: { host: "fd00::2", providerOptions: { ipmitool: { port: 6230, cipherSuite: "3" } } },
    redfish: { host: "bmc.lan", providerOptions: { preferredOrder: ["gofish"], redfish: { port: 8443 } } },
    amt: { host: "10.0.9.4", providerOptions: { intelAMT: { port: 16992 } } },
    lost: { host: "10.0.9.5", authSecretRef: { name: "absent" } },
  };
  const hardware = Object.keys(connections).map((name, index) => {
    const spec = { bmcRef: { kind: "Machine", name }, interfaces: [{ dhcp: { mac: nthMac(index) } }] };
    return object("tinkerbell.org/v1alpha1", "Hardware", name, { spec }, "tink");
  });
  const machines = Object.entries(connections).map(([name, connection]) => {
    const spec = { connection: { authSecretRef: { name: "auth", namespace: "rufio" }, ...connection } };
    return object("bmc.tinkerbell.org/v1alpha1", "Machine", name, { spec }, "tink");
  });
  const secret = (namespace: string, password: string) =>
    object("v1", "Secret", "auth", { data: { username: base64("root\n"), password: base64(password) } }, namespace);
  const files = {
    "a.json": list(...hardware),
    "b.json": list(...machines, secret("tink", "hunter3"), secret("rufio", PASSWORD)),
  };
  const { powers, secrets, file, written, stdout, stderr } = await withBmcs(t, files);
  const login = { user: "root", passwordSecret: "auth" };
  t.strictSame(powers, {
    plain: { via: "ipmi", address: "10.0.9.1", ...login },
    cipher: { via: "ipmi", address: "[fd00::2]:6230", cipher: 3, ...login },
    redfish: { via: "redfish", url: "https://bmc.lan:8443", ...login },
    amt: undefined,
    lost: undefined,
  });
  t.strictSame(secrets, { auth: PASSWORD });
  t.equal(statSync(file).mode & 0o777, 0o600);
  t.match(
    stderr,
    /needs `fingerprint`.*Intel AMT.*the Secret "absent" isn't in these files.*a Secret is carried over only/s,
  );
  t.equal((await (await serve(t)).apply(`${written}---\n${stdout}`)).results.length, 6);

  const without = await imported(t, files);
  t.notMatch(without.stdout, /power|Secret/);
  t.match(without.stderr, "bmcRef isn't carried over: give --secrets FILE");
});

t.test("metal-operator's Servers, with a BMC of their own, an Endpoint's or an inline one", async (t) => {
  const metal = (kind: string, name: string, fields: object) =>
    object("metal.ironcore.dev/v1alpha1", kind, name, fields);
  const server = (name: string, index: number, spec: object, state = "Available") =>
    metal("Server", name, {
      spec,
      status: { state, networkInterfaces: [{ macAddress: "" }, { macAddress: nthMac(index) }] },
    });
  const bmcSecretRef = { name: "login" };
  const files = (password: unknown) => ({
    "all.json": list(
      server("a", 1, { bmcRef: { name: "chassis" }, systemURI: "/redfish/v1/Systems/Blade1" }, "Reserved"),
      server("b", 2, { bmcRef: { name: "found" }, unclaimable: true }),
      server("c", 3, { bmc: { address: "10.0.9.3", protocol: { name: "IPMI", port: 623 }, bmcSecretRef } }),
      metal("Server", "new", { spec: {} }),
      metal("BMC", "chassis", {
        spec: { access: { ip: "10.0.9.1" }, protocol: { name: "Redfish", port: 443 }, bmcSecretRef },
      }),
      metal("BMC", "found", {
        spec: {
          endpointRef: { name: "e" },
          protocol: { name: "RedfishLocal", port: 8000, scheme: "http" },
          bmcSecretRef,
        },
      }),
      metal("Endpoint", "e", { spec: { ip: "10.0.9.2" } }),
      metal("BMCSecret", "login", { stringData: { username: "root", password } }),
    ),
  });
  const { resources, secrets, stderr } = await withBmcs(t, files(PASSWORD));
  const machine = (name: string, index: number, power: object, more = {}) => ({
    ...{ kind: "Machine", name, macs: [nthMac(index)], ...more },
    power: { ...power, user: "root", passwordSecret: "login" },
  });
  t.strictSame(resources, [
    machine("a", 1, { via: "redfish", url: "https://10.0.9.1/redfish/v1/Systems/Blade1" }, { provisioned: true }),
    machine("b", 2, { via: "redfish", url: "http://10.0.9.2:8000" }, { hold: true }),
    machine("c", 3, { via: "ipmi", address: "10.0.9.3" }),
  ]);
  t.strictSame(secrets, { login: PASSWORD });
  t.match(stderr, "a Server with no MAC in its status isn't carried over");
  t.match(await withBmcs(t, files(1234567)), { code: 1, written: /^$/, stderr: /stringData.password must be text/ });
});

t.test("a spreadsheet's BMC columns, however the address is written", async (t) => {
  const [ipmi, redfish] = [(address) => ({ via: "ipmi", address }), (url) => ({ via: "redfish", url })];
  const cases: [string, object | RegExp][] = [
    ["10.0.9.1", ipmi("10.0.9.1")],
    ["10.0.9.2/24", ipmi("10.0.9.2")],
    ["10.0.9.1:623", /it is also that of m0, so switching one machine could cut the other's power/],
    ["ipmi://bmc.lan:6230", ipmi("bmc.lan:6230")],
    ["https://bmc.lan/login.html", redfish("https://bmc.lan")],
    ["redfish+http://[fd00::1]:8000/redfish/v1/Systems/1", redfish("http://[fd00::1]:8000/redfish/v1/Systems/1")],
    ["https://root:hunter2@bmc.lan", /its url must be .* with no user or password/],
    ["ssh://bmc.lan", /its protocol is neither/],
    ["N/A", /it has no address/],
  ];
  const quoted = `"${PASSWORD.replaceAll('"', '""')}"`;
  const rows = cases.map(([address], index) => `m${index},${address},root,${quoted},${nthMac(index)}`);
  const { powers, secrets, stderr, resources } = await withBmcs(t, {
    "m.csv": ["hostname,bmc_ip,bmc_username,bmc_password,mac", ...rows].join("\r\n"),
  });
  for (const [index, [address, wanted]] of cases.entries()) {
    const [name, passwordSecret] = [`m${index}`, `m${index}-bmc`];
    if (wanted instanceof RegExp)
      t.match(stderr, new RegExp(`row ${index + 2}: the BMC isn't carried over: ${wanted.source}`));
    t.strictSame(
      powers[name],
      wanted instanceof RegExp ? undefined : { ...wanted, user: "root", passwordSecret },
      address,
    );
    t.equal(secrets[passwordSecret], wanted instanceof RegExp ? undefined : PASSWORD);
  }
  t.notOk(resources.some(({ labels }) => labels));
});

t.test(
  "a header names the protocol, --column names the rest, and without --secrets a sheet is read as ever",
  async (t) => {
    const sheet = { "m.csv": `Name;MAC;iDRAC;IPMI;User;Password\ndb;${nthMac(1)};10.0.9.1;yes;root;hunter2\n` };
    t.match((await withBmcs(t, sheet)).stderr, /"Password=bmcPassword".*it has no user.*secrets.yaml wasn't written/s);
    const named = await withBmcs(t, sheet, "--column", "User=bmcUser", "--column", "Password=bmcpassword");
    t.strictSame(named.powers.db, { via: "redfish", url: "https://10.0.9.1", user: "root", passwordSecret: "db-bmc" });
    t.strictSame(named.resources[0].labels, { ipmi: "yes" });

    const without = await imported(t, sheet);
    t.strictSame(without.resources[0].labels, { idrac: "10.0.9.1", ipmi: "yes", user: "root" });
    t.match(without.stderr, "BMCs are carried over only with --secrets FILE");
    for (const [file, stderr] of [
      ["m.csv", /exists already/],
      ["-", /never printed/],
    ] as const) {
      const flags = ["--secrets", file, "--column", "User=bmcUser", "--column", "Password=bmcPassword"];
      t.match(await imported(t, sheet, ...flags), { code: 1, stdout: /^$/, stderr });
    }
  },
);
