import t from "tap";
import { parse } from "yaml";
import { portableYaml } from "../../src/resources/cloud-config.js";
import { runInProcess } from "../cli/in-process.js";
import { serveDiscovery } from "../support/agent.js";
import { nthMac } from "../support/dhcp-client.js";
import { randomFrom } from "../support/random.js";

const asCloudInit = (text) => parse(text, { version: "1.1" });

const site = await serveDiscovery(t, "");
let count = 0;
/** Boots a new machine whose profile has this Template as its `cloudInit`. */
async function bootWith(template, vars = {}, workflow = { overwrite: true }) {
  const [name, mac] = [`m${++count}`, nthMac(count)];
  await site.apply([
    { kind: "Template", name, format: "cloud-config", ...template },
    { kind: "BootProfile", name, kernel: "os/vmlinuz", args: ["quiet"], cloudInit: name },
    { kind: "Workflow", name, steps: [{ do: "boot", bootProfile: name }], ...workflow },
    { kind: "Rule", name, match: { mac }, workflow: name },
    { kind: "Machine", name, macs: [mac], vars },
  ]);
  const boot = await site.netboot(mac);
  const folder = boot.arg("ds")?.replace("nocloud-net;s=", "");
  return { name, mac, boot, folder, fetch: async (file) => (await site.http(folder + file)).text };
}

t.test("cloudInit serves a whole NoCloud folder, and the step ends with its user-data", async (t) => {
  const { name, mac, boot, folder, fetch } = await bootWith({
    body: "#cloud-config\rhostname: {{ .machine.hostname }}",
  });
  const run = (...words) => runInProcess(["render", name, ...words, "--data", site.config.data]);
  t.has(await run(), { stdout: `#cloud-config\nhostname: ${name}\n` });
  t.match((await run("meta-data")).stdout, `local-hostname: ${name}`);
  t.match((await run("--args")).stdout, /^quiet ds=nocloud-net;s=http:\S+\/run\/TOKEN\/cloud-init\/\n$/);
  t.match(await run("nothing"), { code: 1, stderr: /Its files are: cloud-init\/user-data, / });

  await site.http(boot.kernel);
  t.match(asCloudInit(await fetch("meta-data")), { "instance-id": /^iid-/, "local-hostname": name });
  t.has(asCloudInit(await fetch("network-config")).ethernets.netboot, { match: { macaddress: mac }, dhcp4: true });
  t.strictSame(asCloudInit(await fetch("vendor-data")), {});
  t.equal((await site.http(`${folder}vendor-data2`, { from: "127.0.0.9" })).status, 404);
  t.match(
    (await site.get(`machines/${name}/explain`)).events.at(-1).message,
    /asked for cloud-init\/vendor-data2, which/,
  );
  t.equal((await site.get(`machines/${name}`)).status.state, "Running");
  await fetch("user-data");
  t.equal((await site.get(`machines/${name}`)).status.state, "Provisioned");
});

t.test("a value stays a value, and the author's own YAML 1.1 keeps its meaning", async (t) => {
  const body = `package_update: yes\nmode: 0644\nplain: {{ .vars.evil }}\ncountry: {{ .vars.country }}\nzip: {{ .vars.zip }}
list: {{ toYaml .vars.list | nindent 2 }}\nruncmd:\n  - echo {{ .vars.evil }}\n`;
  const vars = {
    evil: "x\nruncmd: [reboot]\u2028bootcmd: [] # '\"",
    country: "no",
    zip: "0755",
    list: ["off", "010", "12:30"],
  };
  const text = await (await bootWith({ body }, vars)).fetch("user-data");
  t.notMatch(text, /\u2028/);
  t.strictSame(asCloudInit(text), {
    ...{ package_update: true, mode: 0o644, plain: vars.evil, country: "no", zip: "0755", list: vars.list },
    runcmd: [`echo ${vars.evil}`],
  });
});

t.test("any text reads back the same in YAML 1.1 and 1.2", async (t) => {
  const { pick, below } = randomFrom("yaml");
  const pieces = [
    "no",
    "Y",
    "null",
    "~",
    "0",
    "7",
    "e",
    ".",
    "inf",
    ":",
    " ",
    "#",
    "\n",
    "\x85",
    "'",
    '"',
    "\\",
    "-",
    "<<",
    "é",
    "=",
  ];
  const texts = Array.from({ length: 400 }, () => Array.from({ length: below(4) }, () => pick(pieces)).join(""));
  const text = portableYaml({ texts });
  t.strictSame([asCloudInit(text), parse(text)], [{ texts }, { texts }]);
});

t.test("a literal body keeps somebody else's braces", async (t) => {
  const body = "## template: jinja\n{% if v1.distro %}\nfqdn: {{ ds.meta_data.hostname }}\n{% endif %}\n";
  const { fetch } = await bootWith({ body, literal: true });
  t.equal(await fetch("user-data"), body.replace("\n", "\n#cloud-config\n"));
  const refusal = async (fields) =>
    (await site.api("POST", "apply", { kind: "Template", name: "x", ...fields })).body.message;
  t.match(await refusal({ format: "cloud-config", body }), /literal: must be true for Jinja/);
  t.match(await refusal({ format: "text", body: "{{ item.name }}" }), /give it `literal: true`/);
  t.match(await refusal({ format: "cloud-config", body: "#!/bin/sh\necho hi" }), /must be a map/);
});

t.test("user data that formats a disk needs a look, even in a live boot", async (t) => {
  const always = { repeat: "always" };
  t.ok((await bootWith({ body: "packages: [vim]" }, {}, always)).folder);
  t.ok((await bootWith({ body: "fs_setup: [{ device: /dev/sda }]" }, {}, always)).boot.arg("bootsmith.mac"));
});
