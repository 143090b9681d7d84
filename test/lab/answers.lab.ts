// The catalogue's answer files, rendered, against their real validators, and the scripts in them against a real shell.
import { once } from "node:events";
import { existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { Ajv } from "ajv";
import t from "tap";
import { parse, parseAllDocuments, stringify } from "yaml";
import { fetchPackageFiles } from "../../src/debian/packages.js";
import { catalogue } from "../../src/resources/catalogue.js";
import { Config } from "../../src/resources/config.js";
import { parseTemplate, renderArguments, renderDocument, renderText } from "../../src/template/index.js";
import { writeFiles } from "../support/folder.js";
import { cached } from "./support/cache.js";
import { attempt, run } from "./support/command.js";
import { debianPackage } from "./support/debian.js";
import { renderCatalogue } from "./support/install.js";
import { Lab } from "./support/lab.js";

const SERVER = "http://10.0.0.1:8080";
const KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIA+/";
const DISK = "/dev/disk/by-id/ata-Some_Disk_1";

const dataFor = ({ disk = DISK, server = SERVER } = {}) => ({
  machine: { hostname: "nas", mac: "52:54:00:00:00:01" },
  urls: { done: `${server}/done`, fail: `${server}/fail` },
  install: {
    user: "me",
    sshKeys: [KEY],
    disk,
    diskName: "sda",
    version: "1",
    files: { iso: `${SERVER}/assets/a.iso` },
    answers: `${SERVER}/answers/`,
    repository: "https://mirror.test/os/",
  },
});

const templateOf = (name: string) => parseTemplate(name, catalogue().get(name).answers.body);
const settingsOf = (name: string, data = dataFor()) => renderDocument(templateOf(name), data, "yaml").document.toJS();

/** Stands for the daemon's `done` and `fail`. */
async function listener(t) {
  const posts: Record<string, string> = {};
  const server = createServer(async (request, response) => {
    posts[`${request.method} ${request.url}`] = await text(request);
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close());
  return { posts, server: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

async function cloudInitSchema() {
  const path = "usr/lib/python3/dist-packages/cloudinit/config/schemas/schema-cloud-config-v1.json";
  const folder = await cached("cloud-init-schema", async (folder) => {
    const options = { settings: Config.parse({}), signal: new AbortController().signal };
    const packages = await fetchPackageFiles("amd64", { "cloud-init": [path] }, options);
    writeFileSync(join(folder, "schema.json"), packages["cloud-init"].files[path]);
  });
  // It names draft 4, which Ajv doesn't know by name, and uses nothing that later drafts changed.
  const schema = { ...JSON.parse(readFileSync(join(folder, "schema.json"), "utf8")), $schema: undefined };
  const validate = new Ajv({ strict: false, validateFormats: false, validateSchema: false }).compile(schema);
  return (config: unknown) => (validate(config) ? [] : validate.errors);
}

/** conda-forge's build is one static program, so it can be moved. */
async function talosctl() {
  const folder = await cached("talosctl", async (folder, scratch) => {
    await run([
      "micromamba",
      "create",
      "-yq",
      "-p",
      join(scratch, "env"),
      "--override-channels",
      "-c",
      "conda-forge",
      "talosctl",
    ]);
    await run(["cp", join(scratch, "env/bin/talosctl"), folder]);
  });
  return join(folder, "talosctl");
}

t.test("each installer's kernel is told where its answers are", async (t) => {
  const argumentsOf = (name: string) =>
    catalogue()
      .get(name)
      .boot.args.map((source) => renderArguments(parseTemplate(name, source), dataFor()))
      .join(" ");
  const network = "ip=dhcp BOOTIF=01-52-54-00-00-00-01";
  t.equal(
    argumentsOf("ubuntu-24.04"),
    `${network} iso-url=${SERVER}/assets/a.iso cloud-config-url=/dev/null autoinstall ds=nocloud-net;s=${SERVER}/answers/`,
  );
  for (const name of ["rocky", "alma"])
    t.equal(argumentsOf(name), `${network} inst.repo=https://mirror.test/os/ inst.ks=${SERVER}/answers/`);
  t.match(argumentsOf("talos"), /^talos.platform=metal .* talos.config=http:\S+\/answers\/$/);
});

t.test("Ubuntu's answers, and the installed system's user data, fit cloud-init's schema", async (t) => {
  const faultsOf = await cloudInitSchema();
  const answers = settingsOf("ubuntu-24.04");
  const userData = answers.autoinstall["user-data"];
  t.same(faultsOf(answers), []);
  t.same(faultsOf(userData), []);
  t.match(userData, { hostname: "nas", users: [{ name: "me", ssh_authorized_keys: [KEY] }] });
  t.ok(faultsOf({ ...userData, ssh_pwaut: false }).length > 0, "the schema notices a misspelt key");
});

t.test("Ubuntu's commands find the disk by its stable path or stop, and report a failure", async (t) => {
  const folder = new Lab(t).folder("installer");
  const [disk, link, file] = ["sdb", "by-id", "autoinstall.yaml"].map((name) => join(folder, name));
  const { posts, server } = await listener(t);
  const { autoinstall } = settingsOf("ubuntu-24.04", dataFor({ disk: link, server }));
  const early = autoinstall["early-commands"][0].map((word) => word.replace("/autoinstall.yaml", file));
  const chosen = () => parse(readFileSync(file, "utf8")).storage.layout.match.path;
  writeFileSync(file, stringify(autoinstall));
  t.not((await attempt(early)).code, 0);
  t.equal(chosen(), "/dev/bootsmith-disk");
  writeFileSync(disk, "");
  symlinkSync("sdb", link);
  await run(early);
  t.equal(chosen(), disk);

  await run(autoinstall["error-commands"][0]);
  t.match(posts["POST /fail"], /^Ubuntu's installer failed/);
});

t.test("the kickstart names only its disk, and its scripts give sudo and call back", async (t) => {
  const root = new Lab(t).folder("target");
  const { posts, server } = await listener(t);
  const kickstart = renderText(templateOf("rocky"), dataFor({ server }));
  t.equal(renderText(templateOf("alma"), dataFor({ server })), kickstart);
  t.match(kickstart, new RegExp(`^ignoredisk --only-use='?${DISK}'?$`, "m"));

  writeFiles(root, {
    "etc/ssh/ssh_host_ed25519_key.pub": `${KEY}\n`,
    "etc/ssh/sshd_config.d/50-other.conf": "",
    "etc/sudoers.d/README": "",
    "etc/systemd/system/other.service": "",
    "usr/local/sbin/other": "",
  });
  const script = (section: string) =>
    new RegExp(`^%${section}.*?\n(.*?)^%end`, "ms")
      .exec(kickstart)[1]
      .replace(/\/(etc|usr\/local|tmp)\//g, (path) => root + path)
      .replace(/^systemctl .*/m, "");
  await run(["sh", "-c", script("post")]);
  t.equal(readFileSync(join(root, "etc/sudoers.d/bootsmith"), "utf8"), "me ALL=(ALL) NOPASSWD:ALL\n");
  t.match(readFileSync(join(root, "etc/ssh/sshd_config.d/00-bootsmith.conf"), "utf8"), /^PasswordAuthentication no$/m);
  const [, program] = /^ExecStart=(.*)/m.exec(
    readFileSync(join(root, "etc/systemd/system/bootsmith-done.service"), "utf8"),
  );
  await run([program]);
  t.equal(posts["POST /done"], `${KEY}\n`);
  t.notOk(existsSync(program), "it calls back only once");

  await run(["sh", "-c", script("onerror")]);
  t.match(posts["POST /fail"], /^Anaconda failed/);
});

t.test("every config that the daemon makes for an entry passes its validator", async (t) => {
  const folder = new Lab(t).folder("configs");
  const [faultsOf, talos, filesFor] = [await cloudInitSchema(), await talosctl(), await renderCatalogue(t)];
  const check = (command: string[], text: string) => {
    writeFileSync(join(folder, "config"), text);
    return attempt([...command, "config"], folder);
  };
  for (const os of ["debian-12", "debian-13", "ubuntu-24.04"]) {
    const config = parse((await filesFor(os, "packages: [vim]"))["cloud-init/user-data"]);
    const installed = config.autoinstall?.["user-data"] ?? config;
    t.same([faultsOf(config), faultsOf(installed), installed.packages], [[], [], ["vim"]], os);
  }

  const ignitionValidate = [join(await debianPackage("ignition"), "usr/bin/ignition-validate")];
  for (const os of ["fedora-coreos", "flatcar"]) {
    const config = (await filesFor(os, "variant: fcos\nversion: 1.4.0"))["install-ignition"];
    t.same(await check(ignitionValidate, config), { code: 0, stdout: "", stderr: "" }, os);
    const [unit] = JSON.parse(config).systemd.units;
    writeFileSync(join(folder, unit.name), unit.contents);
    t.same(await attempt(["systemd-analyze", "verify", `./${unit.name}`], folder), { code: 0, stdout: "", stderr: "" });
  }
  for (const os of ["rocky", "alma"]) t.match((await filesFor(os, "# mine")).answers, /^ignoredisk .*# mine$/ms, os);

  const generate = [talos, "gen", "config", "lab", "https://10.0.0.2:6443", "-t", "worker", "-o", "-"];
  const { answers } = await filesFor("talos", await run(generate, folder));
  const validate = [talos, "validate", "--mode", "metal", "--config"];
  t.equal(parseAllDocuments(answers)[0].toJS().machine.install.disk, "/dev/vdb");
  t.match(await check(validate, answers), { code: 0 });
  t.match(await check(validate, answers.replace(" disk:", " dsk:")), { code: 1 }, "talosctl notices a misspelt key");
});
