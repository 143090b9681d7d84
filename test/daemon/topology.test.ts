import { join } from "node:path";
import t from "tap";
import { loadConfig } from "../../src/cli/serve-config.js";
import { resolveTopology } from "../../src/daemon/topology.js";
import { KNOWN_OPTIONS } from "../../src/dhcp/library.js";
import { findOption } from "../../src/dhcp/option-catalogue.js";
import { Config } from "../../src/resources/config.js";
import { check, formatProblem } from "../../src/documents/problems.js";
import { folderWith } from "../support/folder.js";

const up = (...addresses) => ({ up: true, addresses });
const HOST = {
  interfaces: new Map([
    ["lo", up("127.0.0.1/8")],
    ["eth1", up("10.0.0.1/24", "10.0.1.1/24", "10.0.0.7/24")],
    ["eth2", up("10.2.0.1/16")],
    ["twin", up("10.0.0.2/24")],
    ["bare", up()],
    ["off", { up: false, addresses: [] }],
  ]),
  mtu: (name) => (name === "eth2" ? 9000 : 1500),
};
const ETH1 = { interface: "eth1" };

function resolve(networks, host = HOST) {
  const problems = [];
  const config = check(Config, { networks }, problems);
  return { ...(config && resolveTopology(config.networks, host, problems)), problems: problems.map(formatProblem) };
}

t.test(
  "networks take their subnets from interfaces, and relayed ones are heard on every link unless they name one",
  async (t) => {
    const { links, problems } = resolve([
      { interface: "eth1", range: "10.0.1.100-10.0.1.200" },
      { interface: "eth2", mode: "proxy" },
      { subnet: "10.0.5.0/24" },
      { subnet: "10.0.6.0/24", interface: "eth1" },
    ]);
    t.same(problems, []);
    const names = (networks) => networks.map(({ subnet, relayed }) => `${subnet.cidr}${relayed ? " relayed" : ""}`);
    t.same(
      links.map(({ name, address, mtu, networks }) => [name, address, mtu, ...names(networks)]),
      [
        ["eth1", "10.0.1.1", 1500, "10.0.1.0/24", "10.0.5.0/24 relayed", "10.0.6.0/24 relayed"],
        ["eth2", "10.2.0.1", 9000, "10.2.0.0/16", "10.0.5.0/24 relayed"],
      ],
    );
  },
);

t.test("all of the host's addresses, and the servers that a network names, are reserved", async (t) => {
  const [{ reserved }] = resolve([
    { ...ETH1, dns: ["10.0.0.3", "10.0.0.4"], options: { routers: "10.0.0.5" } },
  ]).networks;
  t.same(
    [1, 2, 3, 4, 5, 6, 7].filter((host) => !reserved.has(`10.0.0.${host}`)),
    [6],
  );
});

t.test("a network that doesn't fit the host says where, what and what to do", async (t) => {
  const cases: [object[], string][] = [
    [[{ interface: "eth9" }], "[0].interface: there is no interface eth9. Use one of: lo, eth1, eth2, twin, bare, off"],
    [[{ interface: "off" }], "[0].interface: off is down. Bring it up with `ip link set off up`"],
    [
      [{ interface: "bare" }],
      "[0].interface: bare has no IPv4 address. Give it one, as in `ip address add 10.0.0.1/24 dev bare`",
    ],
    [[{ ...ETH1, subnet: "10.0.0.0/25" }], "[0].subnet: eth1 is on 10.0.0.0/24, not 10.0.0.0/25"],
    [
      [{ ...ETH1, range: "10.9.0.1-10.9.0.9" }],
      "[0].range: 10.9.0.1-10.9.0.9 isn't inside 10.0.0.0/24, the subnet of eth1",
    ],
    [
      [ETH1, { subnet: "10.0.5.0/24", range: "10.0.5.9-10.0.6.9" }],
      "[1].range: 10.0.5.9-10.0.6.9 isn't inside 10.0.5.0/24",
    ],
    [[{ ...ETH1, router: "10.9.0.1" }], "[0].router: 10.9.0.1 isn't inside 10.0.0.0/24, the subnet of eth1"],
    [[ETH1, { ...ETH1, subnet: "10.0.1.0/24" }], "[1].interface: eth1 already has a network, 10.0.0.0/24"],
    [[ETH1, { interface: "twin" }], "[1].interface: 10.0.0.0/24 overlaps another network, 10.0.0.0/24"],
    [[ETH1, { subnet: "10.0.0.0/8" }], "[1].subnet: 10.0.0.0/8 overlaps another network, 10.0.0.0/24"],
    [[{}], "[0].interface: is required, or subnet for a network behind a relay"],
    [
      [{ ...ETH1, mode: "proxy", options: {} }],
      "[0].options: has no effect in proxy mode, where another server gives the leases",
    ],
    [[{ ...ETH1, range: "10.0.0.9" }], '[0].range: "10.0.0.9" isn\'t a range such as 10.0.0.100-10.0.0.200'],
    [[{ ...ETH1, range: "10.0.0.9-10.0.0.8" }], "[0].range: 10.0.0.9-10.0.0.8 ends before it starts"],
    [
      [{ ...ETH1, range: "10.0.0.0-10.16.0.0" }],
      "[0].range: 10.0.0.0-10.16.0.0 is over the limit of 1048576 addresses",
    ],
    [[{ ...ETH1, subnet: "10.0.0.0/33" }], '[0].subnet: "10.0.0.0/33" isn\'t a subnet such as 10.0.5.0/24'],
  ];
  for (const [networks, message] of cases) t.same(resolve(networks).problems, [`networks${message}`]);
});

