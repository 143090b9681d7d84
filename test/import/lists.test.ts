import fc from "fast-check";
import t from "tap";
import { importPaths } from "../../src/import/import.js";
import { Refusal } from "../../src/documents/problems.js";
import { imported } from "./run.js";

const [A, B, C] = ["52:54:00:ab:cd:01", "00:11:22:33:44:55", "52:54:00:ab:cd:03"];
const machine = (name, macs, fields = {}) => ({ kind: "Machine", name, macs, ...fields });

const SHEET = [
  ["Name", "MAC Address", "IP Address", "Rack / Row", "BMC MAC"],
  ["nuc-1", A, "10.0.0.11", 'r1, "top"; left|', ""],
  ["nuc-2", B, "", "no", C],
];
const FROM_SHEET = [
  machine("nuc-1", [A], { ip: "10.0.0.11", labels: { "rack-row": 'r1, "top"; left|' } }),
  machine("nuc-2", [B], { labels: { "rack-row": "no", "bmc-mac": C } }),
];

t.test("Raspberry Pis are imported by their serial numbers alone", async (t) => {
  const sheet = "\ufeffName;Serial Number\r\npi-01;100000000A1B2C3D\r\n;'00001234\r\npi-03;1.00000E+15\r\n";
  const { resources, stderr } = await imported(t, { "pis.csv": sheet });
  t.strictSame(resources, [
    machine("pi-01", [], { serial: "0a1b2c3d" }),
    machine("pi-00001234", [], { serial: "00001234" }),
  ]);
  t.match(stderr, /row 4: "1.00000E\+15" isn't a Raspberry Pi's serial number.*format the column as text/);
  const twice = await imported(t, { "pis.csv": "serial\n0a1b2c3d\n000000000a1b2c3d\n" });
  t.match(twice, { code: 1, stderr: /row 3: the serial 0a1b2c3d is also that of .*row 2/ });
  const beside = await imported(t, { "pcs.csv": `name,mac,serial\npc,${A},12345678\n` });
  t.strictSame(beside.resources, [machine("pc", [A], { labels: { serial: "12345678" } })]);
});

