import { gzipSync } from "node:zlib";
import t from "tap";
import { withVariablesUnder } from "../../src/import/matchbox/variables.js";
import { parseTemplate, renderText } from "../../src/template/index.js";
import { serveDiscovery } from "../support/agent.js";
import { nthMac } from "../support/dhcp-client.js";
import { pcOn } from "../support/pc.js";
import { imported } from "./run.js";

const [A, B, C] = [1, 2, 3].map(nthMac);
const HOST = "http://boot.example.org:8080";
const QUERY = "?uuid=${uuid}&mac=${mac:hexhyp}";

const profile = (ids, ...args) => ({
  boot: {
    kernel: "/assets/os/vmlinuz",
    initrd: [`--name main ${HOST}/assets/os/initrd.img`],
    args: ["initrd=main", ...args],
  },
  ...ids,
});
const live = (ignition_id) => profile({ ignition_id }, `ignition.config.url=${HOST}/ignition${QUERY}`);
const butane = (text) =>
  `variant: fcos\nversion: 1.4.0\nstorage:\n  files:\n    - path: /etc/it\n      contents:\n        inline: |\n          ${text}\n`;

async function contentsOf(site, url) {
  const { source } = JSON.parse((await site.http(url)).text).storage.files[0].contents;
  return (await fetch(source)).text();
}

t.test("groups become rules in Matchbox's order, and a catch-all is switched off", async (t) => {
  const files = {
    "groups/all.json": { id: "all", profile: "default", metadata: { role: "none" } },
    "groups/one.json": {
      id: "one",
      profile: "default",
      selector: { mac: A.replaceAll(":", "-") },
      metadata: { role: "db", keys: ["k1", "k2"] },
    },
    "groups/pair.json": {
      id: "pair",
      profile: "default",
      selector: { mac: A, arch: "arm64" },
      metadata: { role: "arm" },
      colour: "red",
    },
    "groups/host.json": { id: "host", profile: "default", selector: { hostname: "db" } },
    "groups/old.json": { id: "old", profile: "old", selector: { mac: C } },
    "profiles/default.json": profile(
      { ignition_id: "node.yaml", generic_id: "note" },
      `ignition.config.url=${HOST}/ignition${QUERY}`,
      `note=${HOST}/generic${QUERY}`,
      "id=${mac:hexhyp}",
    ),
    "profiles/old.json": live("old.yaml"),
    "profiles/spare.json": live("node.yaml"),
    "ignition/node.yaml": butane('{{.role}} {{range index . "keys"}}{{.}}/{{$.role}} {{end}}{{.mac}}'),
    "ignition/old.yaml": "systemd: { units: [] }",
    "generic/note": "{{.request.query.mac}} is {{.role}}",
  };
  const { stdout, stderr, of } = await imported(t, files);
  t.same(
    of("Rule").map(({ name, priority, enabled }) => [name, priority, enabled]),
    [
      ["pair", 40, undefined],
      ["one", 30, undefined],
      ["host", 20, false],
      ["all", 10, false],
    ],
  );
  t.match(of("Workflow"), [{ name: "matchbox-default", repeat: "once" }]);
  t.match(
    stderr,
    /pair.json:\d+: colour isn't.*old.json: the group isn't carried over: .*Container Linux Config.*"all" has `enabled: false`.*spare.json: no group/s,
  );
  const site = await serveDiscovery(t, stdout);
  const boot = await pcOn(site, A).toInstaller();
  t.equal(await contentsOf(site, boot.ignition), `db k1/db k2/db ${A}\n`);
  t.same([(await site.http(boot.arg("note"))).text, boot.arg("id")], [`${A} is db`, "52-54-00-00-00-01"]);
  t.equal((await pcOn(site, B).toInstaller()).kernel, undefined);

  const marked = await imported(t, files, "--provisioned");
  t.same(
    marked
      .of("Rule")
      .filter(({ enabled }) => enabled === false)
      .map(({ name }) => name),
    ["host", "all"],
  );
  const other = await serveDiscovery(t, marked.stdout);
  for (const mac of [A, B, C]) t.equal((await pcOn(other, mac).toInstaller()).kernel, undefined);
});

