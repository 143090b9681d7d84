import t from "tap";
import { serveDiscovery } from "../support/agent.js";
import { nthMac } from "../support/dhcp-client.js";
import { pcOn } from "../support/pc.js";
import { imported } from "./run.js";

const [A, B] = [1, 2].map(nthMac);
const URL = "http://boot.example.org:8080/ignition";
const KEY = 'ssh-ed25519 AAAA "me"';

const profile = (ignition_id) => ({
  boot: { kernel: "/assets/os/vmlinuz", args: [`flatcar.config.url=${URL}?mac=\${mac:hexhyp}`] },
  ignition_id,
});
const butane = (key, script = "true") =>
  `variant: flatcar\nversion: 1.0.0\npasswd:\n  users:\n    - name: core\n      ssh_authorized_keys:\n        - "${key}"\n` +
  `storage:\n  files:\n    - path: /opt/run\n      contents:\n        inline: |\n          ${script}\n`;
const ignition = (key) => ({
  ignition: { version: "3.3.0" },
  passwd: { users: [{ name: "core", sshAuthorizedKeys: [key] }] },
});
const folder = (config, group = {}) => ({
  "groups/a.json": { profile: "p", selector: { mac: A }, ...group },
  "profiles/p.json": profile("p.yaml"),
  "ignition/p.yaml": config,
});

/** Applies what was imported, and boots machine A. */
async function booted(t, resources, ...more) {
  const site = await serveDiscovery(t, "");
  await site.apply([...resources, ...more]);
  const pc = pcOn(site, A);
  const boot = await pc.toInstaller();
  const read = async (url) => {
    const { passwd, storage } = JSON.parse((await site.http(url)).text);
    const source = storage?.files[0].contents.source;
    return { key: passwd?.users[0].sshAuthorizedKeys[0], script: source && (await (await fetch(source)).text()) };
  };
  return { pc, waits: boot.waits, read, config: () => read(boot.arg("flatcar.config.url") ?? boot.ignition) };
}

/** What a lone config gives a machine that has these vars. */
async function rendered(t, name, text, vars = {}) {
  const { resources, stderr } = await imported(t, { [name]: text });
  const { config } = await booted(
    t,
    resources,
    { kind: "BootProfile", name: "b", kernel: "os/vmlinuz", ignition: "node" },
    { kind: "Workflow", name: "w", steps: [{ do: "boot", bootProfile: "b" }] },
    { kind: "Rule", name: "r", workflow: "w", vars },
  );
  return { ...(await config()), stderr };
}

t.test("a selector's list means any of its items", async (t) => {
  const { of } = await imported(t, folder(butane("k"), { selector: { mac: [A, B.toUpperCase()] } }));
  t.strictSame(
    of("Rule").map(({ match }) => match),
    [{ mac: B }, { mac: A }],
  );
  t.strictSame(
    of("Machine").map(({ macs }) => macs),
    [[B], [A]],
  );
  for (const [mac, fault] of [
    [[], "is an empty list"],
    [{ a: A }, "must be text"],
  ]) {
    const { stderr } = await imported(t, folder(butane("k"), { selector: { mac } }));
    t.match(stderr, `selector.mac ${fault}`);
    t.notMatch(stderr, "isn't a MAC");
  }
});

t.test("a lone Butane or Ignition config becomes a Template", async (t) => {
  const script = "echo ${HOME}; d=1; echo ${d}\n";
  t.has(await rendered(t, "node.bu", butane("k", script).replaceAll("\n", "\r")), { key: "k", script });
  t.has(await rendered(t, "node.ign", ignition("{{ k }}")), { key: "{{ k }}" });
  t.has(await rendered(t, "node.yaml", butane("{{.key}}"), { key: KEY }), { key: KEY });
  t.has(await rendered(t, "node.bu", butane("k", "{{ $labels.job }}")), { script: "{{ $labels.job }}\n" });
  t.match(await imported(t, { "node.ign": "{" }), { code: 1, stderr: "node.ign isn't JSON" });
  t.match(await imported(t, { "node.ign": "{", hosts: `${A},a` }), { code: 0, stderr: "a config isn't carried over" });
  t.equal((await imported(t, folder(butane("k").replaceAll("\n", "\r")))).of("Rule").length, 1);
});

