#!/bin/bash
# Makes FOLDER/made.box on the host: from a cloud image and a cloud-init disk that adds Vagrant's user, or with one empty disk.
#   box.sh PROVIDER FOLDER [IMAGE_URL PUBLIC_KEY_FILE]
set -euo pipefail
provider=$1 url=${3:-} key=${4:-}
size_mib=20480
cd "$2"
mkdir box

fail() {
  echo "$1" >&2
  exit 1
}

download() {
  curl --fail --silent --show-error --location --retry 3 --output "$2" "$1" || fail "Can't download $1"
}

download_image() {
  local sums=${url%/*}/SHA512SUMS expected actual
  download "$sums" SHA512SUMS
  expected=$(tr -d '\r*' <SHA512SUMS | awk -v name="${url##*/}" '$2 == name { print tolower($1) }')
  [[ $expected ]] || fail "$sums has no line for ${url##*/}"
  download "$url" system.qcow2
  # macOS has only shasum.
  actual=$(sha512sum system.qcow2 2>/dev/null || shasum -a 512 system.qcow2)
  [[ ${actual%% *} == "$expected" ]] || fail "$url doesn't have the checksum that $sums gives"
  qemu-img resize -q -f qcow2 system.qcow2 "${size_mib}M"
}

# Vagrant replaces this well-known key at its first login, as in any box.
write_cloud_init_disk() {
  printf 'instance-id: bootsmith-server\nlocal-hostname: bootsmith\n' >meta-data
  cat >user-data <<END
#cloud-config
manage_etc_hosts: localhost
ssh_genkeytypes: [ed25519]
users:
  - name: vagrant
    shell: /bin/bash
    sudo: "ALL=(ALL) NOPASSWD:ALL"
    ssh_authorized_keys: ["$(head -n 1 "$key")"]
END
  bsdtar --create --file cidata.iso --format iso9660 --options volume-id=cidata meta-data user-data
}

for_libvirt() {
  mv system.qcow2 box/
  qemu-img convert -f raw -O qcow2 cidata.iso box/cidata.qcow2
  echo '{ "provider": "libvirt", "disks": [{ "path": "system.qcow2" }, { "path": "cidata.qcow2" }] }' >box/metadata.json
}

for_virtualbox() {
  local disks=(system.vdi) port
  if [[ $url ]]; then
    qemu-img convert -f qcow2 -O vdi system.qcow2 system.vdi
    qemu-img convert -f raw -O vdi cidata.iso cidata.vdi
    disks+=(cidata.vdi)
  else
    VBoxManage createmedium disk --filename "$PWD/system.vdi" --size "$size_mib"
  fi
  vm=bootsmith-box-$$
  VBoxManage createvm --name "$vm" --ostype Debian_64 --basefolder "$PWD" --register
  trap 'VBoxManage unregistervm "$vm" --delete' EXIT
  # Debian's cloud images have their console on a serial port.
  VBoxManage modifyvm "$vm" --ioapic on --rtcuseutc on --vram 16 --nic1 nat --uart1 0x3f8 4 --uartmode1 disconnected
  VBoxManage storagectl "$vm" --name SATA --add sata --portcount "${#disks[@]}"
  for port in "${!disks[@]}"; do
    VBoxManage storageattach "$vm" --storagectl SATA --port "$port" --type hdd --medium "$PWD/${disks[port]}"
  done
  VBoxManage export "$vm" --output "$PWD/box/box.ovf"
  echo '{ "provider": "virtualbox" }' >box/metadata.json
}

if [[ $url ]]; then
  command -v qemu-img >/dev/null || fail "The server's box is made with qemu-img: install it, or name a box in BOOTSMITH_BOX"
  download_image
  write_cloud_init_disk
fi
case $provider in
libvirt) for_libvirt ;;
virtualbox) for_virtualbox ;;
*) fail "The lab is for libvirt or virtualbox, not $provider" ;;
esac
bsdtar --create --file made.box --directory box .