t.test("an installer for all, with a second stage for each machine, becomes a rule for each", async (t) => {
  const second = (id, mac) => ({ id, profile: "node", selector: { mac, os: "installed" }, metadata: { name: id } });
  const { stdout, of } = await imported(t, {
    "groups/install.json": {
      id: "install",
      profile: "install",
      metadata: { name: "live", endpoint: `${HOST}/ignition`, base: `${HOST}/assets/os` },
    },
    "groups/a.json": second("a", A),
    "groups/b.json": second("b", B),
    "profiles/install.json": live("install.yaml"),
    "profiles/node.json": live("node.yaml"),
    "ignition/install.yaml": butane(
      '{{.name}} "{{.endpoint}}?{{.request.raw_query}}&os=installed" {{if index . "base"}}{{.base}}{{end}}',
    ),
    "ignition/node.yaml": butane("I am {{.name}}"),
  });
  t.same(
    of("Rule").map(({ name, match }) => [name, match]),
    [
      ["b", { mac: B }],
      ["a", { mac: A }],
    ],
  );
  t.match(of("Workflow"), { length: 1, 0: { repeat: "once" } });
  const site = await serveDiscovery(t, stdout);
  const [, name, url, base] = /^(\w+) "(.*)" (.*)/.exec(
    await contentsOf(site, (await pcOn(site, B).toInstaller()).ignition),
  );
  t.same([name, base], ["live", `http://127.0.0.1:${site.ports.http}/assets/os`]);
  t.equal(await contentsOf(site, url), "I am b\n");
  for (const mac of [B, C]) t.equal((await pcOn(site, mac).toInstaller()).kernel, undefined);
});

