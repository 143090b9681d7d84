import { join } from "node:path";
import t from "tap";
import { readSite } from "../../src/cli/site/files.js";
import { matchOf } from "../../src/cli/client/match-option.js";
import { loadConfig } from "../../src/cli/serve-config.js";
import { validate } from "../../src/resources/validate.js";
import { serve } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";

const site = await serve(t);

/** The reply to a request, or the message of its refusal. */
async function send(method, path, body = undefined) {
  const { adminUrl, token } = site.daemon;
  const response = await fetch(`${adminUrl}/api/v1/${path}`, {
    method,
    body,
    headers: { authorization: `Bearer ${token}` },
  });
  const reply = await response.json();
  if (response.status >= 500) throw new Error(reply.message);
  return response.ok ? reply : reply.message;
}

async function orMessage(work) {
  try {
    return await work();
  } catch (error) {
    return error.message.replace(/^\S*\/a\.yaml:(\d+)/, "line $1").replace(/^--match:(\d+)/, "line $1");
  }
}

const saved = (content, others = {}) => join(folderWith(t, { "a.yaml": content, ...others }), "a.yaml");

async function validated(file) {
  const sources = await readSite([file]);
  return validate(
    sources.map(({ value }) => value),
    [],
  );
}

const MAC = "00:11:22:aa:bb:cc";
const DIGITS = "00:11:22:33:44:55";
const HOST = { interfaces: new Map([["lan", { up: true, addresses: ["10.0.0.1/24"] }]]), mtu: () => 1500 };

const machine = (mac, rest = "") => `kind: Machine\nname: m\nmacs: ${mac}\n${rest}`;
const putMachine = (body) => send("PUT", "machines/m", body);
const putInventory = (body) => send("PUT", "machines/m/inventory", body);

await putMachine(machine(`[${MAC}, ${DIGITS}]`));

/** Each way in, with a clean text whose second line is indented. */
const WAYS: [string, string, (content) => Promise<unknown>][] = [
  [
    "a resource file",
    "labels:\n  a: b\nkind: Rule\nname: r\n",
    (content) => orMessage(async () => (await validated(saved(content))).resources),
  ],
  [
    "a script step",
    "steps:\n  - do: script\n    run: |\n      #!/bin/sh\n      true\nkind: Workflow\n",
    (content) => send("PUT", "workflows/w", content),
  ],
  [
    "a Butane body",
    "body: |\n  variant: fcos\n  version: 1.4.0\nkind: Template\n",
    (content) => send("PUT", "templates/t", content),
  ],
  ["an inventory", "cpu:\n  cores: 4\nmemory: 16GiB\n", putInventory],
  [
    "the config file",
    "networks:\n  - interface: lan\ndata: /d\nassets: /a\n",
    (content) => orMessage(() => loadConfig({ config: saved(content) }, HOST).config),
  ],
];

