import { join } from "node:path";
import t from "tap";
import { readSite } from "../../src/cli/site/files.js";
import { loadConfig } from "../../src/cli/serve-config.js";
import { locateProblems } from "../../src/documents/documents.js";
import { Refusal } from "../../src/documents/problems.js";
import { validate } from "../../src/resources/validate.js";
import { folderWith } from "../support/folder.js";

const linesOf = (error, folder) => error.message.replaceAll(`${folder}/`, "").split("\n");

/** The resources of a folder with these files, or the lines of its refusal. */
async function read(t, files, paths = ["."]) {
  const folder = folderWith(t, typeof files === "object" && !Buffer.isBuffer(files) ? files : { "a.yaml": files });
  try {
    const sources = await readSite(paths.map((path) => join(folder, path)));
    const { resources, problems } = validate(
      sources.map(({ value }) => value),
      [],
    );
    if (problems.length > 0) throw Refusal.of(locateProblems(problems, sources));
    return resources.map(({ resource }) => resource);
  } catch (error) {
    if (error instanceof Refusal) return linesOf(error, folder);
    throw error;
  }
}

const MACHINE = "kind: Machine\nname: m\nmacs: [00:11:22:33:44:55]\nhold: true\n";
const RULE = "kind: Rule\nname: r\nlabels: { a: b }\n";
const PROFILE = "kind: BootProfile\nname: p\nkernel: k\n";

t.test("a file means the same however it was typed or saved", async (t) => {
  const machine = { kind: "Machine", name: "m", macs: ["00:11:22:33:44:55"], hold: true };
  for (const text of [
    `\ufeff${MACHINE.replaceAll("\n", "\r\n")}`,
    `---\n# nothing\n---\n${MACHINE}---\n`,
    `%YAML 1.1\n---\n${MACHINE}`,
    `${MACHINE}labels:\nvars:\n`,
    MACHINE.replace("Machine", "machine").replace("true", "Yes"),
    MACHINE.replace("[00:11:22:33:44:55]", "001122334455"),
    MACHINE.replace("00:11:22:33:44:55", "0011.2233.4455"),
    MACHINE.replace(": m", ":\tm"),
    JSON.stringify({ items: [{ ...machine, status: { state: "Idle" } }] }, undefined, "\t"),
  ])
    t.strictSame(await read(t, text), [machine], JSON.stringify(text));
  t.match(await read(t, `${RULE}priority: "10"\nvars: { mode: 0644, release: 1.10, count: 2, blank: }`), [
    { priority: 10, vars: { mode: /^0644$/, release: /^1\.10$/, count: 2, blank: null } },
  ]);
  t.strictSame(await read(t, `${PROFILE}initrd:\narch:\n  arm64:\nargs: [a=1, b, "c=1,2"]`), [
    { kind: "BootProfile", name: "p", kernel: "k", arch: {}, args: ["a=1", "b", "c=1,2"] },
  ]);
});

t.test("nothing left empty comes to mean every machine, or switches a safeguard off", async (t) => {
  for (const match of [
    "",
    " ~",
    "\n  # mac: x",
    "\n  mac:",
    "\n  mac: []",
    "\n  labels:",
    "\n  labels: {}",
    "\n  labels:\n    pool:",
    "\n  mac:\n    not:",
    "\n  <<:",
    " []",
    ' ""',
  ])
    t.match(await read(t, `${RULE}match:${match}\n`), [/^a\.yaml:\d+: /], JSON.stringify(match));
  t.same(await read(t, `${RULE}match:\n`), [
    'a.yaml:4: Rule "r": match: is empty: indent its conditions under it, or write {} for every machine',
  ]);
  t.match(await read(t, `${RULE}enabled:\n`), ["enabled: is empty"]);
  t.match(await read(t, `${MACHINE}provisioned:\n`), ["provisioned: is empty"]);
});

t.test("YAML's traps are named, with their line", async (t) => {
  for (const [text, message] of [
    [`${PROFILE}args: [quiet, console=ttyS0,115200]`, "a.yaml:4: YAML splits console=ttyS0,115200 at its comma"],
    [`${MACHINE}vars:\n  host: {{ .machine.name }}`, "a.yaml:6: a value that holds {{ must be in quotes"],
    [`${PROFILE}args: [host={{ .machine.name }}]`, /^a.yaml:4: .*must be in quotes/],
    [MACHINE + RULE, "a.yaml:5: kind is given twice. Is a --- line missing"],
    [`${MACHINE}labels:\n\ta: b`, "a.yaml:6: Tabs are not allowed"],
    [MACHINE.replace("name: ", "name:\u00a0"), /^a.yaml:2: .*no-break space/],
    [`${MACHINE}vars: &v { a: *v }`, "a.yaml:5: the alias *v is inside its own anchor"],
    [`${RULE}priority: 010`, 'a.yaml:4: Rule "r": priority: must be a number, not "010"'],
    [Buffer.from(`\ufeff${MACHINE}`, "utf16le"), "a.yaml: isn't UTF-8 text"],
    ["# nothing\n", "there is no resource in"],
  ])
    t.match(await read(t, text), [message]);
});

