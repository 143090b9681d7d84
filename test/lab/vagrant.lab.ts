import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { createHost } from "./support/host.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";

/** Prints a node's settings as Vagrant has them once all overrides are merged. */
const READ_NODE = `
require "vagrant"
require "vagrant-libvirt"
node = Vagrant::Environment.new.machine(:node1, :libvirt)
network = node.config.vm.networks.assoc(:private_network).last
puts JSON.generate(management: node.provider_config.mgmt_attach, boot: node.provider_config.boot_order, network: network)
`;

// `--ignore-provider` would skip the providers' own settings. Neither hypervisor is needed to check them: libvirt has a
// driver that lives in memory, and Vagrant asks VirtualBox only for its version.
for (const provider of ["libvirt", "virtualbox"]) {
  t.test(`vagrant validate accepts the Vagrantfile for ${provider}`, async (t) => {
    const lab = new Lab(t);
    const host = await createHost(lab, "vagrant");
    const programs = lab.folder("bin");
    writeFileSync(join(programs, "VBoxManage"), "#!/bin/sh\necho 7.0.0r1\n", { mode: 0o755 });
    const environment = [
      `PATH=${programs}:${process.env.PATH}`,
      "LIBVIRT_DEFAULT_URI=test:///default",
      `VAGRANT_DEFAULT_PROVIDER=${provider}`,
      `VAGRANT_CWD=${projectRoot}`,
      `VAGRANT_HOME=${lab.folder("home")}`,
      `VAGRANT_DOTFILE_PATH=${lab.folder("state")}`,
      "VAGRANT_CHECKPOINT_DISABLE=1",
      "VAGRANT_BOX_UPDATE_CHECK_DISABLE=1",
    ];
    const output = await host.run([...environment, "vagrant", "validate", "--machine-readable"]);
    t.match(output, "Vagrantfile validated successfully.");
    for (const name of ["server", "node1", "node2"]) t.match(output, `,${name},metadata,provider,${provider}`);
    if (provider !== "libvirt") return;

    const node = JSON.parse((await host.run([...environment, "ruby", "-e", READ_NODE])).trim().split("\n").at(-1));
    t.has(node, { management: false, boot: [{ network: "bootsmith" }, "hd"] }, "a node boots from the lab's network");
    t.has(node.network, { libvirt__network_name: "bootsmith", libvirt__dhcp_enabled: false }, "whose own DHCP is off");
  });
}
