# shellcheck shell=sh disable=SC2154
# Which disks a step may write, and the writes that both writeImage and wipe make.

MIB=1048576

# select_disk SIZE PATH: sets $disk (its name for people), $target (what to open), $size and $sysfs.
select_disk() {
  size=$1 disk=$2 target=$2 sysfs=''
  case $disk in
    /dev/*) target=$BOOTSMITH_ROOT$disk sysfs=$BOOTSMITH_ROOT/sys/block/$(printf %s "${disk#/dev/}" | tr / !) ;;
    *) size=$(stat -L -c %s "$target" 2>/dev/null) ;;
  esac
}

check_file() {
  case $(readlink -f "$target") in /proc/* | /sys/*) fail "$disk is not a plain file" ;; esac
  [ -f "$target" ] || fail "$disk is not an existing plain file"
  [ "$size" -gt 0 ] || fail "$disk is empty, and a file is never made larger"
}

# check_unused SYSFS_FOLDER: of a disk or a partition.
check_unused() {
  name=${1##*/} number=''
  for holder in "$1"/holders/*; do
    [ ! -e "$holder" ] || fail "$disk is in use: $name is held by ${holder##*/}"
  done
  # A mount's source may be an alias such as /dev/root, and btrfs gives neither its devices' numbers nor all their names.
  [ ! -e "$1/dev" ] || read -r number <"$1/dev"
  grep -qs -e "^[0-9]* [0-9]* $number " -e " - [^ ]* /dev/$name " "$BOOTSMITH_ROOT/proc/self/mountinfo" &&
    fail "$disk is in use: $name is mounted"
  for member in "$BOOTSMITH_ROOT"/sys/fs/btrfs/*/devices/"$name"; do
    [ ! -e "$member" ] || fail "$disk is in use: $name is part of a mounted btrfs"
  done
  ! grep -qs "^/dev/${name}[[:space:]]" "$BOOTSMITH_ROOT/proc/swaps" || fail "$disk is in use: $name is swap"
}

partitions_are_open() { [ -b "$target" ] && LC_ALL=C blockdev --rereadpt "$target" 2>&1 | grep -q busy; }

check_device() {
  case $disk in */.*) fail "$disk is not a disk" ;; esac
  if [ -n "$BOOTSMITH_ROOT" ]; then
    check_file
    actual=$(stat -L -c %s "$target")
  else
    [ -b "$target" ] || fail "$disk is not a block device"
    actual=$(blockdev --getsize64 "$target") || fail "$disk can't be opened"
  fi
  [ -d "$sysfs" ] || fail "$disk is not a whole disk"
  [ "$actual" = "$size" ] || fail "$disk has $actual bytes, but the daemon chose a disk of $size"
  ! grep -qsx 1 "$sysfs/ro" || fail "$disk is read-only"
  check_unused "$sysfs"
  for start in "$sysfs"/*/start; do
    [ ! -e "$start" ] || check_unused "${start%/start}"
  done
  # Only the kernel knows of other users, such as ZFS or another mount namespace. udev lets go in a moment.
  if partitions_are_open && sleep 2 && partitions_are_open; then fail "$disk is in use: a partition is open"; fi
}

# Leaves lines of `SIZE PATH` in $job/disks, all of them checked.
ask_for_disks() {
  collect_inventory >"$job/report"
  tell disks "$job/report" "$job/listed" || exit
  [ "$status" = 200 ] || fail "the daemon refused the list of disks with HTTP $status"
  [ "$(tail -n 1 "$job/listed")" = end ] || fail "the daemon's list of disks is cut off"
  sed '$d' "$job/listed" >"$job/disks" || exit
  while read -r size disk; do
    select_disk "$size" "$disk"
    case $disk in
      /dev/*) check_device ;;
      /*) check_file ;;
      *) fail "$disk is not an absolute path" ;;
    esac
    [ -w "$target" ] || fail "$disk can't be written by this user"
  done <"$job/disks"
}

ask_for_disk() {
  ask_for_disks
  [ "$(wc -l <"$job/disks")" = 1 ] || fail "the daemon didn't name exactly one disk"
  read -r size disk <"$job/disks"
  select_disk "$size" "$disk"
}

# put OFFSET LENGTH: copies at most that much of stdin to the disk. $job/dd then has the counts.
put() {
  LC_ALL=C dd of="$target" bs=$MIB seek="$1" count="$2" iflag=fullblock,count_bytes oflag=seek_bytes conv=notrunc,fsync \
    2>"$job/dd" || fail "writing to $disk failed: $(head -n 1 "$job/dd")"
}

# zero_ends OFFSET LENGTH BYTES: zeroes that many bytes at each end of a stretch of the disk, and nothing outside it.
zero_ends() {
  [ "$1" -lt "$size" ] || return 0
  set -- "$1" $(($1 + $2 > size ? size - $1 : $2)) "$3"
  set -- "$1" "$2" $(($3 > $2 ? $2 : $3))
  put "$1" "$3" </dev/zero
  [ "$2" = "$3" ] || put $(($1 + $2 - $3)) "$3" </dev/zero
}

reread_partitions() {
  [ ! -b "$target" ] || blockdev --rereadpt "$target" || echo "the kernel still has the old partitions of $disk"
}
