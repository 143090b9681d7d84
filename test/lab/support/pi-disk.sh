#!/bin/bash
# Usage, in an empty folder: pi-disk.sh ROOT OUTPUT.raw ROOT_MIB
# Lays an arm64 Debian root out as Raspberry Pi OS is. The start files are only names, since QEMU never runs them.
set -euo pipefail

root=$1 disk=$2 root_mib=$3
boot_mib=128 disk_id=1a2b3c4d
version=$(ls "$root/usr/lib/modules")

mkdir -p boot/overlays "$root/boot/firmware"
for name in bootcode.bin start.elf fixup.dat start4.elf fixup4.dat overlays/README overlays/disable-bt.dtbo pieeprom.upd; do
  echo "$name" >"boot/$name"
done
gzip -1 <"$root/boot/vmlinuz-$version" >boot/kernel8.img
[[ ! -e $root/boot/initrd.img-$version ]] || mv "$root/boot/initrd.img-$version" boot/initramfs8
cp "$(find "$root/usr/lib" -name bcm2837-rpi-3-b.dtb | head -n 1)" boot/bcm2710-rpi-3-b.dtb
printf '# For more options, see the manual\nauto_initramfs=1\narm_64bit=1\n[cm4]\notg_mode=1\n' >boot/config.txt
echo "console=serial0,115200 root=PARTUUID=$disk_id-02 rootfstype=ext4 rootwait" >boot/cmdline.txt
echo 'Raspberry Pi reference' >boot/issue.txt
echo '#cloud-config' >boot/user-data
echo 'instance_id: the-image' >boot/meta-data

if [[ -d $root/etc/cloud ]]; then
  # Its habits: cloud-init reads only the boot partition, SSH is off, and a wizard keeps the boot from ending.
  cat >"$root/etc/cloud/cloud.cfg.d/99_raspberry-pi.cfg" <<END
datasource_list: [NoCloud, None]
datasource: { NoCloud: { seedfrom: "file:///boot/firmware" } }
ssh_deletekeys: false
ssh_genkeytypes: []
END
  sed -i -E '/^ *- *(growpart|resizefs)$/d' "$root/etc/cloud/cloud.cfg"
  units=$root/etc/systemd/system
  rm -f "$units"/{sshd.service,*.wants/ssh.service,*.wants/ssh.socket}
  service() {
    printf '[Unit]\n%s\n[Service]\nType=oneshot\nExecStart=%s\n[Install]\nWantedBy=multi-user.target\n' "$2" "$3" \
      >"$root/usr/lib/systemd/system/$1.service"
    ln -s "/usr/lib/systemd/system/$1.service" "$units/multi-user.target.wants/"
  }
  service userconfig After=systemd-user-sessions.service 'sleep infinity'
  service regenerate_ssh_host_keys $'ConditionPathExists=!/var/lib/regenerated\nDefaultDependencies=no\nAfter=local-fs.target\nBefore=cloud-init-network.service' \
    "sh -c 'rm -f /etc/ssh/ssh_host_*; ssh-keygen -N \"\" -t ed25519 -f /etc/ssh/ssh_host_ed25519_key; touch /var/lib/regenerated'"
  for unit in cloud-init-main cloud-init-local; do
    mkdir -p "$units/$unit.service.d"
    printf '[Unit]\nRequiresMountsFor=/boot/firmware\n' >"$units/$unit.service.d/seed.conf"
  done
  echo 'network: { version: 2, renderer: NetworkManager }' | install -D -m 600 /dev/stdin "$root/usr/lib/netplan/00-all.yaml"
  printf 'PARTUUID=%s-01 /boot/firmware vfat defaults 0 0\nPARTUUID=%s-02 / ext4 defaults,noatime 0 1\n' $disk_id $disk_id >"$root/etc/fstab"
  # An emulated guest on a busy host is slower than systemd's patience.
  printf '[Manager]\nDefaultTimeoutStartSec=1800\nDefaultDeviceTimeoutSec=1800\n' |
    install -D -m 644 /dev/stdin "$root/etc/systemd/system.conf.d/emulated.conf"
fi

truncate --size "$((8 + boot_mib + root_mib))M" "$disk"
sfdisk --quiet "$disk" <<END
label: dos
label-id: 0x$disk_id
start=8MiB, size=${boot_mib}MiB, type=c
start=$((8 + boot_mib))MiB, type=83
END
mkfs.vfat -F 32 -s 1 -n bootfs --offset $((8 * 2048)) "$disk" $((boot_mib * 1024)) >/dev/null 2>&1
mcopy -s -i "$disk@@8M" boot/* ::
mke2fs -q -t ext4 -b 4096 -d "$root" -E offset=$(((8 + boot_mib) << 20)) "$disk" $((root_mib * 256))
