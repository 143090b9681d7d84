import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parseAllDocuments } from "yaml";
import { readSite } from "../../src/cli/site/files.js";
import { serveDiscovery } from "../support/agent.js";
import { printedBy } from "../support/claims.js";
import { eventually } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { diskImage } from "../support/disk-image.js";
import { folderWith } from "../support/folder.js";
import { LOCAL_SYSTEMS, prepared, sshKey } from "../support/install.js";
import { pcOn } from "../support/pc.js";
import { attempt } from "./support/command.js";
import { debianPackage } from "./support/debian.js";
import { projectRoot } from "./support/paths.js";

const READABLE_SPECS = ["3.0.0", "3.1.0", "3.2.0", "3.3.0"];
/** Each config that is in a newer spec, and so goes unchecked, as "EXAMPLE: TEMPLATE". docs/reference/examples.md must say so too. */
const TOO_NEW: string[] = [];

const VARS = { sshKey: sshKey(1), disk: "/dev/sda", k3sSha256: "f".repeat(64) };

const SUGAR = `
kind: Template
name: sugar
body: |
  variant: fcos
  version: 1.4.0
  boot_device:
    layout: x86_64
    mirror: { devices: [/dev/sda, /dev/sdb] }
    luks: { tpm2: true, tang: [{ url: "http://tang.example.net", thumbprint: abc }], threshold: 2 }
  kernel_arguments: { should_exist: ["hostname={{ .machine.hostname }}"], should_not_exist: [quiet] }
  storage:
    filesystems:
      - { device: /dev/sdc, path: /var/lib/my-data, format: xfs, mount_options: [noatime], with_mount_unit: true }
      - { device: /dev/sdd, format: swap, with_mount_unit: true }
---
{ kind: BootProfile, name: sugar, kernel: os/vmlinuz, ignition: sugar }
---
{ kind: Workflow, name: default, overwrite: true, steps: [{ do: boot, bootProfile: sugar }] }
`;

const validator = join(await debianPackage("ignition"), "usr/bin/ignition-validate");
const scratch = join(folderWith(t), "config.ign");

function validate(config: string) {
  writeFileSync(scratch, config);
  return attempt([validator, scratch]);
}

const documentsIn = (text) => parseAllDocuments(text).map((document) => document.toJS());
const ofKind = (documents, wanted) => documents.filter(({ kind }) => kind === wanted);
const configTemplates = (documents) =>
  ofKind(documents, "Template").filter(({ format = "butane" }) => ["butane", "ignition"].includes(format));
const installsCoreOs = (documents) =>
  ofKind(documents, "Workflow").some(({ steps }) => steps.some(({ os }) => os === "fedora-coreos"));
/** In place of a Template's name, for the config that an `install` step makes. */
const GENERATED = "(the install step)";

async function findExamples() {
  const readme = readFileSync(join(projectRoot, "README.md"), "utf8");
  const examples = {
    "README.md": Array.from(readme.matchAll(/^```yaml\n(.*?)^```/gms), ([, text]) => documentsIn(text)).flat(),
  };
  for (const name of readdirSync(join(projectRoot, "fixtures")).filter((name) => name !== "packets"))
    examples[`fixtures/${name}`] = (await readSite([join(projectRoot, "fixtures", name)])).map(({ value }) => value);
  return Object.entries(examples).filter(
    ([, documents]) => configTemplates(documents).length > 0 || installsCoreOs(documents),
  );
}

/** A Machine for each rule and for the default workflow, and as many as each claim wants, made to fit their matches. */
function machinesFor(documents) {
  const takers = documents.filter(
    ({ kind, name, workflow }) => workflow || (kind === "Workflow" && name === "default"),
  );
  return takers
    .flatMap(({ match = {}, count = 1 }) => Array(count).fill(match))
    .map((match, at) => {
      const mac = nthMac(at + 1);
      const labels = Object.entries(match).filter(([fact]) => fact.startsWith("labels."));
      return {
        ...{ kind: "Machine", name: `node-${at + 1}`, vars: VARS },
        macs: [match.oui ? [match.oui].flat()[0] + mac.slice(8) : mac],
        labels: Object.fromEntries(labels.map(([fact, value]) => [fact.slice("labels.".length), value])),
      };
    });
}

