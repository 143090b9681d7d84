#!/bin/bash
# Makes a VirtualBox box that has an empty disk and no system.
#   blank-box.sh FILE
set -euo pipefail
box=$1
if [[ -e $box ]]; then exit; fi

work=$(mktemp -d)
vm=bootsmith-blank-$$
trap 'VBoxManage unregistervm "$vm" --delete; rm -rf "$work"' EXIT

VBoxManage createvm --name "$vm" --ostype Debian_64 --basefolder "$work" --register
VBoxManage modifyvm "$vm" --ioapic on --rtcuseutc on --vram 16
VBoxManage createmedium disk --filename "$work/disk.vdi" --size 20480
VBoxManage storagectl "$vm" --name SATA --add sata --portcount 1
VBoxManage storageattach "$vm" --storagectl SATA --port 0 --type hdd --medium "$work/disk.vdi"

mkdir -p "$work/box" "$(dirname "$box")"
VBoxManage export "$vm" --output "$work/box/box.ovf"
echo '{ "provider": "virtualbox" }' >"$work/box/metadata.json"
tar -czf "$work/blank.box" -C "$work/box" .
mv "$work/blank.box" "$box"