t.test("Terraform's placeholders become vars, and are never served", async (t) => {
  const vars = { ssh_authorized_key: KEY, disk: "/dev/sda", lines: "a\nb" };
  const text = butane("${ssh_authorized_key}", "wipe ${disk} $${x} ${HOME}\n          ${indent(10, lines)}");
  const lone = await rendered(t, "node.bu", text, vars);
  t.has(lone, { key: KEY, script: "wipe /dev/sda ${x} ${HOME}\na\nb\n" });
  t.match(lone.stderr, "Terraform's ${disk} becomes the var disk");
  t.has(await rendered(t, "node.ign", ignition("${ssh_authorized_key}"), vars), { key: KEY });

  const unfilled = { metadata: { ssh_authorized_key: "${var.ssh_authorized_key}" } };
  for (const files of [folder(butane("${ssh_authorized_key}")), folder(butane("{{.ssh_authorized_key}}"), unfilled)]) {
    const { of, stderr } = await imported(t, files);
    t.match(stderr, /ssh_authorized_key.*Terraform|Terraform.*ssh_authorized_key/);
    t.match(of("Template")[0].body, /"\{\{ ?\$?\.vars\.ssh_authorized_key ?\}\}"/);
    t.strictSame(of("Rule")[0].vars, { mac: A });
  }
  t.match((await imported(t, { "a.bu": butane("k", "wipe ${disk}") })).stderr, "${disk} stays as it is, for a shell");
  t.match(await imported(t, { "a.bu": butane("k", "%{ for d in disks }") }), {
    code: 1,
    stderr: "a.bu:13: only Terraform can work out %{ for d in disks }",
  });
});

t.test("however Terraform spells a placeholder, it isn't served as a key", async (t) => {
  for (const [name, config] of [
    ["a.bu", butane],
    ["a.ign", ignition],
  ] as const) {
    t.match((await imported(t, { [name]: config("${ key }") })).stdout, "{{ $.vars.key }}", name);
    for (const key of ["${keys[0]}", "${each.value}", "${ssh-key}", "${trimspace(key)}"]) {
      const { code, stderr } = await imported(t, { [name]: config(key) });
      t.match([code, stderr], [1, `only Terraform can work out ${key}`], name);
    }
  }
  const ours = await imported(t, { "a.bu": butane("${key}", "echo {{ .machine.name }}") });
  t.match(ours.stderr, "${key} stays as it is");
  const { of } = await imported(t, folder(butane("{{.key}}"), { metadata: { key: "${each.value}" } }));
  t.strictSame(of("Rule")[0].vars, { mac: A });
});

t.test("a Flatcar installer is done once it has fetched the config that it installs", async (t) => {
  const script = `curl "${URL}?mac=${A}&os=installed" -o it.json\nflatcar-install -d /dev/sda -i it.json\n`;
  const files = [{ path: "/opt/run", contents: { source: `data:,${encodeURIComponent(script)}` } }];
  const { resources, of } = await imported(t, {
    "groups/install.json": { profile: "install", selector: { mac: A } },
    "groups/node.json": { profile: "node", selector: { mac: A, os: "installed" } },
    "profiles/install.json": profile("install.ign"),
    "profiles/node.json": { ignition_id: "node.ign" },
    "ignition/install.ign": { ...ignition("live"), storage: { files } },
    "ignition/node.ign": ignition("installed"),
  });
  t.notOk(of("Workflow")[0].overwrite);
  const { pc, config, read } = await booted(t, resources);
  const [, second] = /curl "(.*)"/.exec((await config()).script);
  t.equal(await pc.state(), "Running");
  t.equal((await read(second)).key, "installed");
  t.equal(await pc.state(), "Provisioned");

  const alone = await imported(t, folder(butane("k", "flatcar-install -d /dev/sda")));
  t.match(alone.stderr, /flatcar-install fetches no second Ignition config.*`until: callback`/);
});