t.test("no interface is picked for the user, who is told which there are", async (t) => {
  const advice = "name the interface to serve, with --interface or under networks in a --config file. There are:";
  const only = (...names) => ({ ...HOST, interfaces: new Map(names.map((name) => [name, HOST.interfaces.get(name)])) });
  t.same(resolve([{ subnet: "10.0.5.0/24" }], only("lo", "eth2", "bare")).problems, [`${advice} eth2 (10.2.0.1/16)`]);
  t.has(resolve([], only("lo")), { networks: [], links: [], problems: [`${advice} none`] });
});

/** The last of the network's options as `code:hex`, or else its problems. */
function encoded(options, fields = {}) {
  const { networks, problems } = resolve([{ ...ETH1, ...fields, options }]);
  const [code, bytes] = [...networks[0].encoded.host].at(-1);
  return problems.join("\n").replaceAll("networks[0].options.", "") || `${code}:${bytes.toString("hex")}`;
}

t.test("an option answers to its code, and to its names in any case and separator style", async (t) => {
  const spellings = {
    42: ["42", "042", "option-42", "option:42", "ntp", "ntpServer", "NTP_SERVERS", "Network Time Protocol Servers"],
    6: ["dns", "dns-server", "domain-name-servers"],
    40: ["nis-domain"],
    64: ["nis+-domain", "nisplus-domain"],
    66: ["tftp-server", "tftp-server-name"],
    119: ["domain-search", "domainSearchList"],
    121: ["classless-static-route", "rfc3442-classless-static-routes", "classlessRoute"],
    150: ["tftp-server-address"],
    249: ["ms-classless-static-routes"],
  };
  for (const [code, names] of Object.entries(spellings))
    for (const name of names) t.has(findOption(name), { code: Number(code) }, name);
  const strays = KNOWN_OPTIONS.flatMap(({ code, names }) =>
    names.filter((name) => JSON.stringify(findOption(name)) !== JSON.stringify(findOption(String(code)))),
  );
  t.same(strays, ["nameServer", "Name Server", "classlessStaticRoute"], "the catalogue's names that would mislead");
});

t.test("a value is encoded by its option's type", async (t) => {
  const cases = [
    [{ broadcast: "10.0.0.255" }, "28:0a0000ff"],
    [{ "log-servers": ["10.0.0.2", "10.0.0.3"] }, "7:0a0000020a000003"],
    [{ 150: "10.0.0.2, 10.0.0.3" }, "150:0a0000020a000003"],
    [{ "static-routes": [["10.1.0.0", "10.0.0.2"]] }, "33:0a0100000a000002"],
    [{ "time-offset": -3600 }, "2:fffff1f0"],
    [{ "default-ttl": 64 }, "23:40"],
    [{ "interface-mtu": "1500" }, "26:05dc"],
    [{ pxeMagicOption: "0xF100747E" }, "208:f100747e"],
    [{ mtuSizes: [576, 1500] }, "25:024005dc"],
    [{ "ip-forwarding": false }, "19:00"],
    [{ "router-discovery": "On" }, "31:01"],
    [{ trailerEncapsulation: 1 }, "34:01"],
    [{ "root-path": "/é" }, "17:2fc3a9"],
    [{ "nis-domain": 12 }, "40:3132"],
    [{ "root-path": { hex: "2f00" } }, "17:2f00"],
  ];
  for (const [options, expected] of cases) t.equal(encoded(options), expected);
});

t.test("domain search and classless routes are encoded as their RFCs show", async (t) => {
  const search = `119:${Buffer.from("\x03eng\x05apple\x03com\0\x09marketing\xc0\x04", "latin1").toString("hex")}`;
  for (const value of [["eng.apple.com", "marketing.apple.com."], "eng.apple.com marketing.apple.com"])
    t.equal(encoded({ "domain-search": value }), search);
  const destinations = {
    default: "00",
    "10.0.0.0/8": "080a",
    "10.17.0.0/16": "100a11",
    "10.229.0.128/25": "190ae50080",
  };
  for (const [to, bytes] of Object.entries(destinations)) {
    t.equal(encoded({ 121: [`${to} via 10.0.0.2`] }), `121:${bytes}0a000002`);
    t.equal(encoded({ 249: `${to},10.0.0.2` }), `249:${bytes}0a000002`);
  }
});

t.test("classless routes keep the network's router as the default, unless they name their own", async (t) => {
  const fields = { router: "10.0.0.9" };
  t.equal(encoded({ 121: "10.0.0.0/9 via 0.0.0.0" }, fields), "121:090a0000000000" + "000a000009");
  t.equal(encoded({ 249: ["10.0.0.0/8 via 10.0.0.2", "default via 10.0.0.3"] }, fields), "249:080a0a000002000a000003");
});

