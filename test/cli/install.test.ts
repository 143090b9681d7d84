import { join } from "node:path";
import t from "tap";
import { send } from "../support/agent.js";
import { eventually } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { serveSystem, sshKey, targetOn } from "../support/install.js";
import { runInProcess } from "./in-process.js";

const site = await serveSystem(t);
const HOME = folderWith(t, {
  ".ssh/id_ed25519.pub": `\ufeff${sshKey(1)} {{ me }}\r\n`,
  "empty.yaml": "\n",
  ".ssh/colleague.pub": sshKey(9),
  ".ssh/id_ed25519": "-----BEGIN OPENSSH PRIVATE KEY-----\n",
});
const install = (words, env = { HOME }) =>
  runInProcess(["install", ...words.split(" "), "--user", "me", "--data", site.config.data], { env });
const used = () => ({ disks: [{ name: "sda", size: 500e9, content: "system" }] });

/** Resolves to the `install` step, once the machine's agent is handed it. */
const stepFor = (pc) =>
  eventually(async () => (({ step, url }) => step === "install" && { url })(await pc.work("install")));

t.test("with no machine named, --yes takes the next blank one, and the last line is the ssh command", async (t) => {
  const [family, nas] = [targetOn(site, nthMac(1), used()), targetOn(site, nthMac(3))];
  t.notOk((await family.netboot()).file, "until the command waits, a new machine is left alone");
  const command = install("mine --name nas --wait --yes");
  await eventually(async () => (await family.netboot()).discovers);
  await eventually(async () => (await family.work()).action === "reboot");
  t.notOk((await family.netboot()).file, "after the no, it boots its own disk");

  await nas.netboot();
  const step = await stepFor(nas);
  t.match((await site.get("machines/nas/render")).files["cloud-init/user-data"], `- "${sshKey(1)}"\nssh_pwauth`);
  await nas.write(step);
  await nas.callBack(step);
  const { code, stdout, stderr } = await command;
  t.has({ code, stdout }, { code: 0, stdout: "ssh me@127.0.0.1\n" });
  t.match(
    stderr,
    /Test Box.*\n {2}sda \(500 GB\): ext4\n.*goes on to its own disk.*sda \(500 GB\): blank.*nas: host key SHA256:/s,
  );
  t.has(await family.status(), { declared: false, state: "Idle" });
});

t.test("it shows what would be erased, and without a terminal needs --yes", async (t) => {
  t.match(await install("mine --name nas --yes"), {
    code: 1,
    stderr: /`bootsmith install mine nas` installs that one/,
  });
  t.match(await install("mine nas"), { code: 1, stderr: /nas has a system:\n.*it runs mine .*give --yes/s });
  t.equal((await site.get("machines/nas")).status.state, "Provisioned");
  t.match(await install("mine nas --yes --disk sda"), {
    code: 0,
    stdout: /^nas: mine is installed at its next netboot/,
  });
  t.equal((await site.get("machines/nas")).status.consent, "force");
});

t.test("--yes is no consent for a disk that nobody has seen, and --wait exits by the result", async (t) => {
  const pc = targetOn(site, nthMac(4), used());
  const command = install(`mine ${pc.mac.toUpperCase()} --yes --wait`);
  await eventually(async () => (await site.api("GET", `machines/${pc.mac}`)).status === 200);
  await pc.discover("install");
  t.match(await command, { code: 1, stdout: /^$/, stderr: /not installed: it is Occupied: sda holds ext4/ });
});

t.test("a deleted machine's disk is asked about too, and --disk means the disk that was shown", async (t) => {
  const [system, data] = [
    { name: "vda", size: 500e9, serial: "system", content: "system" },
    { name: "vdb", size: 8e12, serial: "data", content: "system" },
  ];
  const [gone, pc] = [targetOn(site, nthMac(5), used()), targetOn(site, nthMac(6), { disks: [system, data] })];
  for (const one of [gone, pc]) {
    await one.install();
    await one.discover("install");
  }
  await site.api("DELETE", `machines/${gone.mac}`);
  t.match(await install(`mine ${gone.mac}`), { code: 1, stderr: /is Occupied:\n.*give --yes/s });

  t.match(await install(`mine ${pc.mac} --disk vda --yes`), { code: 0, stderr: "to be erased: vda (500 GB" });
  [system.name, data.name] = ["vdb", "vda"];
  const { url } = await pc.discover("install");
  t.equal((await send(`${url}/disks`, pc.report())).text, "500000000000 /dev/vdb\nend\n");
});

t.test("--wait tells of each machine that is cancelled or deleted meanwhile", async (t) => {
  const [cancelled, deleted] = [nthMac(7), nthMac(8)];
  const command = install(`mine ${cancelled} ${deleted} --wait`);
  await eventually(async () => (await site.api("DELETE", `machines/${deleted}`)).status === 200);
  await site.post(`machines/${cancelled}/cancel`);
  const { code, stderr } = await command;
  t.equal(code, 1);
  t.match(stderr, "-07: not installed: somebody cancelled it");
  t.match(stderr, "-08: not installed: it was deleted");
});

t.test("without a key, or with an empty config, nothing starts", async (t) => {
  t.match(await install("mine nas", { HOME: folderWith(t) }), { code: 1, stderr: /no SSH key in .*ssh-keygen/ });
  t.match(await install(`mine nas --config ${HOME}/empty.yaml`), { code: 1, stderr: "empty.yaml is empty" });
  const secret = join(HOME, ".ssh/id_ed25519");
  t.match(await install(`mine nas --ssh-key ${secret}`), { code: 1, stderr: /id_ed25519 is a private key/ });
});

t.test("get os lists the catalogue with the site's own", async (t) => {
  const { stdout } = await runInProcess(["get", "os", "--data", site.config.data]);
  t.match(stdout, /^debian-13 +x86_64,arm64 +image +checksum +- +booted/m);
  t.match(stdout, /^mine .* Ready/m);
});
