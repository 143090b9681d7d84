#!/bin/bash
# Usage: debian-root.sh ARCHITECTURE OUTPUT.tar
# Run it in a mount namespace of its own, so that a build that is killed leaves nothing mounted.
# The files of a Debian 13 system that has never booted, with what Debian's "generic" cloud image needs to start.
set -euo pipefail

if [[ $1 == --configure ]]; then
  root=$2
  # With any other source, cloud-init would ask a cloud's metadata address.
  echo 'datasource_list: [NoCloud, None]' >"$root/etc/cloud/cloud.cfg.d/90_dpkg.cfg"
  echo 'LANG=C.UTF-8' >"$root/etc/locale.conf"
  echo localhost >"$root/etc/hostname"
  printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' >"$root/etc/hosts"
  if [[ -d $root/etc/NetworkManager ]]; then
    : >"$root/etc/resolv.conf"
  else
    ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
    chroot "$root" systemctl enable systemd-networkd.service
  fi
  rm -f "$root"/etc/ssh/ssh_host_* "$root/var/lib/dbus/machine-id"
  : >"$root/etc/machine-id"
  exit
fi

architecture=$1 output=$2
packages=(
  "linux-image-$architecture" initramfs-tools zstd
  systemd-sysv udev dbus libpam-systemd
  netplan.io iproute2 netbase
  cloud-init cloud-guest-utils e2fsprogs fdisk
  openssh-server sudo curl ca-certificates
)
if [[ $architecture == amd64 ]]; then
  packages+=(grub-efi-amd64-bin grub-pc-bin systemd-resolved)
else
  # As Raspberry Pi OS has. Its programs run under QEMU for as long as binfmt_misc is mounted.
  packages+=(network-manager)
  mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
  [[ -e /proc/sys/fs/binfmt_misc/qemu-aarch64 ]] || cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
fi

# shellcheck disable=SC2016 # mmdebstrap's shell expands the hook.
SCRIPT=$(realpath "$0") TMPDIR=$PWD mmdebstrap --mode=root --variant=apt \
  --architectures="$architecture" --include="${packages[*]}" \
  --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --aptopt='Acquire::Retries "3"' \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*/LC_MESSAGES/*' \
  --customize-hook='bash "$SCRIPT" --configure "$1"' \
  trixie "$output" http://deb.debian.org/debian
