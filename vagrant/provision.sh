#!/bin/bash
# Sets up the server VM from the files beside this script. It can be run again.
#   provision.sh MAC ADDRESS NODE_JS_MIRROR
set -euo pipefail
mac=$1 address=$2 node_js_mirror=$3
prefix=${address%.*}
config=/etc/bootsmith/bootsmith.yaml
cd "$(dirname "$0")"
trap 'rm -f bootsmith.yaml bootsmith.tar.gz node-*.tar.gz' EXIT

# Its name depends on the box and the provider.
interface=$(ip -oneline link | awk -F ': ' -v mac="$mac" 'index($0, mac) { print $2; exit }')
: "${interface:?no interface has the MAC $mac}"

# Debian 12's own Node is too old.
install_node() {
  if [[ -x /usr/local/bin/node ]]; then return; fi
  if ! command -v curl >/dev/null; then
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends ca-certificates curl
  fi
  local releases=${node_js_mirror%/}/latest-v22.x archive
  echo "Installing Node from $releases"
  curl -fsSL --retry 3 "$releases/SHASUMS256.txt" | grep -- '-linux-x64\.tar\.gz$' >checksum
  read -r _ archive <checksum
  curl -fsSLO --retry 3 "$releases/$archive"
  sha256sum --quiet --check checksum
  tar -xzf "$archive" --strip-components 2 --no-same-owner "${archive%.tar.gz}/bin/node"
  mv node /usr/local/bin/
}

install_bootsmith() {
  echo "Installing Bootsmith in /opt/bootsmith"
  rm -rf /opt/bootsmith
  mkdir /opt/bootsmith
  tar -xzf bootsmith.tar.gz -C /opt/bootsmith --no-same-owner
  ln -sf /opt/bootsmith/dist/src/cli/main.js /usr/local/bin/bootsmith
  systemd-sysusers - </opt/bootsmith/packaging/bootsmith.sysusers
  install -d -o bootsmith -g bootsmith /var/lib/bootsmith{,/assets}
  # Without a new config file, the server keeps the one that it has.
  [[ -e bootsmith.yaml || -e $config ]] || echo '{}' >bootsmith.yaml
  [[ ! -e bootsmith.yaml ]] || install -D -m 640 -g bootsmith bootsmith.yaml "$config"
}

# The nodes reach the outside through the server. networkd needs no firewall package for that.
configure_network() {
  local file=/etc/systemd/network/05-bootsmith.network
  cat >lab.network <<END
[Match]
MACAddress=$mac

[Network]
Address=$address/24
IPMasquerade=ipv4
LinkLocalAddressing=no
IPv6AcceptRA=no
END
  # A reload can also take down the interface that Vagrant is logged in through.
  if cmp -s lab.network "$file"; then return; fi
  echo 'net.ipv4.ip_forward = 1' >/etc/sysctl.d/50-bootsmith.conf
  echo 1 >/proc/sys/net/ipv4/ip_forward
  systemctl --quiet is-enabled systemd-networkd || systemctl --quiet enable --now systemd-networkd
  install -m 644 lab.network "$file"
  networkctl reload
}

start_service() {
  local dns
  # A resolver on loopback is no use to other machines. systemd-resolved keeps the real ones in a file of its own.
  dns=$(grep -hsoP '^nameserver\s+\K(?!127\.)[\d.]+$' /run/systemd/resolve/resolv.conf /etc/resolv.conf | head -n 1) || true
  cp /opt/bootsmith/packaging/bootsmith.service /etc/systemd/system/
  mkdir -p /etc/systemd/system/bootsmith.service.d
  cat >/etc/systemd/system/bootsmith.service.d/lab.conf <<END
[Unit]
Wants=systemd-networkd-wait-online@$interface.service
After=systemd-networkd-wait-online@$interface.service

[Service]
# The interface is named here, and not in the config file that the condition reads.
ExecCondition=
ExecStart=
ExecStart=bootsmith serve --config $config --data /var/lib/bootsmith/data --assets /var/lib/bootsmith/assets \\
  --interface $interface --range $prefix.100-$prefix.200 --router $address ${dns:+--dns $dns} --apply /opt/bootsmith/site.yaml
END
  echo "Starting the daemon on $interface"
  # A reload of systemd can time out in an emulated VM, and a new unit needs none.
  systemctl --quiet --no-reload enable bootsmith
  [[ $(systemctl show --value --property NeedDaemonReload bootsmith) == no ]] || systemctl daemon-reload
  local since=$EPOCHSECONDS
  if systemctl restart bootsmith; then return; fi
  echo "The daemon didn't start:" >&2
  journalctl --no-pager --output cat --lines 20 --unit bootsmith --since "@$since" >&2
  exit 1
}

install_node
install_bootsmith
configure_network
start_service
