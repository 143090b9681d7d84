# shellcheck shell=sh disable=SC2154
# The writeImage step: download | checksum | decompress | disk, in one pass.
# The image's first MiB, which makes a disk bootable, is written last, when all else has succeeded.

format_of() {
  case $(od -An -v -tx1 -N 262 "$1" | tr -d ' \n') in
    1f8b08*) echo gzip ;;
    fd377a585a00*) echo xz ;;
    425a683[1-9]*) echo bzip2 ;;
    28b52ffd* | 5?2a4d18*) echo zstd ;;
    04224d18*) echo lz4 ;;
    377abcaf271c*) echo 7z ;;
    504b0304*) echo zip ;;
    514649fb*) echo qcow2 ;;
    4b444d56* | 23204469736b2044657363*) echo vmdk ;;
    7668647866696c65*) echo vhdx ;;
    636f6e6563746978*) echo vhd ;;
    3c3c3c20*7f10dabe*) echo vdi ;;
    *7573746172) echo tar ;;
    *) echo raw ;;
  esac
}

download() {
  get "$image" "$job/headers" && return
  get_exit=$?
  read_head "$job/headers"
  case $image:$status in "$server"/*: | "$server"/*:[25]??) [ -e "$job/reason" ] || : >"$job/daemon-away" ;; esac
  case $status in
    [45]??) cause="HTTP $status" ;;
    *) cause=$(sed -n 's/^curl: ([0-9]*) //p; s/^wget: //p' "$job/headers" | tail -n 1 | without_secrets) ;;
  esac
  fail "downloading $shown failed: ${cause:-exit code $get_exit}"
}

too_large() { fail "the image is larger than $disk, which has $size bytes"; }

decompress() {
  dd of="$job/magic" bs=512 count=1 iflag=fullblock 2>/dev/null
  format=$(format_of "$job/magic")
  case $format in
    gzip | xz | bzip2 | zstd)
      has "$format" || fail "the image is compressed with $format, which isn't on this machine"
      # What follows the compressed data still counts for the checksum.
      cat "$job/magic" - | { "$format" -dc && cat >/dev/null; } || fail "$format can't decompress the image"
      ;;
    *)
      read_head "$job/headers"
      [ "$format" != raw ] || [ "${length:-0}" -le "$size" ] || too_large
      cat "$job/magic" - || fail "reading the image failed"
      ;;
  esac
}

# The end of the disk may hold the backup of an old GPT.
make_unbootable() {
  : >"$job/touched"
  zero_ends 0 "$size" "$MIB"
}

write_all_but_start() {
  dd of="$job/start" bs="$MIB" count=1 iflag=fullblock 2>/dev/null || fail "there is no room in $work"
  [ ! -e "$job/reason" ] || exit
  format=$(format_of "$job/start")
  [ "$format" = raw ] ||
    fail "the image is in $format format: only a raw disk image can be written, as it is or in gzip, xz, bzip2 or zstd"
  offset=$(stat -c %s "$job/start")
  [ "$offset" -gt 0 ] || fail "the image is empty"
  [ "$offset" -le "$size" ] || too_large
  [ "$offset" = "$MIB" ] || return 0
  make_unbootable
  slice=$((128 * MIB))
  while [ "$offset" -lt "$size" ]; do
    limit=$((offset / slice * slice + slice))
    limit=$((limit > size ? size : limit))
    put "$offset" $((limit - offset))
    IFS=+ read -r whole _ <"$job/dd"
    offset=$((offset + whole * MIB))
    [ "$offset" = "$limit" ] || break
    echo "$((offset / MIB)) MiB written"
  done
  [ "$(head -c 1 | wc -c)" = 0 ] || too_large
}

# Leaves $job/reason unless the disk has all of the image but its start. sh has no pipefail, so each stage reports there.
stream_image() {
  rm -f "$job/reason" "$job/daemon-away" "$job/downloaded" "$job/raw"
  mkfifo "$job/downloaded" "$job/raw" || exit
  sha256sum <"$job/downloaded" >"$job/sum" &
  hasher=$!
  (download | tee "$job/downloaded" | decompress >"$job/raw") &
  stream=$!
  if (write_all_but_start) <"$job/raw" && [ ! -e "$job/reason" ] && wait "$stream" && wait "$hasher"; then
    read -r actual _ <"$job/sum"
    [ "$actual" = "$sha256" ] || (fail "the image's sha256 is $actual, expected $sha256")
  else
    (fail "the image's pipeline was killed")
    # Busybox's tee would go on to the end of the download with nobody reading.
    kill_tree "$stream" "$hasher"
    wait 2>/dev/null
  fi
}

write_image() {
  ask_for_disk
  shown=$(printf '%s\n' "$image" | without_secrets)
  sha256=$(printf %s "$sha256" | tr A-F a-f)
  echo "writing $shown to $disk"
  stream_image
  while [ -e "$job/daemon-away" ]; do
    sleep 2
    echo "the daemon serves this image and was away: starting again"
    stream_image
  done
  if [ ! -e "$job/reason" ]; then
    [ -e "$job/touched" ] || make_unbootable
    put 0 "$MIB" <"$job/start"
    reread_partitions
    echo "wrote the image to $disk, and its sha256 is right"
  elif [ -e "$job/touched" ]; then
    make_unbootable
    reread_partitions
    echo "$disk is partly written, and has no partition table"
    exit 1
  else
    echo "nothing was written to $disk"
    exit 1
  fi
}
