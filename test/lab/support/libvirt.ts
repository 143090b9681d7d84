import { join } from "node:path";
import { writeFiles } from "../../support/folder.js";
import type { Host } from "./host.js";

// Root runs the guests, with no cgroups, AppArmor or virtlogd, so that the daemon needs nothing else of the machine.
const QEMU_CONF = `user = "root"
group = "root"
security_driver = "none"
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
remember_owner = 0
`;

// A new /run also hides the machine's D-Bus, and so its firewalld and machined. Guests are emulated, so KVM is hidden too.
const IN_PRIVATE_FOLDERS = `mount -t tmpfs none /run
[ ! -e /dev/kvm ] || mount --bind /dev/null /dev/kvm
mkdir -p "$0/var/lib/libvirt/images" "$0/var/log/libvirt" "$0/var/cache"
mount --bind "$0/etc" /etc/libvirt
for file in passwd group; do mount --bind "$0/$file" /etc/$file; done
for folder in /var/lib /var/log /var/cache; do mount --bind "$0$folder" "$folder"; done
libvirtd --config /etc/libvirt/libvirtd.conf &
wait`;

/**
 * A real libvirt daemon with no networks, pools or domains, for `<domain type="qemu">`. It has the host's network
 * namespace, and mounts and process ids of its own, so its guests and its dnsmasq end with it.
 */
export async function startLibvirt(host: Host) {
  const folder = host.lab.folder("libvirt");
  writeFiles(folder, {
    // Debian's build looks its user up before it reads qemu.conf, and only the package with the service adds that user.
    passwd: "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\nlibvirt-qemu:x:64055:64055::/:/bin/false\n",
    group: "root:x:0:\ndip:x:30:\nnogroup:x:65534:\nlibvirt-qemu:x:64055:\n",
    "etc/qemu.conf": QEMU_CONF,
    "etc/libvirtd.conf": `unix_sock_dir = "${folder}"\nauth_unix_ro = "none"\nauth_unix_rw = "none"\n`,
  });
  const unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"];
  const program = host.start("libvirtd", [...unshare, "sh", "-ec", IN_PRIVATE_FOLDERS, folder]);

  const uri = `qemu+unix:///system?socket=${join(folder, "libvirt-sock")}`;
  const virsh = ["virsh", "--quiet", "--connect", uri];
  await program.until("its socket", async () => (await host.attempt([...virsh, "version"])).code === 0);
  return { uri, program, virsh: (...args: string[]) => host.run([...virsh, ...args]) };
}
