import { appendFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { writeFiles } from "../../support/folder.js";
import { cached } from "./cache.js";
import { attempt, run } from "./command.js";
import { serveDebianArchive } from "./debian-archive.js";
import { debianImage } from "./debian-image.js";
import { createHost, type Host } from "./host.js";
import { standInForDebian } from "./install.js";
import type { Lab } from "./lab.js";
import { startLibvirt } from "./libvirt.js";
import { projectRoot } from "./paths.js";

/** An address of the libvirt host that is on none of its guests' networks, and so stands for the outside. */
const OUTSIDE = "192.0.2.1";
const DEADLINE_MS = 2 * 3_600_000;
/** The test runner shows nothing until the end, so Vagrant's commands and their output also go to this file. */
const LOG = join(projectRoot, ".cache/vagrant.log");
const LOGGED = ["bash", "-c", 'exec "$@" > >(tee -a "$0") 2> >(tee -a "$0" >&2)', LOG];

/** The variables with which Vagrant reads the project's Vagrantfile, keeps its state in the lab and asks nothing of HashiCorp. */
export function vagrantEnvironment(lab: Lab, provider: string, home = lab.folder("home")) {
  return [
    `VAGRANT_DEFAULT_PROVIDER=${provider}`,
    `VAGRANT_CWD=${projectRoot}`,
    `VAGRANT_HOME=${home}`,
    `VAGRANT_DOTFILE_PATH=${lab.folder("state")}`,
    "VAGRANT_CHECKPOINT_DISABLE=1",
  ];
}

/** This Node, packed as nodejs.org packs its releases. */
const nodeRelease = () =>
  cached(`node-release-${process.version}`, (folder, scratch) => {
    const script = `mkdir -p "$0/bin"; cp "$1" "$0/bin/node"; tar -c "$0" | gzip -1 >"$2/$0.tar.gz"
      cd "$2"; sha256sum "$0.tar.gz" >SHASUMS256.txt`;
    return run(["sh", "-ec", script, `node-${process.version}-linux-x64`, process.execPath, folder], scratch);
  });

/** Serves what the Vagrantfile downloads and what its daemon does, and gives the variables that lead there. */
async function serveDownloads(host: Host) {
  const { qcow2 } = await debianImage();
  await host.ip("address", "add", `${OUTSIDE}/32`, "dev", "lo");
  const url = `http://${OUTSIDE}:8001`;
  const root = host.lab.folder("downloads");
  const fill = 'ln -s "$0" debian.qcow2; sha512sum debian.qcow2 >SHA512SUMS; ln -s "$1" latest-v22.x';
  await run(["sh", "-ec", fill, qcow2, await nodeRelease()], root);
  const httpd = host.start("downloads", ["busybox", "httpd", "-f", "-vv", "-p", new URL(url).host, "-h", root]);

  const { mirrors, debian } = await serveDebianArchive(host, OUTSIDE);
  const images = await standInForDebian(host, qcow2, OUTSIDE);
  writeFiles(root, { "config.json": JSON.stringify({ mirrors: { ...mirrors, ...images }, debian }) });
  const variables = [
    `BOOTSMITH_IMAGE=${url}/debian.qcow2`,
    `NODEJS_ORG_MIRROR=${url}`,
    `BOOTSMITH_CONFIG=${join(root, "config.json")}`,
  ];
  return { url, httpd, variables };
}

/** What a user without KVM puts in ~/.vagrant.d/Vagrantfile. The consoles go to files. */
const forEmulation = (consoles: string) => `Vagrant.configure("2") do |config|
  config.vm.graceful_halt_timeout = 300
  %w[server node1].each do |name|
    config.vm.define(name) do |machine|
      machine.vm.provider "libvirt" do |libvirt|
        libvirt.driver = "qemu"
        libvirt.cpu_mode = "custom"
        libvirt.cpu_model = "qemu64"
        ["-set", "chardev.charserial0.logfile=${consoles}/#{name}"].each { |value| libvirt.qemuargs(value: value) }
      end
    end
  end
end
`;

/** A host with libvirt and no link to the outside, on which `vagrant` makes the project's lab with one node. */
export async function vagrantHost(lab: Lab) {
  // There, npm has only its cache, which this fills.
  await run(["bash", "vagrant/package.sh", lab.folder("package")], projectRoot);

  const host = await createHost(lab, "vagrant");
  const [libvirt, downloads] = [await startLibvirt(host), await serveDownloads(host)];
  const [home, consoles] = [lab.folder("home"), lab.folder("consoles")];
  writeFiles(home, { Vagrantfile: forEmulation(consoles) });
  writeFiles(consoles, { server: "", node1: "" });
  for (const name of ["server", "node1"]) lab.showOnFailure(name, () => readFileSync(join(consoles, name), "utf8"));

  const command = [
    ...["ip", "netns", "exec", host.namespace, "env", ...vagrantEnvironment(lab, "libvirt", home)],
    ...[...downloads.variables, `LIBVIRT_DEFAULT_URI=${libvirt.uri}`, "BOOTSMITH_NODES=1"],
    ...["npm_config_offline=true", "no_proxy=*", "vagrant"],
  ];
  writeFileSync(LOG, "");
  const logged = (args: string[]) => {
    appendFileSync(LOG, `\n${new Date().toISOString()} $ vagrant ${args.join(" ")}\n`);
    return [...LOGGED, ...command, ...args];
  };
  return {
    libvirt,
    downloads,
    vagrant: (...args: string[]) => run(logged(args), undefined, DEADLINE_MS),
    attempt: (...args: string[]) => attempt(logged(args), undefined, DEADLINE_MS),
  };
}
