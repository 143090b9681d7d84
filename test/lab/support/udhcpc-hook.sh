#!/bin/sh
# Stands in for udhcpc's default script, which rewrites /etc/resolv.conf. It sets the address and prints the event.
set -e

case $1 in
  deconfig) ip -4 address flush dev "${interface:?}" ;;
  bound)
    ip address add "${ip:?}/${mask:?}" dev "${interface:?}"
    if [ -n "${router:-}" ]; then ip route add default via "${router%% *}"; fi
    ;;
esac
echo "lab: $1 ip=${ip:-} netmask=${subnet:-} router=${router:-} dns=${dns:-} seconds=${lease:-}"