/** A way to save a text, and the message if it doesn't give the clean result. */
const SAVINGS: [string, (text: string) => string | Buffer, RegExp?][] = [
  ["CRLF", (text) => text.replaceAll("\n", "\r\n")],
  ["CR", (text) => text.replaceAll("\n", "\r")],
  ["a BOM", (text) => `\ufeff${text}`],
  ["files joined, with a BOM each", (text) => `\ufeff# first\n---\n\ufeff${text}`],
  ["empty documents", (text) => `---\n---\n# none\n---\n${text}---\n...\n`],
  ["a YAML 1.1 directive", (text) => `%YAML 1.1\n---\n${text}`],
  ["a tab after a colon", (text) => text.replace(/\n(\w+): /, "\n$1:\t")],
  ["a tab as indentation", (text) => text.replace("\n  ", "\n\t"), /^line 2: .*[Tt]abs/],
  ["UTF-16", (text) => Buffer.from(`\ufeff${text}`, "utf16le"), /isn't UTF-8 text: save it as UTF-8$/],
  ["Latin-1", (text) => Buffer.from(`#\n# café\n${text}`, "latin1"), /isn't UTF-8 text: save it as UTF-8$/],
  ["a key twice", (text) => `x: 1\n"x": 2\n${text}`, /^line 2: x is given twice/],
  ["a key twice in JSON", () => '{"x":1,"x":2}', /^line 1: x is given twice/],
];

t.test("however a file is saved, every way in gives the clean result or says why not", async (t) => {
  for (const [way, text, read] of WAYS) {
    const clean = await read(text);
    t.type(clean, "object", `${way}: ${JSON.stringify(clean)}`);
    for (const [form, save, message] of SAVINGS) {
      if (message) t.match(await read(save(text)), message, `${way}, ${form}`);
      else t.strictSame(await read(save(text)), clean, `${way}, ${form}`);
    }
  }
});

/** Whether a `--match` fits the machine. */
async function fits(option) {
  const match = await orMessage(() => matchOf([option]));
  if (typeof match === "string") return match;
  const reply = await send("GET", `machines?match=${encodeURIComponent(JSON.stringify(match))}`);
  return typeof reply === "string" ? reply : reply.items.length === 1;
}

const field = (key) => async (text) => {
  const reply = await send("PUT", "rules/r", `loader: ipxe\nmatch: { name: none }\n${key}: ${text}`);
  return typeof reply === "string" ? reply : reply[key];
};

const fact = (key) => async (text) => {
  const reply = await putInventory(`${key}: ${text}`);
  return typeof reply === "string" ? reply : reply[key];
};

const withInventory = (match) => async (text) => {
  await putInventory("{ memory: 16GiB, tpm: true, disks: [{ size: 16GB }] }");
  return fits(match.replace("?", text));
};

const MACS = ["00:11:22:AA:BB:CC", "00-11-22-AA-BB-CC", "0011.22aa.bbcc", "001122AABBCC", "0:11:22:aa:bb:cc"];

/** A place that takes a value, what is written there, and the result or the message. */
const VALUES: [string, (text: string) => Promise<unknown>, string[], unknown][] = [
  ["macs", async (text) => (await putMachine(machine(`[${text}, 001122334455]`))).macs, MACS, [MAC, DIGITS]],
  ["macs", (text) => putMachine(machine(text)), ["1122334455", "00:11:22"], /^line 3: .*macs\[0]: .* isn't a MAC/],
  ["nics", (text) => fact("nics")(`[{ mac: ${text} }]`), MACS, [{ mac: MAC }]],
  ["match.mac", (text) => fits(`{ mac: ${text} }`), [...MACS, "001122334455", "0011.2233.4455"], true],
  ["--match", fits, ["mac=001122334455", "mac = 00-11-22-AA-BB-CC\r", "\ufeffmac: 001122334455\r\n"], true],
  ["--match", fits, ["[{ name: m }, { name: n }]", "name: m\n---\nname: n"], /is neither FACT=VALUE nor a match/],
  ["match.oui", (text) => fits(`{ oui: ${text} }`), ["001122", "00-11-22", "0011.22"], true],
  ["labels", field("labels"), ["{ 0644: 0644, no: no, v: 1.10 }"], { "0644": "0644", no: "no", v: "1.10" }],
  ["labels", field("labels"), ['{ 1: a, "1": b }'], /^line 3: 1 is given twice/],
  ["vars", field("vars"), ["{ m: 0644, y: yes, d: 2026-01-02 }"], { m: "0644", y: "yes", d: "2026-01-02" }],
  ["vars", field("vars"), ["{ a: !!set { x } }", "{ a: !!binary AA== }"], /^line 3: Unresolved tag/],
  ["JSON", async (text) => (await send("PUT", "rules/r", text)).vars, ['{"vars":{"v":1.10}}'], { v: "1.10" }],
  ["a switch", field("enabled"), ["yes", "Yes", "ON", '"true"'], true],
  ["a switch", field("enabled"), ["no", "NO", "off"], false],
  ["a switch", field("enabled"), ["y", "1"], /^line 3: Rule "r": enabled: must be true or false/],
  ["tpm", fact("tpm"), ["no"], false],
  ["match.tpm", withInventory("tpm: ?"), ["yes", "On"], true],
  ["memory", fact("memory"), ["16 GiB", "16Gi", "16gib"], 2 ** 34],
  ["memory", fact("memory"), ["16GB", "16 gb"], 16e9],
  ["memory", fact("memory"), ["16G"], /^line 1: memory: "16G" is ambiguous/],
  ["match.memory", withInventory("memory: { min: ? }"), ["16GB", "16 GiB", "16Gi"], true],
  ["match.memory", withInventory("memory: { min: ? }"), ["16", "16384"], /memory\.min: \d+ needs a unit/],
  ["disks.where", withInventory("disks: { where: { size: ? } }"), ["16GB", "16 GB"], true],
  ["disks.where", withInventory("disks: { where: { size: ? } }"), ["16 GiB", "16Gi"], false],
  [
    "anchors",
    async (text) => (await field("vars")(`{ a: &a { x: 1, y: 1 }, b: &b { y: 2, z: 2 }, c: ${text} }`)).c,
    ["{ <<: [*a, *b], x: 3 }", "{ x: 3, <<: [*a, *b] }", "{ <<: { <<: *b, y: 1 }, x: 3 }"],
    { x: 3, y: 1, z: 2 },
  ],
  ["anchors", field("vars"), ["{ a: &a {}, <<: *a, <<: *a }"], /^line 3: << is given twice: to merge several/],
  ["anchors", field("vars"), ["{ <<: a }"], /^line 3: << merges only maps/],
  ["anchors", field("vars"), ["&a {}\n---\nb: *a"], /^line 5: this alias has no anchor above it in its document/],
];

t.test("however a value is typed, it gives the clean result or says why not", async (t) => {
  for (const [place, read, texts, expected] of VALUES) {
    for (const text of texts) {
      if (expected instanceof RegExp) t.match(await read(text), expected, `${place}: ${text}`);
      else t.strictSame(await read(text), expected, `${place}: ${text}`);
    }
  }
});

t.test("scripts and preseeds saved on Windows", async (t) => {
  const windows = (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`;
  const [script, preseed] = ["#!/bin/sh\ntrue\n", "d-i a string b\n"];
  const body = "variant: fcos\nversion: 1.4.0\nstorage:\n  trees: [{ local: tree }]\n";
  const { resources, warnings } = await validated(
    saved(
      "- { kind: Template, name: p, format: text, bodyFile: p.cfg }\n- { kind: Template, name: b, bodyFile: b.bu, filesDir: . }",
      {
        "p.cfg": windows(preseed),
        "b.bu": windows(body),
        "tree/a.sh": windows(script),
        "tree/b.sh": windows(script).slice(1),
        "tree/c.cfg": windows(preseed).slice(1),
      },
    ),
  );
  const files = [
    { path: "tree/a.sh", text: script },
    { path: "tree/b.sh", text: script },
    { path: "tree/c.cfg", base64: btoa("d-i a string b\r\n") },
  ];
  t.hasStrict(resources, [{ resource: { body: preseed } }, { resource: { body, files } }]);
  t.match(warnings, { length: 1, 0: { message: /^tree\/c.cfg has CRLF line ends/ } });
  const steps = [{ do: "script", run: windows(script) }];
  t.equal((await send("PUT", "workflows/w", JSON.stringify({ steps }))).steps[0].run, script);
  t.equal((await send("PUT", "templates/p", JSON.stringify({ format: "text", body: windows(preseed) }))).body, preseed);
});

t.test("large JSON gives what small JSON does, and the line of a faulty resource", async (t) => {
  const rule = (name, vars = {}) => ({ kind: "Rule", name, vars: { a: ['[, " \\', [1, 2]], ...vars } });
  const large = (json) => `${json.slice(0, -1)}${" ".repeat(2 ** 20)}${json.at(-1)}`;
  const apply = (text) => send("POST", "apply?dryRun=true", text);
  for (const wrap of [(items) => items, (items) => ({ notes: ["a", "b"], items })]) {
    for (const indent of [2, "\t"]) {
      const json = (...items) => JSON.stringify(wrap(items), null, indent).replaceAll("\n", "\r\n");
      const [sound, faulty] = [json(rule("a"), rule("b", { v: 7 })), json(rule("a"), rule("b c"))];
      t.strictSame((await validated(saved(large(sound)))).resources, (await validated(saved(sound))).resources);
      const nameLine = faulty.split("\n").findIndex((line) => line.includes("b c")) + 1;
      t.match(await apply(faulty), `line ${nameLine}: Rule "b c": name`);
      t.match(await apply(large(faulty)), `line ${nameLine - 2}: Rule "b c": name`);
    }
  }
  t.match(await apply(large('{\n"x": 1,\n"x": 2}')), "line 3: x is given twice");
});