t.test("an option of unknown type takes text, hex bytes or a value that names its type", async (t) => {
  const cases = [
    ["hello", "68656c6c6f"],
    ["1:4:c0:FF", "0104c0ff"],
    ["0x0102", "0102"],
    [["10.0.0.2"], "0a000002"],
    [{ text: "01:02" }, "30313a3032"],
    [{ hex: "01 02" }, "0102"],
    [{ addresses: "10.0.0.2" }, "0a000002"],
    [{ uint16: 5 }, "0005"],
    [{ boolean: true }, "01"],
  ];
  for (const [value, bytes] of cases)
    for (const code of [43, 224]) t.equal(encoded({ [code]: value }), `${code}:${bytes}`);
});

t.test("an ambiguous or wrong option says what to write", async (t) => {
  const ambiguous = "224: is ambiguous, since this option's type isn't known: write";
  const cases = [
    [{ 224: 5 }, `${ambiguous} { uint8: 5 } or { uint16: 5 } or { uint32: 5 } or { text: 5 }`],
    [{ 224: "10.0.0.2" }, `${ambiguous} { addresses: "10.0.0.2" } or { text: "10.0.0.2" }`],
    [{ 224: "cafe" }, `${ambiguous} { hex: "cafe" } or { text: "cafe" }`],
    [{ 224: true }, `${ambiguous} { boolean: true } or { text: true }`],
    [{ 224: ["a", "b"] }, `224: ["a","b"] isn't a single value`],
    [{ 224: "0x123" }, `224: "0x123" isn't hex bytes such as 01:04:0a:00:00:01`],
    [
      { 224: { bytes: 1 } },
      `224: {"bytes":1} isn't a value, or a map with one of: text, hex, addresses, boolean, uint8, uint16, uint32, int32, domains`,
    ],
    [{ 224: "x".repeat(1025) }, "224: is over the limit of 1024 bytes"],
    ...[null, "", []].map((value) => [{ 7: value }, "7: is empty: give a value, or remove the option"]),
    ...[0, 255].map((code) => [{ [code]: "x" }, `${code}: codes go from 1 to 254`]),
    [{ "domain-serch": "lab" }, 'domain-serch: unknown option. Did you mean "domain-search"?'],
    [{ constructor: "x" }, "constructor: unknown option. Give its code instead."],
    [{ nameservers: "10.0.0.2" }, "nameservers: is ambiguous: write dns, or 5 for IEN 116 name servers"],
    [{ 7: "10.0.0.256" }, `7: "10.0.0.256" isn't an IPv4 address such as 10.0.0.1`],
    [{ 33: "10.0.0.2" }, `33: "10.0.0.2" isn't a list of addresses in pairs`],
    ...[256, -1, 1.5].map((value) => [{ 23: value }, `23: ${value} isn't a whole number from 0 to 255`]),
    [{ 19: 2 }, "19: 2 isn't true or false"],
    [{ 119: "a..b" }, `119: "a..b" isn't a domain name such as example.org`],
    [{ 121: "10.1.0.0/16" }, `121: "10.1.0.0/16" isn't a route such as "10.1.0.0/16 via 10.0.0.1"`],
    [{ 121: "10.1.0.1/16 via 10.0.0.2" }, `121: "10.1.0.1/16" isn't the start of a subnet. Did you mean 10.1.0.0/16?`],
    [{ 17: "/a", rootPath: "/b" }, 'rootPath: option 17 is set already, by "17"'],
  ];
  for (const [options, message] of cases) t.equal(encoded(options), message);
  t.equal(
    encoded({ gateway: "10.0.0.2" }, { router: "10.0.0.3" }),
    "gateway: option 3 is set already, by the network's router",
  );
  t.equal(encoded({ 6: "10.0.0.2" }, { dns: [] }), "6:0a000002");
});

t.test("the options that the server or the client owns are refused", async (t) => {
  for (const key of [1, 50, 51, 52, 53, 54, 55, 57, 58, 59, 61, 82, 93, 97, 118, 175, "lease-time", "T1", "netmask"])
    t.match(encoded({ [key]: { hex: "01" } }), /^[^:]+: option \d+ .*, so it can't be set here$/, String(key));
});

t.test("every wrong option is reported at start with its file, line and field", async (t) => {
  const text = "networks:\n  - interface: bare\n    options:\n      wpad: u\n      51: 60\n      default-ttl: lots\n";
  const config = join(folderWith(t, { "bootsmith.yaml": text }), "bootsmith.yaml");
  const { message } = t.throws(() => loadConfig({ config }, HOST)) as Error;
  t.same(message.replaceAll(config, "FILE").split("\n").slice(1), [
    "FILE:5: networks[0].options.51: option 51 comes from the network's leaseTime, so it can't be set here",
    `FILE:6: networks[0].options.default-ttl: "lots" isn't a whole number from 0 to 255`,
  ]);
});
