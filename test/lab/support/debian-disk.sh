#!/bin/bash
# Usage, in an empty folder: debian-disk.sh ARCHITECTURE ROOT.tar OUTPUT.raw
# Lays a root out as Debian's cloud images do, and installs GRUB. It needs no mount and no loop device.
set -euo pipefail

architecture=$1 archive=$2 disk=$3

case $architecture in
amd64) root_type=4f68bce3-e8cd-4db1-96e7-fbcaf984b709 platform=x86_64-efi loader=BOOTX64.EFI console=ttyS0 ;;
*) echo "No disk layout for $architecture." >&2 && exit 1 ;;
esac

# In sectors. The last MiB is left to the backup GPT.
bios_start=2048 esp_start=8192 root_start=262144 disk_size=2097152
esp_size=$((root_start - esp_start))
root_size=$((disk_size - root_start - 2048))

new_uuid() { cat /proc/sys/kernel/random/uuid; }
root_partuuid=$(new_uuid) esp_partuuid=$(new_uuid) filesystem_uuid=$(new_uuid)

# Copies standard input into the disk, at a byte offset.
write_at() { dd of="$disk" bs=1M seek="$1" oflag=seek_bytes conv=notrunc,sparse status=none; }

# Prints a GRUB that finds its menu on the root file system, whichever disk that is.
grub_image() {
  local format=$1
  shift
  chroot root grub-mkimage --format "$format" --prefix /boot/grub --config /tmp/early.cfg \
    part_gpt ext2 search_fs_uuid "$@"
  cp -r "root/usr/lib/grub/$format" root/boot/grub/
}

# Prints a number below 65536 as two bytes, the low one first.
uint16() { printf '%b' "$(printf '\\x%02x\\x%02x' $(($1 % 256)) $(($1 / 256)))"; }

mkdir root
tar --extract --file "$archive" --directory root --numeric-owner --xattrs --xattrs-include='*'
mkdir -p root/boot/{efi,grub}

cat >root/etc/fstab <<END
PARTUUID=$root_partuuid / ext4 rw,discard,errors=remount-ro 0 1
PARTUUID=$esp_partuuid /boot/efi vfat defaults,umask=077 0 0
END
# On a busy host, the kernel would panic at a late timer, and systemd would give up on the ESP after 90 s.
for_emulation=(no_timer_check systemd.default_device_timeout_sec=900 systemd.default_timeout_start_sec=900)
cat >root/boot/grub/grub.cfg <<END
set timeout=0
menuentry "Debian GNU/Linux" {
  linux /vmlinuz root=PARTUUID=$root_partuuid ro console=$console,115200 ${for_emulation[*]}
  initrd /initrd.img
}
END
cat >root/tmp/early.cfg <<END
search.fs_uuid $filesystem_uuid root
set prefix=(\$root)/boot/grub
END

truncate --size $((disk_size * 512)) "$disk"
sfdisk --quiet "$disk" <<END
label: gpt
${disk}1 : start=$root_start, size=$root_size, type=$root_type, uuid=$root_partuuid
${disk}14 : start=$bios_start, size=$((esp_start - bios_start)), type=21686148-6449-6e6f-744e-656564454649
${disk}15 : start=$esp_start, size=$esp_size, type=uefi, uuid=$esp_partuuid
END

mkdir -p EFI/BOOT
grub_image "$platform" >"EFI/BOOT/$loader"
mkfs.vfat -C esp.img $((esp_size / 2)) >/dev/null
mcopy -s -i esp.img EFI ::
write_at $((esp_start * 512)) <esp.img

if [[ $architecture == amd64 ]]; then
  # What grub-bios-setup does: the boot sector names the core's first sector, and that names the next.
  grub_image i386-pc biosdisk >core.img
  head --bytes 440 root/usr/lib/grub/i386-pc/boot.img | write_at 0
  uint16 "$bios_start" | write_at $((0x5c))
  write_at $((bios_start * 512)) <core.img
  uint16 $((bios_start + 1)) | write_at $((bios_start * 512 + 0x1f4))
fi

rm root/tmp/early.cfg
mke2fs -q -t ext4 -b 4096 -U "$filesystem_uuid" -d root -E offset=$((root_start * 512)) "$disk" $((root_size / 8))
