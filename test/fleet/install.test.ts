import t from "tap";
import { parse, parseAllDocuments } from "yaml";
import { everyMachine, send, serveDiscovery } from "../support/agent.js";
import { eventually } from "../support/daemon.js";
import { DISCOVER, ipxe, nthMac } from "../support/dhcp-client.js";
import { diskImage, MIB } from "../support/disk-image.js";
import { LOGIN, MINE, prepared, serveSystem, sshKey, targetOn } from "../support/install.js";

const site = await serveSystem(t, { assets: { "uefi.raw": diskImage(undefined, { bootCode: false }) } });
let count = 0;
const newTarget = (hardware = {}) => targetOn(site, nthMac(++count), hardware);
const filesOf = async ({ mac }) => (await site.get(`machines/${mac}/render`)).files;
const userDataOf = async (target) => parse((await filesOf(target))["cloud-init/user-data"], { version: "1.1" });
const SYSTEM = { name: "sda", size: 500e9, content: "system" };

t.test(
  "a blank machine is looked at and written in one boot, and is Provisioned when it has called back",
  async (t) => {
    const pc = newTarget();
    t.has((await pc.install({ name: "nas" })).body, { machine: "nas", stake: undefined });
    const step = await pc.discover("install");
    t.has(await userDataOf(pc), {
      hostname: "nas",
      users: [{ name: "me", lock_passwd: true, ssh_authorized_keys: [sshKey(1)] }],
      ssh_pwauth: false,
    });
    t.equal((await site.http(`${step.url}/plan`)).status, 409, "nothing is served before the disk is chosen");
    t.equal((await pc.callBack(step)).status, 409);
    await send(`${step.url}/disks`, pc.report());
    const plan = (await site.http(`${step.url}/plan`)).text;
    t.match(plan, /^copy 1048576 \d+\nzero \d+ \d+\n(copy \d+ \d+\n){3}start 0 1048576\nend\n$/);
    const seed = (await site.http(`${step.url}/bytes/${plan.split("\n")[2].split(" ")[1]}`)).text;
    t.match(seed, `${step.url}/done`, "the seed holds this attempt's callback");
    t.has((await pc.lastRun()).status.steps[1], { stage: "writing", progress: { bytes: 13 * MIB } });

    await pc.write(step);
    t.match(await pc.poll(), { action: "reboot", reason: /its disk is written/ });
    t.notOk((await pc.netboot()).file, "it boots its disk, with the network first");
    t.has(await pc.status(), { state: "Running", system: undefined });
    await pc.callBack(step);
    const { version } = (await pc.lastRun()).status.system;
    t.has(await pc.status(), {
      state: "Provisioned",
      system: { os: "mine", version, user: "me", address: "127.0.0.1" },
    });
    // As `ssh-keygen -l` prints it for that key.
    t.match((await pc.status()).system.hostKeys, [
      { type: "ssh-ed25519", fingerprint: "SHA256:baqJQcVDEweKmw1OiZxGooCG2MGxYtwsQQzzOstxmiA" },
    ]);
    t.notOk((await pc.netboot()).file);

    t.match(await pc.install(), { status: 409, body: { message: /has a system: to erase it, confirm/ } });
    t.has((await pc.install({}, "?dryRun=true")).body, { stake: "has a system", run: undefined });
    await pc.install({ force: true });
    await site.post("machines/nas/cancel");
    t.has(await pc.status(), { state: "Provisioned", system: { os: "mine" } }, "a confirmed install can be taken back");
  },
);

t.test("a disk that holds something is written only once that is confirmed", async (t) => {
  const pc = newTarget({ disks: [SYSTEM] });
  await pc.install();
  t.match(await pc.discover("install"), {
    action: "reboot",
    reason: /Occupied.*`bootsmith install mine \S+` erases it/,
  });
  t.equal((await pc.install()).status, 409);
  await pc.install({ force: true });
  t.equal(await pc.write(await pc.discover("install")), undefined);
});