/** Netboots those machines from a daemon on loopback. Resolves to each config that they fetch, with its Template's name. */
async function servedBy(t, documents) {
  // The daemon would download it, from outside.
  if (ofKind(documents, "Asset").length > 0) throw new Error("an example has a live Asset");
  const named = (kind, wanted) => ofKind(documents, kind).find(({ name }) => name === wanted);
  const files = ofKind(documents, "BootProfile").flatMap(({ kernel = [], initrd = [] }) => [kernel, initrd].flat());
  const assets = { ...Object.fromEntries(files.map((name) => [name, name])), "mine.raw": diskImage() };
  const site = await serveDiscovery(t, "", { assets, network: { router: "127.0.0.1", dns: ["127.0.0.1"] } });
  const declared = machinesFor(documents);
  await site.apply([...LOCAL_SYSTEMS, ...documents, ...declared]);
  if (installsCoreOs(documents)) await prepared(site, "fedora-coreos");

  const machines = declared.map(({ macs }) => pcOn(site, macs[0]));
  const everyClaim = (holds) =>
    eventually(async () => (await site.get("claims")).items.every(({ status }) => holds(status)));
  // A claim binds only once all its machines have been seen.
  if (ofKind(documents, "Claim").length > 0) {
    for (const machine of machines) await machine.netboot();
    await everyClaim(({ phase }) => phase === "Bound");
    for (const machine of machines) await machine.discover("install");
    await everyClaim(({ machines }) => machines.every(({ ignition }) => ignition === "Ready"));
  }
  const served = [];
  for (const machine of machines) {
    if (installsCoreOs(documents)) {
      await machine.discover("install");
      const config = await site.get(`machines/${machine.mac}/ignition?install=true`);
      served.push({ template: GENERATED, config: JSON.stringify(config) });
      const template = named("Claim", (await machine.lastRun()).claim)?.ignition;
      for (const contents of config.ignition.config?.merge ?? [])
        served.push({ template, config: await printedBy({ storage: { files: [{ contents }] } }) });
      continue;
    }
    const boot = await machine.toInstaller();
    if (!boot.kernel) throw new Error(`${machine.mac} wasn't given a kernel: ${boot.script ?? boot.waits}`);
    const run = await machine.lastRun();
    const { bootProfile } = named("Workflow", run.workflow).steps.find((step) => step.do === "boot");
    const { ignition, installIgnition } = named("BootProfile", bootProfile);
    const claims = named("Claim", run.claim)?.ignition;
    const templates = installIgnition
      ? { ignition, "install-ignition": claims ?? installIgnition }
      : { ignition: claims ?? ignition };
    for (const [url, route] of boot.args.matchAll(/http:\S+\/((?:install-)?ignition)\b/g))
      served.push({ template: templates[route], config: (await site.http(url)).text });
  }
  return served;
}

const ACCEPTED = { code: 0, stdout: "", stderr: "" };
const examples = await findExamples();

t.test("the examples are found", async (t) => {
  const found = examples.map(([name]) => name);
  for (const name of ["fixtures/demo", "fixtures/fcos-install", "fixtures/cluster"]) t.ok(found.includes(name), name);
});

for (const [example, documents] of examples)
  t.test(`ignition-validate accepts what ${example} serves, without a warning`, async (t) => {
    const served = await servedBy(t, documents);
    t.strictSame(
      new Set(served.map(({ template }) => template)),
      new Set([
        ...configTemplates(documents).map(({ name }) => name),
        ...(installsCoreOs(documents) ? [GENERATED] : []),
      ]),
      "each of its configs was served",
    );
    for (const { template, config } of served) {
      const { version } = JSON.parse(config).ignition;
      const tooNew = TOO_NEW.includes(`${example}: ${template}`);
      t.equal(
        !READABLE_SPECS.includes(version),
        tooNew,
        `${template}, in spec ${version}, is in TOO_NEW only if it is`,
      );
      if (!tooNew) t.strictSame(await validate(config), ACCEPTED, template);
    }
  });

t.test("it accepts what Butane's sugar becomes, and refuses that config once it is spoiled", async (t) => {
  const [{ config }] = await servedBy(t, documentsIn(SUGAR));
  t.has(JSON.parse(config), {
    kernelArguments: { shouldExist: ["hostname=node-1"], shouldNotExist: ["quiet"] },
    storage: {
      disks: [{ device: "/dev/sda" }, { device: "/dev/sdb" }],
      raid: [{ name: "md-boot" }, { name: "md-root" }],
      luks: [{ name: "root", clevis: { threshold: 2 } }],
    },
    systemd: { units: [{ name: "var-lib-my\\x2ddata.mount" }, { name: "dev-sdd.swap" }] },
  });
  t.strictSame(await validate(config), ACCEPTED);

  for (const [good, bad, complaint] of [
    ['"/dev/sdc"', '"dev/sdc"', /path not absolute/],
    ['"raid1"', '"raid7"', /unrecognized raid level/],
    ['"3.3.0"', '"3.4.0"', /unsupported config version/],
  ] as const) {
    const { code, stdout, stderr } = await validate(config.replace(good, bad));
    t.equal(code, 1, bad);
    t.match(stdout + stderr, complaint);
  }
});
