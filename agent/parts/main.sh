# shellcheck shell=sh disable=SC2034,SC2154
# Asks the daemon what to do, for ever.

say() { printf 'bootsmith: %s\n' "$1"; }

# say_once TEXT: for a state that lasts many polls.
say_once() {
  [ "$1" = "$said" ] || say "$1"
  said=$1
}

# idle TEXT SECONDS: waits, in naps of 2 s. The discovery OS makes the file $BOOTSMITH_KEY when a key is pressed.
idle() {
  say_once "$1${BOOTSMITH_KEY:+ (press any key to restart)}"
  left=$2
  while [ "$left" -gt 0 ]; do
    nap 2
    left=$((left - 2))
    if [ -e "$BOOTSMITH_KEY" ]; then say "a key was pressed" && exit 0; fi
  done
}

interface_to_server() {
  host=${server#*://}
  case $host in
    \[*) host=${host#?} host=${host%%]*} ;;
    *) host=${host%%[:/]*} ;;
  esac
  address=$(getent ahosts "$host" | awk '{ print $1; exit }')
  # With no ip, or with the daemon on this very machine, the default route's interface stands in.
  ip route get "${address:-$host}" | sed -n 's/.* dev \([^ ]*\).*/\1/p' | grep -vx lo ||
    awk '$2 == "00000000" { print $1; exit }' "$BOOTSMITH_ROOT/proc/net/route"
}

own_mac() {
  mac=${BOOTSMITH_MAC:-$(tr ' ' '\n' <"$BOOTSMITH_ROOT/proc/cmdline" | sed -n 's/^bootsmith\.mac=//p' | tail -n 1)}
  [ -n "$mac" ] || read -r mac <"$BOOTSMITH_ROOT/sys/class/net/$(interface_to_server)/address"
  printf '%s\n' "$mac" | tr -d ':.\r-' | tr A-F a-f | grep -xE '[0-9a-f]{12}' | sed 's/../&-/g; s/-$//'
}

new_session() { read -r session </proc/sys/kernel/random/uuid || exit; }

# Sets $action and the other variables of the answer. False unless a whole one came.
poll() {
  unset action reason url step script environment image sha256 system complete
  post "$server/boot/$mac/agent?session=$session" /dev/null "$work/orders"
  [ "$status" = 200 ] || return
  last=''
  while read -r line || [ -n "$line" ]; do last=$line; done <"$work/orders"
  # shellcheck disable=SC1091
  [ "$last" = complete=1 ] && command . "$work/orders" 2>/dev/null && [ "$complete" = 1 ]
}

clean_up() {
  trap '' HUP INT PIPE TERM
  [ -z "$napper" ] || kill -KILL "$napper" 2>/dev/null
  end_attempt
  rm -rf "$work"
}

main() {
  # Under `curl | sh`, stdin is this script.
  exec </dev/null
  said='' supervisor='' scratch='' napper='' previous=''
  mac=$(own_mac 2>/dev/null)
  if [ -z "$mac" ]; then
    say "can't tell this machine's MAC address: set BOOTSMITH_MAC to one like 52:54:00:12:34:56" >&2
    exit 2
  fi
  work=$(mktemp -d "${TMPDIR:-/tmp}/bootsmith-agent.XXXXXX") || exit
  job=$work/attempt
  trap clean_up EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 141' PIPE
  trap 'exit 143' TERM
  trap : USR1
  new_session
  say "this is $mac, asking $server"
  while :; do
    poll || action=''
    case $action in
      step)
        # A step never runs twice as one attempt. A new session makes the daemon count another.
        if [ "$url" = "$previous" ]; then
          new_session
          nap 2
        else
          previous=$url said=''
          run_attempt
          # A key that was pressed during a step was no answer to the offer to restart.
          [ ! -e "$BOOTSMITH_KEY" ] || rm -f "$BOOTSMITH_KEY"
        fi
        ;;
      reboot) say "${reason:-finished}"; exit 0 ;;
      refuse) idle "refused: $reason" 10 ;;
      wait) idle "${reason:-waiting}" 2 ;;
      *) idle "no usable answer from $server${status:+ (HTTP $status)}, still asking" 2 ;;
    esac
  done
}