t.test("a power cut in mid-write and a restart of the daemon cost one attempt, and no command", async (t) => {
  const hardware = { disks: [{ name: "sda", size: 500e9, content: undefined }] };
  const pc = newTarget(hardware);
  await pc.install();
  const first = await pc.discover("install");
  await send(`${first.url}/disks`, pc.report());
  hardware.disks[0].content = "system";
  await site.restart();
  t.equal((await site.http(`${first.url}/bytes/0`)).status, 200, "the write goes on after the restart");
  const second = await pc.discover("install");
  t.equal((await site.http(`${first.url}/bytes/0`)).status, 409);
  await pc.write(second);
  await pc.callBack(second);
  t.has((await pc.lastRun()).status, { state: "Succeeded", steps: [{}, { attempts: 2 }] });
});

t.test("neither a later attempt nor `retry` moves on to another disk that holds something", async (t) => {
  const [ssd, data] = [
    { size: 500e9, serial: "ssd" },
    { size: 8e12, serial: "data", content: "system" },
  ];
  const pc = newTarget({
    disks: [
      { name: "sda", ...ssd },
      { name: "sdb", ...data },
    ],
  });
  await pc.install({ disk: "/dev/sda", force: true });
  await send(`${(await pc.discover("install")).url}/disks`, pc.report());
  pc.hardware.disks = [
    { name: "sda", ...data },
    { name: "sdb", ...ssd },
  ];
  const stray = /sda \(8 TB.* isn't the disk that this step began to write, and isn't blank; nothing was written/;
  t.match(await pc.write(await pc.discover("install")), stray);
  await site.post(`machines/${pc.mac}/retry`);
  t.match(await pc.write(await pc.discover("install")), stray);
  pc.hardware.disks = [{ name: "sda", size: 1e12, serial: "new" }];
  await site.post(`machines/${pc.mac}/retry`);
  t.equal(await pc.write(await pc.discover("install")), undefined, "a new, blank disk may take the old one's place");
});

t.test("an earlier `reprovision` doesn't answer for an install", async (t) => {
  const pc = newTarget({ disks: [SYSTEM] });
  await pc.netboot();
  await site.post(`machines/${pc.mac}/reprovision`);
  t.match(await pc.install(), { status: 409, body: { message: /had `reprovision`/ } });
});

t.test("a disk that can't be chosen or can't take the image ends the Run, and stays blank", async (t) => {
  await site.apply({ ...MINE, name: "uefi", image: { url: "uefi.raw" } });
  await prepared(site, "uefi");
  const two = [
    { name: "sda", size: 500e9 },
    { name: "sdb", size: 2e12 },
  ];
  for (const [disks, fields, message] of [
    [two, {}, /the machine has 2 disks, sda \(500 GB\), sdb \(2 TB\): choose one with `--disk`/],
    [[{ name: "sda", size: 15 * MIB }], {}, /can't go on sda \(15 MiB\): it needs 16 MiB, and the disk has 15 MiB/],
    [[{ ...two[0], removable: true }], {}, /only removable or read-only disks/],
    [[two[0]], { disk: "/tmp/file" }, /no disk fits \/tmp\/file/],
    [[two[0]], { os: "uefi" }, /it boots only by UEFI, and the machine netbooted by BIOS/],
  ]) {
    const pc = newTarget({ disks });
    await pc.install(fields);
    t.match(await pc.write(await pc.discover("install")), message);
    t.match(await pc.status(), { state: "Failed", disk: "blank", nextBoot: { reason: /nothing was written/ } });
  }
  const pc = newTarget({ disks: two });
  await pc.install({ disk: { size: { min: "1TB" } } });
  t.match((await send(`${(await pc.discover("install")).url}/disks`, pc.report())).text, /^\d+ \/dev\/sdb\n/);
});

t.test("no machine is booted for an image that isn't verified", async (t) => {
  await site.apply({ ...MINE, name: "spoilt", image: { url: "mine.raw", sha256: "ab".repeat(32) } });
  const pc = newTarget();
  await pc.install({ os: "spoilt" });
  t.match((await pc.netboot()).waits, /spoilt isnt ready/);
  await eventually(async () => /abab/.test((await pc.status()).nextBoot.reason));
  t.notOk((await pc.netboot()).kernel);
});

t.test("a request is checked as a Workflow would be", async (t) => {
  const refusal = async (fields) => (await newTarget().install(fields)).body.message;
  t.match(await refusal({ sshKeys: [] }), /sshKeys: is required: there is no password/);
  t.match(await refusal({ sshKeys: ["-----BEGIN OPENSSH PRIVATE KEY-----"] }), /is a private key/);
  t.match(await refusal({ sshKeys: [sshKey(1).slice(0, -4)] }), /cut off/);
  t.match(await refusal({ user: "me; id" }), /user: must be/);
  t.match(await refusal({ os: "debain-13" }), /Did you mean "debian-13"/);
  t.match(await refusal({ os: "memtest86plus" }), /installs nothing/);
  t.match(await refusal({ config: "packages:\n- a\n b: c" }), /config: line \d: invalid YAML/);
  t.match(await refusal({ name: "nas" }), /"nas" is another machine/);
  t.equal((await site.api("GET", `machines/${nthMac(count)}`)).status, 404, "a refusal declares nothing");
  const always = everyMachine([{ do: "install", os: "mine", ...LOGIN }], { repeat: "always" });
  t.match((await site.api("POST", "apply", always)).body.message, /must be `once`/);
});

t.test("a config is merged over Bootsmith's, and what only cloud-init can read goes beside it", async (t) => {
  const pc = newTarget();
  const config =
    "\ufeffusers:\r\n- { name: me, shell: /bin/zsh }\r\n- name: you\r\npackages: ['{{ .machine.name }}']\r\n";
  await pc.install({ name: "merged", config });
  t.has(await userDataOf(pc), {
    users: [{ name: "me", shell: "/bin/zsh", ssh_authorized_keys: [sshKey(1)] }, { name: "you" }],
    packages: ["merged"],
  });
  for (const own of ["#!/bin/sh\necho hi\n", "## template: jinja\n#cloud-config\nfqdn: {{ v1.region }}\n"]) {
    await pc.install({ config: own });
    t.has(await filesOf(pc), { "cloud-init/user-data": own });
    t.match((await filesOf(pc))["cloud-init/vendor-data"], /phone_home/);
  }
  t.match(
    (await pc.install({ config: "phone_home: { url: http://elsewhere }" })).body.message,
    /^config has phone_home/,
  );
  t.match((await pc.install({ config: "runcmd: [docker ps --format '{{.Names}}']" })).body.message, /^config:1:\d+: /);
  await pc.install({ config: "fqdn: {{ .machine.inventory.tpm2 }}" });
  await pc.discover();
  t.match(await pc.status(), { state: "Failed", disk: "blank" }, "a fault that shows late ends the Run");
});

t.test("an installer is told the disk that was looked at, and its Run waits for the installed system", async (t) => {
  const installer = (name, answers, more = {}) => ({
    ...{ kind: "OperatingSystem", name, version: "9", files: { kernel: { url: "os/vmlinuz" } }, answers, ...more },
    boot: { kernel: "kernel", args: ["ks={{ .install.answers }}"] },
  });
  const body = "use {{ .install.disk }} {{ .install.user }} {{ .install.version }} {{ .urls.done }}\n";
  const yaml = { format: "yaml", body: "machine: { disk: '{{ .install.disk }}', selector: null }", needsConfig: true };
  await site.apply([installer("ks", { format: "text", body }), installer("api", yaml, { ssh: false })]);
  await prepared(site, "ks");
  const pc = newTarget({ disks: [{ name: "vda", size: 500e9, serial: "one" }] });
  await pc.install({ os: "ks", config: "more\n" });
  t.has(await pc.discover(), { action: "reboot" });
  const boot = await pc.netboot();
  await site.http(boot.kernel);
  const [, done] = /^use \/dev\/disk\/by-id\/virtio-one me 9 (\S+)\nmore\n$/.exec(
    (await site.http(boot.arg("ks"))).text,
  );
  t.notOk((await pc.netboot()).file);
  await send(done, `${sshKey(2)} root@x\n${sshKey(3)}\n`);
  t.has(await pc.status(), { state: "Provisioned", system: { os: "ks", version: "9", hostKeys: { length: 2 } } });

  const twoDisks = newTarget({
    disks: [
      { name: "sda", size: 5e11 },
      { name: "sdb", size: 5e11 },
    ],
  });
  await twoDisks.install({ os: "ks" });
  await twoDisks.discover();
  t.notOk((await twoDisks.netboot()).kernel);
  t.match(await twoDisks.status(), { state: "Failed", disk: "blank", nextBoot: { reason: /has 2 disks/ } });

  const own = { os: "api", user: undefined, sshKeys: undefined };
  const node = newTarget({ disks: [{ name: "vda", size: 500e9, serial: "two" }] });
  t.match((await node.install(own)).body.message, /config: is required/);
  const generated = {
    ...own,
    config: "machine: { disk: /dev/sda, selector: { size: 1 }, token: t }\n---\nkind: More\n",
  };
  await prepared(site, "api", generated);
  await node.install(generated);
  await node.discover();
  const answers = (await site.http((await node.netboot()).arg("ks"))).text;
  t.strictSame(
    parseAllDocuments(answers).map((document) => document.toJS()),
    [{ machine: { disk: "/dev/disk/by-id/virtio-two", token: "t" } }, { kind: "More" }],
    "a generated config's own disk gives way",
  );
  t.has(await node.status(), { state: "Provisioned" }, "with no callback to come, its config ends the Run");
});

t.test("a rule and a claim install as the command does", async (t) => {
  const step = { do: "install", os: "mine", user: "{{ .vars.who }}", sshKeys: "{{ .vars.keys }}" };
  const vars = { who: "ops", keys: `${sshKey(4)} a comment; with spaces\r\n\r\n${sshKey(5)} me@pc\r\n` };
  const [ruled, claimed] = [newTarget(), newTarget()];
  await site.apply([
    { kind: "Workflow", name: "w", steps: [step] },
    { kind: "Rule", name: "one", match: { mac: ruled.mac }, workflow: "w", vars },
    { kind: "Machine", name: "c1", macs: [claimed.mac] },
    { kind: "Claim", name: "c", candidates: ["c1"], workflow: "w", vars },
  ]);
  for (const pc of [ruled, claimed]) {
    const written = await pc.discover("install");
    t.strictSame((await userDataOf(pc)).users[0].ssh_authorized_keys, [sshKey(4), `${sshKey(5)} me@pc`]);
    await pc.write(written);
    await pc.callBack(written);
    t.has(await pc.status(), { provisioned: true, system: { user: "ops" } });
  }
});

t.test("on a proxy network, somebody's PC is given back within a minute, answered or not", async (t) => {
  const shared = await serveDiscovery(t, "", { network: { mode: "proxy" } });
  const offers = async () => (await shared.api("POST", "installs/offers", {})).body.items.map(({ macs }) => macs[0]);
  const [family, blank] = [targetOn(shared, nthMac(1), { disks: [SYSTEM] }), targetOn(shared, nthMac(2))];
  await offers();
  for (const pc of [family, blank]) {
    await shared.http((await shared.dhcp.ask({ type: DISCOVER, mac: pc.mac, options: ipxe() })).file);
    t.notOk((await offers()).includes(pc.mac), "it is shown only once its inventory is in");
    t.has(await pc.work(), { action: "wait" });
  }
  for (let seconds = 0; seconds < 56; seconds += 8) {
    shared.advance(8000);
    await offers();
  }
  t.strictSame(await offers(), [family.mac, blank.mac]);
  t.has([await family.poll(), await blank.poll()], [{ action: "reboot" }, { action: "wait" }]);
  shared.advance(11_000);
  t.has(await blank.poll(), { action: "reboot" }, "nothing waits for a command that has gone");
});
