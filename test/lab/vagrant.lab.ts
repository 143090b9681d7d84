import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { attempt, run } from "./support/command.js";
import { bootsmithCommand } from "./support/daemon.js";
import { createHost } from "./support/host.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";
import { createKeyPair } from "./support/ssh.js";
import { vagrantEnvironment } from "./support/vagrant.js";

/** Prints the machines' settings as Vagrant has them once all overrides are merged. */
const READ_MACHINES = `
require "vagrant"
require "vagrant-libvirt"
server, node = %i[server node2].map { |name| Vagrant::Environment.new.machine(name, :libvirt) }
network = node.config.vm.networks.assoc(:private_network).last
puts JSON.generate(box: server.config.vm.box, address: node.provider.driver.get_ipaddress, network: network,
                   management: node.provider_config.mgmt_attach, boot: node.provider_config.boot_order,
                   asksForUpdates: server.config.vm.box_check_update)
`;

// `--ignore-provider` would skip the providers' own settings. Neither hypervisor is needed to check them: libvirt has a
// driver that lives in memory, and Vagrant asks VirtualBox only for its version.
async function hostWithout(t, provider) {
  const lab = new Lab(t);
  const host = await createHost(lab, "vagrant");
  const programs = lab.folder("bin");
  writeFileSync(join(programs, "VBoxManage"), "#!/bin/sh\necho 7.0.0r1\n", { mode: 0o755 });
  const path = `PATH=${programs}:${process.env.PATH}`;
  return { host, environment: [path, "LIBVIRT_DEFAULT_URI=test:///default", ...vagrantEnvironment(lab, provider)] };
}

for (const provider of ["libvirt", "virtualbox"]) {
  t.test(`vagrant validate accepts the Vagrantfile for ${provider}`, async (t) => {
    const { host, environment } = await hostWithout(t, provider);
    const output = await host.run([...environment, "vagrant", "validate", "--machine-readable"]);
    t.match(output, "Vagrantfile validated successfully.");
    for (const name of ["server", "node1", "node2"]) t.match(output, `,${name},metadata,provider,${provider}`);
  });
}

t.test("under libvirt, a node boots from the lab's network and has a known address", async (t) => {
  const { host, environment } = await hostWithout(t, "libvirt");
  const read = async (...settings) =>
    JSON.parse((await host.run([...environment, ...settings, "ruby", "-e", READ_MACHINES])).trim().split("\n").at(-1));
  const lab = await read();
  t.has(lab, { management: false, boot: [{ network: "bootsmith" }, "hd"] }, "a node boots from the lab's network");
  t.has(lab.network, { libvirt__network_name: "bootsmith", libvirt__dhcp_enabled: false }, "whose own DHCP is off");
  t.equal(lab.address, "192.168.77.12", "vagrant-libvirt needs no lease of libvirt's to find it");
  t.match(lab.box, /^bootsmith-server-\w+$/, "the server's box is no registry's");
  t.equal(lab.asksForUpdates, false, "so it has no updates, and asking for them would end `vagrant up`");
  t.has(await read("BOOTSMITH_BOX=mine"), { box: "mine" });
});

t.test("a wrong setting is named", async (t) => {
  const { host, environment } = await hostWithout(t, "libvirt");
  for (const [setting, message] of [
    ["BOOTSMITH_NODES=two", 'BOOTSMITH_NODES is "two": it must be a whole number from 0 to 89.'],
    ["BOOTSMITH_NODE_MEMORY=2", 'BOOTSMITH_NODE_MEMORY is "2": it must be a whole number from 512'],
    ["BOOTSMITH_CONFIG=absent.yaml", "absent.yaml is not a file."],
  ])
    t.match(await host.attempt([...environment, setting, "vagrant", "validate"]), { code: 1, stderr: message });
});

t.test("the lab's site is valid", async (t) => {
  t.has(await attempt([...bootsmithCommand(), "validate", "-f", "vagrant/site.yaml"], projectRoot), { code: 0 });
});

t.test("the server's box is made only from an image that has its checksum", async (t) => {
  const lab = new Lab(t);
  const [upstream, key] = [lab.folder("upstream"), await createKeyPair(lab)];
  await run(["qemu-img", "create", "-f", "qcow2", "debian.qcow2", "1G"], upstream);
  const sums = await run(["sha512sum", "debian.qcow2"], upstream);
  async function make(listed) {
    const folder = lab.folder("box");
    writeFileSync(join(upstream, "SHA512SUMS"), listed);
    const args = ["libvirt", folder, `file://${upstream}/debian.qcow2`, key.publicKeyFile];
    return { folder, ...(await attempt(["bash", "vagrant/box.sh", ...args], projectRoot)) };
  }

  t.match(await make(sums.replace(/^\w+/, "0".repeat(128))), { code: 1, stderr: "doesn't have the checksum" });
  t.match(await make(sums.replace("debian", "other")), { code: 1, stderr: "has no line for debian.qcow2" });
  t.has(await make(sums.replace("  ", " *").replace("\n", "\r\n")), { code: 0 }, "sums that were saved on Windows");

  const { folder } = await make(sums);
  const box = join(folder, "unpacked");
  mkdirSync(box);
  await run(["tar", "-xf", "../made.box"], box);
  const [system, cloudInit] = JSON.parse(readFileSync(join(box, "metadata.json"), "utf8")).disks;
  t.match(await run(["qemu-img", "info", system.path], box), "virtual size: 20 GiB");
  await run(["qemu-img", "convert", "-O", "raw", cloudInit.path, "seed.iso"], box);
  t.equal(await run(["blkid", "-p", "-o", "value", "-s", "LABEL", "seed.iso"], box), "cidata\n");
  await run(["xorriso", "-osirrox", "on", "-indev", "seed.iso", "-extract", "/user-data", "user-data"], box);
  t.match(readFileSync(join(box, "user-data"), "utf8"), key.publicKey);
});