t.test("every problem is reported at once, in the order of its lines", async (t) => {
  const files = {
    "a.yaml": "kind: Machine\nname: m\nlables: {}\nip: 10.0.0.256\nmacs:\n  - 00:11:22:33:44:55\n  - nope\n",
    "b.yaml": `${RULE}workflow: instal\n---\nkind: Workflow\nname: install\nsteps:\n  - do: boot\n`,
  };
  const expected = [
    'a.yaml:3: Machine "m": lables: unknown field. Did you mean "labels"?',
    'a.yaml:4: Machine "m": ip: "10.0.0.256" isn\'t an IPv4 address such as 10.0.0.1',
    'a.yaml:7: Machine "m": macs[1]: "nope" isn\'t a MAC such as 52:54:00:ab:cd:ef',
    'b.yaml:4: Rule "r": workflow: Workflow "instal" doesn\'t exist. Did you mean "install"?',
    'b.yaml:9: Workflow "install": steps[0].bootProfile: is required, or else os, but not both',
  ];
  t.same(await read(t, files), expected);
  t.match(
    await read(t, { ...files, "c.yaml": "a: b: c" }, [".", "gone.yaml"]),
    [/^c.yaml:1: /, "gone.yaml: can't be read: no such file", ...expected.toSpliced(3, 1)],
    "what is unreadable hides only references, which it might have met",
  );
  t.match(await read(t, files, ["a.yaml/x"]), ["a.yaml/x: can't be read: not a directory"]);
});

t.test("a folder gives each resource file under it once, and bodies aren't resources", async (t) => {
  const files = {
    "z.YML": RULE,
    "old.yaml/m.json": JSON.stringify({ kind: "Machine", name: "m", macs: "020000000001" }),
    "t/t.yaml": "{ kind: Template, name: t, format: text, bodyFile: ./body.yaml }",
    "t/body.yaml": "{{ .machine.name }}: [\r\n",
    ".git/x.yaml": "{",
    "README.md": "{",
  };
  t.match(await read(t, files, [".", "z.YML"]), [
    { name: "m" },
    { body: /^{{ .machine.name }}: \[\n$/ },
    { name: "r" },
  ]);
});

t.test("a problem in a template points into the file that holds it", async (t) => {
  const template = "kind: Template\nname: t\n";
  const body = "variant: fcos\nversion: 1.4.0\nstorag: {}\n";
  t.match(await read(t, { "a.yaml": `${template}bodyFile: t.bu`, "t.bu": body }), [
    /^t.bu:3: Template "t": body: .*storag/,
  ]);
  t.match(await read(t, { "a.yaml": `${template}bodyFile: t.bu`, "t.bu": "a\n{{ if }}" }), [/^t.bu:2: /]);
  t.match(await read(t, `${template}body: |\n  a\n  {{ if }}`), [/^a.yaml:5: /]);
  t.same(await read(t, `${template}bodyFile: t.bu`), [
    `a.yaml:3: Template "t": bodyFile: t.bu: can't be read: no such file or directory`,
  ]);
});

const HOST = {
  interfaces: new Map([1, 2, 3].map((n) => [`lan${n}`, { up: true, addresses: [`10.0.${n}.1/24`] }])),
  mtu: () => 1500,
};
const NETWORK = "networks:\n  - interface: lan1\n    range: 10.0.1.100-10.0.1.200\n";

function configure(t, text, flags = {}) {
  const folder = folderWith(t, { "c.yaml": text });
  try {
    return { folder, config: loadConfig({ config: join(folder, "c.yaml"), ...flags }, HOST).config };
  } catch (error) {
    return { problems: linesOf(error, folder) };
  }
}

t.test("flags override the config file, whose paths are relative to it", async (t) => {
  const text = `data: d\nassets: a\nenrollment: Closed\nlimits:\nlog:\nports: { http: "80" }\n${NETWORK}    dns:\n`;
  const { folder, config } = configure(t, text, { assets: "here", router: "10.0.1.9", logLevel: "warn" });
  t.hasStrict(config, {
    data: join(folder, "d"),
    assets: join(process.cwd(), "here"),
    enrollment: "closed",
    limits: { machines: 100_000 },
    log: { level: "warn" },
    ports: { http: 80, dhcp: 67 },
    networks: [{ interface: "lan1", router: "10.0.1.9" }],
  });
  const secure = configure(t, `${text}admin: { tls: { cert: tls/c.pem, key: /k.pem } }`, { adminListen: "9" });
  t.strictSame(secure.config.admin.tls, { cert: join(secure.folder, "tls/c.pem"), key: "/k.pem" });
  t.hasStrict(configure(t, text, { proxy: true }).config.networks, [{ mode: "proxy", range: undefined }]);
  const two = `${NETWORK}  - interface: lan2\n`;
  t.match(configure(t, two, { interface: "lan2", dns: ["10.0.2.2,10.0.2.3"] }).config.networks, [
    { interface: "lan1" },
    { dns: ["10.0.2.2", "10.0.2.3"] },
  ]);
  t.match(configure(t, two, { interface: "lan3" }).problems, ["several networks, and none on lan3"]);
  t.match(configure(t, two, { proxy: true }).problems, ["say which network"]);
});

t.test("a problem in the config names its line or its flag", async (t) => {
  t.match(configure(t, `prots: {}\nenrollment:\n${NETWORK}ports:\n  http: 99999\n`, { dns: ["x"] }).problems, [
    /^--dns: "x" isn't an IPv4 address/,
    'c.yaml:1: prots: unknown field. Did you mean "ports"?',
    "c.yaml:2: enrollment: must be one of open, approve, closed",
    "c.yaml:7: ports.http: is over the limit of 65535",
  ]);
  t.match(configure(t, NETWORK.replace("lan1", "lan9")).problems, [
    "c.yaml:2: networks[0].interface: there is no interface lan9",
  ]);
  t.match(configure(t, "").problems, ["name the interface to serve"]);
  t.match(configure(t, `${NETWORK}---\n${NETWORK}`).problems, ["c.yaml: must be one map of settings"]);
});
