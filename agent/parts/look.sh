# shellcheck shell=sh disable=SC2154
# The part of the hardware report that shows what is on each disk. It only reads, and the daemon draws the conclusions.

# Long enough for a disk to spin up.
look_seconds=30
# What the samples of all disks may take of the report's 1 MiB.
look_budget=98304

# look_read OFFSET LENGTH
look_read() { dd if="dev/$look_name" bs=65536 skip="$1" count="$2" iflag=fullblock,skip_bytes,count_bytes; }

# Without -v, od folds equal lines into a star. One repeated byte is thus a line, a star and the number of bytes read.
look_ends() {
  set -- $((look_size < 1048576 ? look_size : 1048576))
  look_lines=$({ look_read 0 "$1" && look_read $((look_size - $1)) "$1"; } | od -Ad -tx1 | head -n 3)
  printf '%s\n' "sys/block/$look_name/ends" "$look_lines"
  case $look_lines in *"*$inventory_newline"*" "*) return 1 ;; *"*$inventory_newline"*) return 0 ;; esac
  return 1
}

# look_volume OFFSET: the places where partition tables and file systems have their signatures.
look_volume() {
  look_start=$1
  look_read "$1" 65608 >"$look_file"
  echo "at $1"
  for look_place in 0:112 446:160 1080:48 4086:106 16408:8 32769:5 65600:8; do
    od -Ad -tx1 -j "${look_place%:*}" -N "${look_place#*:}" "$look_file"
  done
}

# Finds the start of the root directory, if the last volume is FAT or exFAT, and lists the kinds of entry in it.
# Parameter N is byte N of the boot sector. The daemon checks that this was the right place.
look_root() {
  # shellcheck disable=SC2046
  set -- $(od -An -v -tu1 -j 1 -N 111 "$look_file")
  [ $# = 111 ] || return
  if [ "$3 $4 $5 $6 $7" = '69 88 70 65 84' ]; then
    [ $((${108} + ${109})) -le 25 ] || return
    set -- $((1 << ${108})) $((1 << ${109})) $((${88} | ${89} << 8 | ${90} << 16 | ${91} << 24)) \
      $((${96} | ${97} << 8 | ${98} << 16 | ${99} << 24))
    set -- $((($3 + ($4 - 2) * $2) * $1)) $(($1 * $2)) 0
  elif [ "${16}" = 0 ]; then
    return
  elif [ "${22} ${23}" = '0 0' ]; then
    set -- $((${11} | ${12} << 8)) "${13}" $(((${14} | ${15} << 8) + ${16} * (${36} | ${37} << 8 | ${38} << 16 | ${39} << 24))) \
      $((${44} | ${45} << 8 | ${46} << 16 | ${47} << 24))
    set -- $((($3 + ($4 - 2) * $2) * $1)) $(($1 * $2)) 1
  else
    set -- $((((${14} | ${15} << 8) + ${16} * (${22} | ${23} << 8)) * (${11} | ${12} << 8))) $(((${17} | ${18} << 8) * 32)) 1
  fi
  echo "sys/block/$look_name/root"
  # An entry's first byte and FAT's attributes tell its kind, so the names of files stay on the machine.
  look_read $((look_start + $1)) $(($2 < 32768 ? $2 : 32768)) | od -Ad -tx1 -w32 | awk -v at=$((look_start + $1)) -v fat="$3" '
    NF == 1 { size = $1; next }
    { kind = $2 (fat ? $13 : "") }
    !seen[kind]++ { if (++kinds > 32) exit; print kind }
    END { if (kinds <= 32) print "read", at, size }'
}

look_samples() {
  look_sector=512 look_count=0
  [ ! -f "sys/block/$look_name/queue/logical_block_size" ] || read -r look_sector <"sys/block/$look_name/queue/logical_block_size"
  echo "sys/block/$look_name/samples"
  look_volume 0
  for look_partition in "sys/block/$look_name"/*/start; do
    [ -f "$look_partition" ] || continue
    look_count=$((look_count + 1))
    [ "$look_count" -le 4 ] && read -r look_first <"$look_partition" && look_volume $((look_first * 512))
  done
  # The entries of a GPT.
  echo "at $((look_sector * 2))"
  if look_read "$look_sector" 8 | grep -q 'EFI PART'; then look_read $((look_sector * 2)) 16384 | od -Ad -tx1 | head -n 48; fi
  [ "$look_count" -gt 1 ] || look_root
}

# look_disk SYSFS_FOLDER: starts the look in the background, where it holds descriptor 3 open until it is over.
look_disk() {
  look_name=${1##*/} look_file=$look_folder/${1##*/}
  case $look_name in *[!a-z0-9]* | mmcblk*[a-z]*) return ;; sd* | vd* | xvd* | hd* | nvme* | mmcblk*) ;; *) return ;; esac
  # A card slot that is empty has no size.
  [ -r "dev/$look_name" ] && read -r look_size <"$1/size" && [ "$look_size" -gt 0 ] || return
  look_size=$((look_size * 512))
  { look_ends >"$look_file.ends" || look_samples >"$look_file.samples"; } 3>&1 >/dev/null &
}

# No signal ends a read from a disk that hangs. So all disks are read at once, and a late one is left behind.
look_at_disks() {
  look_folder=$(mktemp -d "${TMPDIR:-/tmp}/bootsmith-look.XXXXXX") || return
  for look_device in sys/block/*; do look_disk "$look_device"; done | timeout "$look_seconds" cat >/dev/null
  set --
  for look_file in "$look_folder"/*.ends "$look_folder"/*.samples; do [ ! -s "$look_file" ] || set -- "$@" "$look_file"; done
  [ $# = 0 ] || awk -v left="$look_budget" '
    /^[0-9]+ / { address = $1; $1 = ""; gsub(/ /, ""); $0 = address " " $0 }
    FILENAME ~ /samples$/ && (left -= length($0) + 2) < 0 { exit }
    { print (/^sys\// ? "" : " ") $0 }' "$@"
  rm -rf "$look_folder"
}
