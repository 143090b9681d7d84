import { startDaemon } from "./daemon.js";
import { ignitionOs } from "./ignition-os.js";
import type { Lab } from "./lab.js";
import { createLan } from "./lan.js";

export const SERVER = "10.77.0.1";

/** Resources that have every machine boot the Ignition system once, with a config of its own and no look. */
export const ignitionSite = `
kind: Template
name: node
format: butane
body: |
  variant: fcos
  version: 1.4.0
  passwd:
    users:
      - name: operator
        uid: 1500
        ssh_authorized_keys:
          - "ssh-ed25519 AAAA operator@{{ .machine.hostname }}"
  storage:
    directories:
      - path: /srv/state
        mode: 0750
        user: { name: operator }
    files:
      - path: /etc/hostname
        mode: 0644
        contents: { inline: "{{ .machine.hostname }}" }
      - path: /srv/state/identity
        mode: 0600
        contents:
          inline: |
            mac: {{ .machine.mac }}
            text: "100% [naïve] #1 a+b"
    links:
      - path: /etc/identity
        target: /srv/state/identity
  systemd:
    units:
      - name: greet.service
        enabled: true
        contents: |
          [Service]
          ExecStart=/bin/echo {{ .machine.hostname }}
          [Install]
          WantedBy=multi-user.target
---
kind: BootProfile
name: debian
kernel: vmlinuz
initrd: [initrd.img]
args: [console=ttyS0, quiet, panic=-1, cryptomgr.notests, mitigations=off]
ignition: node
---
kind: Workflow
name: default
overwrite: true
steps:
  - do: boot
    bootProfile: debian
`;

/** The same with default settings, so that only a machine whose disks are seen to be blank boots that system. */
export const lookingSite = ignitionSite.replace("overwrite: true\n", "");

/** A LAN with a server on it at SERVER, whose daemon isn't started. */
export async function serverOnLan(lab: Lab) {
  const lan = await createLan(lab);
  return { lan, server: await lan.addHost("server", { address: `${SERVER}/24` }) };
}

export const network = { interface: "eth0", range: "10.77.0.100-10.77.0.199", router: SERVER, dns: [SERVER] };

/** A LAN on which Bootsmith serves a site. */
export async function netbootLan(lab: Lab, config = {}, site = ignitionSite) {
  const { lan, server } = await serverOnLan(lab);
  const daemon = await startDaemon(server, {
    config: { assets: await ignitionOs(), networks: [network], ...config },
    site,
  });
  return { lan, server, daemon };
}
