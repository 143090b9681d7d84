#!/bin/bash
# Usage, in an empty folder: ignition-os-build.sh KERNEL_PACKAGE IGNITION_PACKAGE OUTPUT
set -euo pipefail

kernel=$1 ignition=$2 output=$3
here=$(dirname "$0")

add_program() {
  install -D "$1" "root/bin/$(basename "$1")"
  ldd "$1" | grep -o '/[^ ]*' | while read -r library; do install -D "$library" "root$library"; done
}

mkdir -p root/{dev,etc,modules,proc,run,sys,tmp}
install -D /bin/busybox root/bin/busybox
install "$here/ignition-os-init.sh" root/init
install "$here/udhcpc-hook.sh" root/bin/udhcpc-hook
ln -s busybox root/bin/sh
add_program "$ignition/usr/lib/dracut/modules.d/30ignition/ignition"
# Ignition makes users with shadow's tools, whose --root busybox lacks.
for tool in useradd usermod groupadd; do add_program "/usr/sbin/$tool"; done

# Numbered, because each needs some of those before it.
index=10
for module in virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci failover net_failover virtio_net virtio_blk; do
  cp "$(find "$kernel/lib/modules" -name "$module.ko")" "root/modules/$((index++))-$module.ko"
done

cp "$kernel"/boot/vmlinuz-* "$output/vmlinuz"
(cd root && find . | cpio --quiet --create --format newc) | gzip --fast >"$output/initrd.img"
