#!/bin/bash
# Usage: debian-root.sh ARCHITECTURE OUTPUT.tar
# The files of a Debian 13 system that has never booted, with what Debian's "generic" cloud image needs to start.
set -euo pipefail

if [[ $1 == --configure ]]; then
  root=$2
  # With any other source, cloud-init would ask a cloud's metadata address.
  echo 'datasource_list: [NoCloud, None]' >"$root/etc/cloud/cloud.cfg.d/90_dpkg.cfg"
  echo 'LANG=C.UTF-8' >"$root/etc/locale.conf"
  echo localhost >"$root/etc/hostname"
  printf '127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n' >"$root/etc/hosts"
  ln -sf ../run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
  chroot "$root" systemctl enable systemd-networkd.service
  rm -f "$root"/etc/ssh/ssh_host_* "$root/var/lib/dbus/machine-id"
  : >"$root/etc/machine-id"
  exit
fi

architecture=$1 output=$2
packages=(
  "linux-image-$architecture" initramfs-tools zstd "grub-efi-$architecture-bin"
  systemd-sysv udev dbus libpam-systemd
  netplan.io systemd-resolved iproute2 netbase
  cloud-init cloud-guest-utils e2fsprogs fdisk
  openssh-server sudo curl ca-certificates
)
if [[ $architecture == amd64 ]]; then packages+=(grub-pc-bin); fi

# In a namespace of its own, a build that is killed leaves no /dev or /proc mounted.
# shellcheck disable=SC2016 # mmdebstrap's shell expands the hook.
SCRIPT=$(realpath "$0") TMPDIR=$PWD unshare --mount mmdebstrap --mode=root --variant=apt \
  --architectures="$architecture" --include="${packages[*]}" \
  --keyring=/usr/share/keyrings/debian-archive-keyring.gpg --aptopt='Acquire::Retries "3"' \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*/LC_MESSAGES/*' \
  --customize-hook='bash "$SCRIPT" --configure "$1"' \
  trixie "$output" http://deb.debian.org/debian
