#!/bin/bash
# Sets up the server VM, a Debian 12 with this checkout at /opt/bootsmith. It can be run again.
#   provision.sh ADDRESS MAC_PREFIX
set -euo pipefail
address=$1
mac_prefix=$2
checkout=/opt/bootsmith
state=/var/lib/bootsmith

install_packages() {
  export DEBIAN_FRONTEND=noninteractive
  apt-get -qq update
  apt-get -qq install --no-install-recommends ca-certificates curl xz-utils iproute2 nftables openssh-client
}

# Debian 12's own Node is too old.
install_node() (
  if [[ -x /usr/local/bin/node ]]; then exit; fi
  releases=${NODEJS_ORG_MIRROR:-https://nodejs.org/dist}/latest-v22.x
  arch=$(dpkg --print-architecture)
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  curl -fsSL --retry 3 "$releases/SHASUMS256.txt" | grep -- "-linux-${arch/amd64/x64}\.tar\.xz$" >checksum
  read -r _ archive <checksum
  curl -fsSLO --retry 3 "$releases/$archive"
  sha256sum --check checksum
  tar -xf "$archive" -C /usr/local --strip-components 1 --no-same-owner
)

install_bootsmith() {
  id bootsmith &>/dev/null || useradd --system --home-dir "$state" --shell /usr/sbin/nologin bootsmith
  install -d -o bootsmith -g bootsmith "$state" "$state/assets"
  node "$checkout/scripts/build.js"
  cat >/usr/local/bin/bootsmith <<END
#!/bin/sh
exec node $checkout/dist/src/cli/main.js --data $state/data "\$@"
END
  chmod 755 /usr/local/bin/bootsmith
}

write_site() {
  install -d -m 700 /root/.ssh
  [[ -e /root/.ssh/id_ed25519 ]] || ssh-keygen -q -t ed25519 -N '' -C bootsmith-lab -f /root/.ssh/id_ed25519
  install -d /etc/bootsmith
  cat >/etc/bootsmith/lab.yaml <<END
kind: Rule
name: lab-nodes
match: { mac: { regex: "$mac_prefix:.*" } }
labels: { os: debian }
vars: { disk: /dev/sda, sshKey: "$(cat /root/.ssh/id_ed25519.pub)" }
END
}

start_service() {
  cat >/etc/systemd/system/bootsmith.service <<END
[Unit]
Description=Bootsmith
Wants=network-online.target
After=network-online.target

[Service]
ExecStart=/bin/bash $checkout/vagrant/serve.sh $address
ExecStartPost=curl -fs --retry 30 --retry-delay 1 --retry-connrefused http://127.0.0.1:8081/healthz
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
END
  systemctl daemon-reload
  systemctl enable bootsmith
  systemctl restart bootsmith
}

install_packages
install_node
install_bootsmith
write_site
start_service
