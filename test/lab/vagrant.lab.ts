import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { createHost } from "./support/host.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";

// `--ignore-provider` would skip the providers' own settings. Neither hypervisor is needed to check them: libvirt has a
// driver that lives in memory, and Vagrant asks VirtualBox only for its version.
for (const provider of ["libvirt", "virtualbox"]) {
  t.test(`vagrant validate accepts the Vagrantfile for ${provider}`, async (t) => {
    const lab = new Lab(t);
    const host = await createHost(lab, "vagrant");
    const programs = lab.folder("bin");
    writeFileSync(join(programs, "VBoxManage"), "#!/bin/sh\necho 7.0.0r1\n", { mode: 0o755 });
    const output = await host.run([
      `PATH=${programs}:${process.env.PATH}`,
      "LIBVIRT_DEFAULT_URI=test:///default",
      `VAGRANT_DEFAULT_PROVIDER=${provider}`,
      `VAGRANT_CWD=${projectRoot}`,
      `VAGRANT_HOME=${lab.folder("home")}`,
      `VAGRANT_DOTFILE_PATH=${lab.folder("state")}`,
      "VAGRANT_CHECKPOINT_DISABLE=1",
      "VAGRANT_BOX_UPDATE_CHECK_DISABLE=1",
      ...["vagrant", "validate", "--machine-readable"],
    ]);
    t.match(output, "Vagrantfile validated successfully.");
    for (const name of ["server", "node1", "node2"]) t.match(output, `,${name},metadata,provider,${provider}`);
  });
}