t.test("a config that was served as it was stays the same but for its URLs, in compressed files too", async (t) => {
  const script = (host, url) =>
    `\ufeff{{ "é" }}\r\ncurl "${url}" ${host}/assets/os/x http://elsewhere.example/assets/x`;
  const packed = (text) => ({ compression: "gzip", source: `data:;base64,${gzipSync(text).toString("base64")}` });
  const config = (contents, unit) => ({
    ignition: { version: "3.3.0" },
    storage: {
      files: [
        { path: "/opt/install", mode: 320, contents },
        { path: "/opt/other", contents: packed("{{ no URL }}") },
      ],
    },
    systemd: { units: [{ name: "a.service", contents: `[Service]\r\nExecStart=/bin/echo {{.x}} \\"\\r ${unit}\n` }] },
  });
  const installed = { ignition: { version: "3.2.0" }, passwd: { users: [{ name: "core" }] } };
  const { stdout, stderr, of } = await imported(t, {
    "groups/one.json": { id: "one", profile: "install", selector: { mac: A } },
    "groups/two.json": { id: "two", profile: "node", selector: { os: "installed" } },
    "groups/fcos.json": { id: "fcos", profile: "fcos", selector: { mac: B } },
    "profiles/install.json": live("install.ign"),
    "profiles/node.json": live("node.ign"),
    "profiles/fcos.json": profile({ ignition_id: "node.ign" }, `coreos.inst.ignition_url=${HOST}/ignition${QUERY}`),
    "ignition/install.ign": config(
      { ...packed(script(HOST, `${HOST}/ignition?os=installed`)), verification: { hash: `sha256-${"0".repeat(64)}` } },
      `${HOST}/assets/y`,
    ),
    "ignition/node.ign": installed,
  });
  t.match(stderr, /elsewhere.example\/assets stays as it is.*the hash of \/opt\/install isn't carried over/s);
  t.same(
    of("Workflow").map(({ repeat }) => repeat),
    ["once", "once"],
  );
  const site = await serveDiscovery(t, stdout);
  const ours = `http://127.0.0.1:${site.ports.http}`;
  const { ignition } = await pcOn(site, A).toInstaller();
  const url = ignition.replace(/ignition$/, "install-ignition");
  const source = `data:;base64,${Buffer.from(script(ours, url)).toString("base64")}`;
  t.same(JSON.parse((await site.http(ignition)).text), config({ source }, `${ours}/assets/y`));
  const fcos = await pcOn(site, B).toInstaller();
  t.equal(fcos.ignition, undefined);
  for (const from of [url, fcos.arg("coreos.inst.ignition_url")])
    t.same(JSON.parse((await site.http(from)).text), installed);
});

const switches = ({ of }) => of("Rule").map(({ name, enabled }) => [name, enabled ?? true]);
const single = (config, metadata = {}) => ({
  "groups/a.json": { profile: "p", selector: { mac: A }, metadata },
  "profiles/p.json": live("p.yaml"),
  "ignition/p.yaml": config,
});

t.test("an installer that shows no sign of being one still runs once", async (t) => {
  const { stdout, stderr } = await imported(t, single(butane(`curl ${HOST}/assets/go.sh | sh`)));
  t.match(stderr, /p.json: Workflow "p" runs once.*`repeat: always`/);
  const site = await serveDiscovery(t, stdout);
  await site.http((await pcOn(site, A).toInstaller()).ignition);
  t.equal((await pcOn(site, A).toInstaller()).kernel, undefined);
});

t.test("no rule is on for a machine that Matchbox may have given to a higher group", async (t) => {
  const files = {
    "groups/install.json": { profile: "install" },
    "groups/a.json": { profile: "node", selector: { mac: A, os: "installed" } },
    "groups/b.json": { profile: "node", selector: { mac: B, os: "installed" } },
    "profiles/install.json": live("install.yaml"),
    "profiles/node.json": live("node.yaml"),
    "profiles/local.json": { boot: {} },
    "ignition/install.yaml": butane(`curl ${HOST}/ignition?{{.request.raw_query}}&os=installed`),
    "ignition/node.yaml": butane("node"),
  };
  const beside = (group) => imported(t, { ...files, "groups/keep.json": group });
  const dropped = await beside({ profile: "local", selector: { mac: A } });
  t.strictSame(Object.fromEntries(switches(dropped)), { a: false, b: true });
  t.match(dropped.stderr, 'Rule "a" has `enabled: false`, since the group "keep" outranks it');
  const off = await beside({ profile: "node", selector: { uuid: "16e7d8a7-bfa9-428b-9117-363341bb330b" } });
  t.strictSame(Object.fromEntries(switches(off)), { keep: false, a: false, b: false });
});

t.test("a group whose config would install itself is left out", async (t) => {
  for (const script of ['URL={{.url}}; curl "$URL?mac={{.mac}}&os=installed"', "{{.url}}?mac={{.mac}}&os=installed"]) {
    const { of, stderr } = await imported(t, single(butane(script), { url: `${HOST}/ignition` }));
    t.same(of("Rule"), []);
    t.match(stderr, "a.json: the group isn't carried over: its ignition config holds its own URL");
  }
});

t.test("a URL of Matchbox's is rewritten or named, wherever it hides", async (t) => {
  const url = `${HOST}/assets/x`;
  const data = `data:;base64,${gzipSync(`curl ${url}`).toString("base64")}`;
  const config = `${butane("{{.repo.url}} {{range .mirrors}}{{.}}{{end}}")}    - path: /packed
      contents:
        compression: gzip
        source: ${data}
        verification:
          hash: sha256-${"0".repeat(64)}
      append:
        - source: "data:,${encodeURIComponent(url)}"
        - compression: gzip
          source: data:;base64,${gzipSync("plain").toString("base64")}
    - { path: /flow, contents: { compression: gzip, source: "${data}" } }
`;
  const { stdout, stderr } = await imported(t, single(config, { repo: { url }, mirrors: [url] }));
  t.match(stderr, /the var mirrors may point.*the hash of line 12.*inside the data of line 19 stays/s);
  t.notMatch(stderr, "the var repo");
  const site = await serveDiscovery(t, stdout);
  const ours = `http://127.0.0.1:${site.ports.http}/assets/x`;
  const { ignition } = await pcOn(site, A).toInstaller();
  t.equal(await contentsOf(site, ignition), `${ours} ${url}\n`);
  const { contents, append } = JSON.parse((await site.http(ignition)).text).storage.files[1];
  t.notOk(contents.compression || contents.verification?.hash);
  t.same([atob(contents.source.split(",")[1]), atob(append[0].source.split(",")[1])], [`curl ${ours}`, ours]);
  t.equal(append[1].compression, "gzip");
  const bare = await imported(t, { ...single(""), "profiles/p.json": profile({}) });
  t.match(bare.stderr, `p.json: ${HOST}/assets/os/initrd.img stays as it is`);
});

t.test("a template gives the same text once its variables are under .vars", async (t) => {
  const vars = { a: "x", empty: "", list: [{ a: "y" }], map: { a: { b: "z" } }, "with-dash": "w" };
  const templates = [
    '.a {{.a}} {{ ".a" }} {{/* .a */}} {{.map.a.b}} {{(.map).a.b}} {{$.a}} {{$v := .map}}{{$v.a.b}} {{printf "%s%s" .a $.a}}',
    '{{index . "with-dash"}} {{index $ "a"}} {{index .map "a" "b"}} {{len .}} {{.a|len}}',
    "{{range .list}}{{.a}}{{$.a}}{{if .a}}{{.a}}{{else}}{{.a}}{{end}}{{else}}{{.a}}{{end}}{{.a}}",
    "{{with .empty}}{{.}}{{else with .map}}{{.a.b}}{{else}}{{.a}}{{end}}{{with .empty}}{{else}}{{.a}}{{end}}",
    "{{if .empty}}{{else if .a}}{{.a}}{{end}}{{- range $i, $e := .list -}} {{$e.a}} {{- end}}{{.a}}",
    '{{define "d"}}{{.a}}{{$.a}}{{end}}{{template "d" .}}{{block "b" .map}}{{.a.b}}{{end}}{{.a}}',
  ];
  const render = (text, data) => renderText(parseTemplate("t", text), data);
  for (const text of templates)
    t.equal(render(withVariablesUnder(".vars", "t", text, t.fail), { vars }), render(text, vars), text);
});