t.test("however a spreadsheet is saved, it gives the same machines", async (t) => {
  const spellings = [
    (mac) => mac,
    (mac) => mac.toUpperCase().replaceAll(":", "-"),
    (mac) => mac.replaceAll(":", ""),
    (mac) => mac.replace(/(..):(..):?/g, "$1$2.").slice(0, -1),
    (mac) => `="${mac.replaceAll(":", "")}"`,
  ];
  const ways = fc.record({
    separator: fc.constantFrom(",", ";", "\t", "|", ", "),
    above: fc.constantFrom(
      [],
      [["MAC addresses"], []],
      [
        ["Our machines; all, that is", "", "", "", ""],
        ["", "", "", "", ""],
      ],
    ),
    header: fc.constantFrom("MAC Address", "mac", "MAC_ADDRESS", " Mac-Addr. ", "NIC1 MAC", "Hardware address"),
    spell: fc.constantFrom(...spellings),
    quoteAll: fc.boolean(),
    hint: fc.boolean(),
    file: fc.constantFrom("m.csv", "M.CSV", "m.txt"),
  });
  const property = fc.property(ways, ({ separator, above, header, spell, quoteAll, hint, file }) => {
    const [head, one, two] = SHEET.map((row, index) => row.with(1, index === 0 ? header : spell(row[1])));
    const cell = (text) => (quoteAll || /[",;|]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
    const lines = [...above, head, one, [], ["", ""], two, []].map((row) => row.map(cell).join(separator));
    const text = [...(hint ? [`sep=${separator}`] : []), ...lines].join("\n");
    const values = importPaths([file], () => text, false).drafts.map(({ value }) => value);
    return JSON.stringify(values) === JSON.stringify(FROM_SHEET);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 9, numRuns: 300 }));
  const saved = await imported(t, {
    "m.csv": `\ufeffName;MAC;Provisioned\r\nWeb 1;${A} ${B};\r\n;${C};Yes\r\nTotal;;\r\n`,
  });
  t.same(saved.resources, [machine("Web-1", [A, B]), machine("52-54-00-ab-cd-03", [C], { provisioned: true })]);
  t.match(saved.stderr, /row 4: has no MAC.*row 2: "Web 1" can't be a name.*warning: 1 machine isn't marked/s);
});

t.test("a duplicate or impossible MAC or address names its row, and nothing is printed", async (t) => {
  const rows = [
    "Fleet",
    "",
    "name,mac,ip",
    `a,${A},10.0.0.1`,
    `b,${A.toUpperCase()},`,
    `c,${B},10.0.0.1`,
    "d,5.25E+11,",
    "e,ff:ff:ff:ff:ff:ff,",
    `f,${C},10.0.0.256`,
    `g,${C},,more`,
    `A,${C},`,
  ];
  const { code, stdout, stderr } = await imported(t, { "m.csv": rows.join("\n") });
  t.same([code, stdout], [1, ""]);
  const faults = [
    `row 5: the MAC ${A} is also that of m.csv, row 4`,
    "row 6: the address 10.0.0.1 is also that of m.csv, row 4",
    'row 7: "5.25E+11" isn\'t a MAC such as 52:54:00:ab:cd:ef. A spreadsheet may have read it as a number',
    'row 8: "ff:ff:ff:ff:ff:ff" is a multicast',
    "row 9: \"10.0.0.256\" isn't a host's IPv4 address",
    'row 10: "more" is in a column that has no header',
    "row 11: the name A is also",
  ];
  t.same(
    faults.filter((fault) => !stderr.includes(`m.csv: ${fault}`)),
    [],
  );
  t.match(await imported(t, { "m.csv": `mac,ip,IP address\n${A},,` }), { code: 1, stderr: "mean the same" });
  t.match(await imported(t, { "m.csv": `mac,note\n${A},"open\n${B},x` }), {
    code: 1,
    stderr: /m.csv: Quote Not Closed/,
  });
  t.match(await imported(t, { "m.csv": Buffer.from(`\ufeffmac\n${A}`, "utf16le") }), { code: 1, stderr: "UTF-8" });
  t.match(await imported(t, { "notes.txt": "hello" }), { code: 1, stderr: "notes.txt: isn't a Matchbox data folder" });
});

const DNSMASQ = `# hosts
dhcp-range=10.0.0.100,10.0.0.200,1h
dhcp-host=${A},set:ci,10.0.0.11,nuc-1,infinite   # the first
dhcp-host = ${B.replaceAll(":", "-")},${C},id:*,ignore
dhcp-host=laptop,10.0.0.12,[fd00::1],12h
dhcp-host=52:54:00:*:*:*,set:vm
`;

t.test("dnsmasq's hosts and leases, where a host outranks its lease", async (t) => {
  const leases = `1798000000 ${A} 10.0.0.150 other *\n0 52:54:00:00:00:09 10.0.0.151 * 01:52\nduid 00:01\n1798000000 1234 fd00::2 six 00:01\n`;
  const { resources, stderr } = await imported(
    t,
    { "a.leases": leases, "dnsmasq.conf": DNSMASQ, hosts: "52:54:00:00:00:0a,pi,10.0.0.13\n", README: "hello" },
    "--provisioned",
  );
  const provisioned = true;
  t.same(resources, [
    machine("nuc-1", [A], { ip: "10.0.0.11", labels: { ci: "true" }, provisioned }),
    machine("00-11-22-33-44-55", [B, C], { hold: true, provisioned }),
    machine("pi", ["52:54:00:00:00:0a"], { ip: "10.0.0.13", provisioned }),
    machine("52-54-00-00-00-09", ["52:54:00:00:00:09"], { ip: "10.0.0.151", provisioned }),
  ]);
  const notes = [
    "README: is in no known format",
    "a.leases:3,4: DHCPv6",
    "conf:2: dhcp-range isn't carried over: give it",
    "conf:3,5: a host's own lease time",
    "conf:4: `ignore` becomes",
    "conf:5: an IPv6",
    "conf:5,6: a host without a whole MAC",
    "conf:6: the pattern",
    "a.leases:1: the MAC",
  ];
  t.same(
    notes.filter((note) => !stderr.includes(note)),
    [],
  );
  t.match(await imported(t, { c: "dhcp-host=52:54:00:ab:cd,x\ndhcp-host=52:54:00:ab:cd:zz" }), {
    code: 1,
    stderr: /^c:1: .*isn't a MAC.*\nc:2: /,
  });
});

const DHCPD = `authoritative;
subnet 10.0.0.0 netmask 255.255.255.0 {
  range 10.0.0.100 10.0.0.200;
  group {
    host nuc-1 { hardware ethernet ${A}; fixed-address 10.0.0.11, 10.0.1.11; option host-name "one"; } # } host x {
    HOST "nuc-2"
    {
      hardware ethernet 0:11:22:33:44:55;
      fixed-address two.example.org;
      filename "a;b}";
      if exists user-class { filename "c"; }
    }
  }
}
host nameless { fixed-address 10.0.0.13; }
`;

t.test("dhcpd's host blocks, at any depth", async (t) => {
  const { resources, stderr } = await imported(t, { "dhcpd.conf": DHCPD });
  t.same(resources, [machine("nuc-1", [A], { ip: "10.0.0.11", hostname: "one" }), machine("nuc-2", [B])]);
  const notes = [
    ":1: authoritative",
    ":2: subnet",
    ":3: range",
    ":5: only the first",
    ":9: the fixed-address two.example.org is a name",
    ":10: filename",
    ":11: if",
    ":15: a host without",
  ];
  t.same(
    notes.filter((note) => !stderr.includes(`dhcpd.conf${note}`)),
    [],
  );
  for (const [text, fault] of [
    [`host a {\nhardware ethernet ${A}\n}`, "d:2: a ; is missing"],
    [`host a { hardware ethernet ${A};`, "d:1: this block is never closed"],
  ])
    t.match(await imported(t, { d: text }), { code: 1, stdout: /^$/, stderr: fault });
});

t.test("an entry that gives way hands on its hold and its other MACs", async (t) => {
  const { resources, stderr } = await imported(
    t,
    { "a.csv": `Name,MAC\ndb,${A}`, "b.conf": `dhcp-host=${A},ignore\ndhcp-host=${B},${A}\ndhcp-host=${B},${C}` },
    "--provisioned",
  );
  t.same(resources, [machine("db", [A, B, C], { hold: true, provisioned: true })]);
  t.match(stderr, /a diskless one too.*reprovision/);
});

t.test("any column of the machine's own MACs is one, and other MACs are named", async (t) => {
  for (const header of ["LOM2 MAC", "ens1f0 MAC", "Second MAC", "MAC B", "uplinkMacAddress"]) {
    const { resources } = await imported(t, { "m.csv": `Name,MAC,${header},MAC Vendor\ndb,${A},${B},Intel` });
    t.same(resources, [machine("db", [A, B], { labels: { "mac-vendor": "Intel" } })], header);
  }
  t.same((await imported(t, { "m.csv": `Name,LOM1 MAC\ndb,${A}` })).resources, [machine("db", [A])]);
  t.same((await imported(t, { hosts: `# a MAC, a name\n${A},db` })).resources, [machine("db", [A])]);
  for (const header of ["iLO MAC", "iDRAC MAC", "IPMI MAC", "Switch MAC", "Uplink"])
    t.match(await imported(t, { "m.csv": `MAC,${header}\n${A},${B}` }), {
      resources: [{ macs: { length: 1 } }],
      stderr: `row 1: "${header}" holds MACs, but is a label`,
    });
});

t.test("a stray quote can't swallow a row", async (t) => {
  t.match(await imported(t, { "m.csv": `Name,MAC,Rack\na,${A},"A\nb,${B},19"\nc,${C},C` }), {
    code: 1,
    stdout: /^$/,
    stderr: /row 2: .*stray quote/,
  });
});

t.test("placeholders, prefixes, an FQDN, a picture and an option's record are no reason to refuse", async (t) => {
  const { resources, stderr } = await imported(t, {
    "a.csv": `Hostname,FQDN,MAC 1,MAC 2,IP\na,a.lan,${A},N/A,10.0.0.1/24\nb,,${B},-,DHCP`,
    "dhcpd.conf": `option routes code 121 = array of { unsigned integer 8 };\nhost c { hardware ethernet ${C}; }`,
    "rack.png": Buffer.from([0x89, 0x50, 0xff]),
  });
  t.same(resources, [
    machine("a", [A], { ip: "10.0.0.1", labels: { fqdn: "a.lan" } }),
    machine("b", [B]),
    machine("c", [C]),
  ]);
  t.match(stderr, /"FQDN" is a label.*row 2: "N\/A".*prefix.*row 3: "-".*"DHCP".*rack.png: isn't text.*option routes/s);
  t.match(await imported(t, { d: `option x code 1 = text\nhost c { hardware ethernet ${C}; }` }), { code: 1 });
});

t.test("a mangled list gives machines, or a refusal that names the file", async (t) => {
  const samples = [DNSMASQ, DHCPD, SHEET.map((row) => row.join("\t")).join("\n"), `0 ${A} 10.0.0.1 a *\n`];
  const junk = fc.constantFrom("", '"', "{", "}", ";", ",", "\n", "#", "=", "\t", ":", "\0", "__proto__", A);
  const property = fc.property(
    fc.constantFrom(...samples),
    fc.array(fc.tuple(fc.nat(), fc.nat(9), junk), { maxLength: 4 }),
    (sample, edits) => {
      const text = edits.reduce(
        (before, [at, length, put]) =>
          before.slice(0, at % sample.length) + put + before.slice((at % sample.length) + length),
        sample,
      );
      try {
        return importPaths(["it"], () => text, true).drafts.every(({ value }) => value.provisioned);
      } catch (error) {
        return error instanceof Refusal && error.problems.every(({ file }) => file === "it");
      }
    },
  );
  t.doesNotThrow(() => fc.assert(property, { seed: 9, numRuns: 1000 }));
});
