#!/bin/bash
# The server VM's service: routes the lab's /24 to the outside, and serves it.
#   serve.sh ADDRESS
set -euo pipefail
address=$1
prefix=${address%.*}

# Its name depends on the box and the provider.
interface=$(ip -oneline -4 address show to "$address" | awk '{ print $2; exit }')
: "${interface:?no interface has the address $address}"

# A resolver on loopback is no use to other machines. systemd-resolved keeps the real ones in a file of its own.
dns=$(grep -hsoP '^nameserver\s+\K(?!127\.)[\d.]+$' /run/systemd/resolve/resolv.conf /etc/resolv.conf | head -n 1) || true

echo 1 >/proc/sys/net/ipv4/ip_forward
nft -f - <<END
add table ip bootsmith
flush table ip bootsmith
add chain ip bootsmith outbound { type nat hook postrouting priority 100; }
add rule ip bootsmith outbound ip saddr $prefix.0/24 oifname != "$interface" masquerade
END

capabilities=+net_bind_service,+net_raw
exec setpriv --reuid bootsmith --regid bootsmith --clear-groups --inh-caps "$capabilities" --ambient-caps "$capabilities" \
  bootsmith serve --interface "$interface" --range "$prefix.100-$prefix.200" --router "$address" ${dns:+--dns "$dns"} \
  --assets /var/lib/bootsmith/assets --apply /opt/bootsmith/fixtures/debian --apply /etc/bootsmith/lab.yaml
