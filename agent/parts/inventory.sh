# shellcheck shell=sh
# The raw hardware report. A name stands at the start of a line and every line of its content after a space, so no
# content can pass for a name. Forks are slow under emulation, so the shell itself reads small files and follows links.

inventory_newline='
'

# inventory_name NAME: fails for a name that would be two lines.
inventory_name() {
  case $1 in *"$inventory_newline"*) return 1 ;; esac
  printf '%s\n' "$1"
}

# inventory_value NAME TEXT
inventory_value() {
  case $2 in *"$inventory_newline"*) return ;; esac
  inventory_name "$1" && printf ' %s\n' "$2"
}

# inventory_copy NAME FILE
inventory_copy() {
  [ -f "$2" ] && [ -r "$2" ] && inventory_name "$1" || return 0
  while inventory_line= && { IFS= read -r inventory_line || [ -n "$inventory_line" ]; }; do
    printf ' %s\n' "$inventory_line"
  done <"$2"
}

# inventory_files FOLDER FILE...
inventory_files() {
  inventory_folder=$1
  shift
  for inventory_file; do inventory_copy "$inventory_folder/$inventory_file" "$inventory_folder/$inventory_file"; done
}

# inventory_hex FILE OFFSET LENGTH: od starts each line with a space.
inventory_hex() {
  [ -f "$1" ] && [ -r "$1" ] && inventory_name "$1" && od -An -v -tx1 -j "$2" -N "$3" "$1"
}

inventory_exists() {
  for inventory_file; do [ -e "$inventory_file" ] && inventory_name "$inventory_file"; done
}

# inventory_resolve FOLDER: sets $inventory_real to its path below the root, or to - if there is none.
inventory_resolve() {
  inventory_real=-
  cd -P "./$1" || return
  inventory_real=${PWD#"$inventory_root"/}
  cd "$inventory_root/" || exit
}

# inventory_parents NAME DEVICE: its subsystem and name, then those of each device above it.
inventory_parents() {
  inventory_resolve "$2" || return
  inventory_parent=$inventory_real
  case $inventory_parent in *"$inventory_newline"*) return ;; esac
  inventory_name "$1" || return
  while case $inventory_parent in sys/devices/*) ;; *) false ;; esac do
    inventory_resolve "$inventory_parent/subsystem"
    printf ' %s %s\n' "${inventory_real##*/}" "${inventory_parent##*/}"
    inventory_parent=${inventory_parent%/*}
  done
}

# What udev looks up in the devices above a SCSI disk.
inventory_adapter() {
  inventory_resolve "$1/device" || return
  inventory_parent=${inventory_real%/host[0-9]*}
  inventory_name "$1/hosts" || return
  for inventory_file in "$inventory_parent"/host[0-9]*; do printf ' %s\n' "${inventory_file##*/}"; done
  inventory_copy "$1/ata/port_no" "$inventory_parent/ata_port/${inventory_parent##*/}/port_no"
  [ -f "$inventory_parent/bInterfaceSubClass" ] || return
  inventory_copy "$1/usb/bInterfaceSubClass" "$inventory_parent/bInterfaceSubClass"
  inventory_copy "$1/usb/serial" "${inventory_parent%/*}/serial"
}

inventory_disk() {
  inventory_files "$1" size ro removable hidden queue/rotational queue/logical_block_size serial wwid nsid \
    device/vendor device/model device/name device/serial
  inventory_parents "$1/parents" "$1/device"
  # With native multipath, a namespace's device is its subsystem, which links to the controllers.
  for inventory_controller in "$1"/device/nvme[0-9]*; do
    [ -L "$inventory_controller" ] && inventory_parents "$inventory_controller/parents" "$inventory_controller"
  done
  [ -d "$1/device/scsi_device" ] || return
  inventory_adapter "$1"
  inventory_hex "$1/device/vpd_pg80" 0 68
  inventory_hex "$1/device/vpd_pg83" 0 256
  # Words 0 to 111 of the ATA IDENTIFY data.
  inventory_hex "$1/device/vpd_pg89" 60 224
}

inventory_nic() {
  inventory_files "$1" type address addr_assign_type speed bonding_slave/perm_hwaddr
  inventory_exists "$1/phy80211" "$1/device/physfn"
  inventory_resolve "$1/device/driver" && inventory_value "$1/device/driver" "${inventory_real##*/}"
}

inventory_pci() {
  inventory_files "$1" vendor device
  [ -f "$1/class" ] && read -r inventory_class <"$1/class" || return
  # Only what may lead to a disk, since a server has hundreds of other functions.
  case $inventory_class in 0x01* | 0x0805* | 0x0c04*) ;; *) return ;; esac
  inventory_files "$1" class remapped_nvme
  inventory_resolve "$1/driver" && inventory_value "$1/driver" "${inventory_real##*/}"
}

inventory_processors() {
  echo proc/cpuinfo
  sed -nE 's/^(model name|flags|Features|CPU implementer|CPU part|uarch)[[:space:]]*:/ &/p' proc/cpuinfo | sort -u
  # These look empty to a reader of one byte at a time, as the shell is.
  echo sys/devices/system/cpu/siblings
  sed 's/^/ /' sys/devices/system/cpu/cpu[0-9]*/topology/thread_siblings_list
}

inventory_memory() {
  inventory_hex sys/firmware/dmi/tables/DMI 0 65536
  echo proc/meminfo
  sed -n 's/^MemTotal:/ &/p' proc/meminfo
  inventory_files sys/devices/system/memory block_size_bytes
  set -- sys/devices/system/memory/memory[0-9]*
  [ -d "$1" ] && inventory_value sys/devices/system/memory/blocks $#
}

collect_inventory() (
  # Most files are missing on any one machine, and some refuse to be read.
  exec 2>/dev/null
  set +ef
  export LC_ALL=C
  CDPATH='' cd -P "${BOOTSMITH_ROOT:-}/" || exit
  inventory_root=${PWD%/}

  echo 'bootsmith-inventory 1'
  inventory_files proc/sys/kernel arch osrelease
  [ -f proc/sys/kernel/arch ] || inventory_value proc/sys/kernel/arch "$(uname -m)"
  inventory_files sys/class/dmi/id product_uuid product_serial product_name sys_vendor \
    board_serial board_name board_vendor bios_version
  inventory_files sys/firmware/devicetree/base model serial-number compatible
  inventory_exists sys/block sys/class/net sys/bus/pci sys/class/tpm sys/class/tpm/tpm[0-9]* sys/class/misc/kvm \
    sys/module/kvm sys/firmware sys/firmware/efi sys/firmware/efi/efivars/BootCurrent-* sys/firmware/acpi/tables/TPM2 \
    run/bootsmith-probing
  inventory_hex sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c 0 5
  inventory_processors
  inventory_memory
  # Without a device it is software, of which a container host has thousands.
  for inventory_device in sys/block/*; do [ -d "$inventory_device/device" ] && inventory_disk "$inventory_device"; done
  for inventory_device in sys/class/net/*; do [ -d "$inventory_device/device" ] && inventory_nic "$inventory_device"; done
  for inventory_device in sys/bus/pci/devices/*; do
    [ -e "$inventory_device/physfn" ] || inventory_pci "$inventory_device"
  done
  look_at_disks
  echo end
)
