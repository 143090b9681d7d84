# shellcheck shell=sh disable=SC2154
# The install step. The daemon has verified the image and laid out the whole disk, so this only follows its plan.

# pour OFFSET LENGTH: like `put`, but with no flush. Past the page cache, a slow CPU writes several times as fast.
pour() {
  flags=seek_bytes
  [ ! -b "$target" ] || flags=$flags,direct
  LC_ALL=C dd of="$target" bs="$MIB" seek="$1" count="$2" iflag=fullblock,count_bytes oflag="$flags" conv=notrunc \
    2>"$job/dd" || fail "writing to $disk failed: $(head -n 1 "$job/dd")"
}

flush() { put 0 0 </dev/null; }

# persist URL COMMAND...: pipes the daemon's answer to the command, again and again until it has come whole.
persist() {
  source=$1
  shift
  while :; do
    rm -f "$job/whole"
    { get "$source" "$job/headers" && : >"$job/whole"; } | "$@" || exit
    [ ! -e "$job/whole" ] || return 0
    read_head "$job/headers"
    case $status in 4??) fail "the daemon refused a part of the image with HTTP $status" ;; esac
    echo "the daemon is away: asking again"
    sleep 2
  done
}

keep_in() { cat >"$1"; }

# put_file OFFSET SOURCE PATH: into the file system at that offset, which has no device while the disk has no table.
put_file() {
  persist "${url%/steps/*}/$2" keep_in "$job/config"
  mkdir -p "$job/mount" || exit
  { loop=$(losetup -f) && losetup -o "$1" "$loop" "$target"; } || fail "there is no loop device to reach the image by"
  if mount "$loop" "$job/mount"; then
    (umask 077 && mkdir -p "$(dirname "$job/mount/$3")" && cp "$job/config" "$job/mount/$3")
    copied=$?
    umount "$job/mount" || copied=1
  else
    copied=1
  fi
  losetup -d "$loop" 2>/dev/null
  [ "$copied" = 0 ] || fail "the config can't be put in the image's partition as $3"
}

install_system() {
  ask_for_disk
  persist "$url/plan" keep_in "$job/plan"
  echo "writing $system to $disk"
  zero_ends 0 "$size" "$MIB"
  while read -r verb offset detail place; do
    case $verb in
      zero) pour "$offset" "$detail" </dev/zero ;;
      copy) persist "$url/bytes/$offset" pour "$offset" "$detail" </dev/null ;;
      file) put_file "$offset" "$detail" "$place" </dev/null ;;
      start)
        persist "$url/bytes/0" keep_in "$job/start" </dev/null
        flush
        put 0 "$detail" <"$job/start"
        ;;
    esac
  done <"$job/plan"
  echo "wrote $system to $disk"
}
