kind: OperatingSystem
name: ubuntu-24.04
description: Ubuntu Server 24.04 LTS, whose installer needs its whole ISO in memory
tested: formats
architectures: { x86_64: amd64, arm64: arm64 }
index: https://releases.ubuntu.com/24.04/SHA256SUMS
# The list has the ISOs of several point releases.
version: '{{ regexFindAll `24\.04\.\d+-live-server` .index -1 | sortAlpha | last | trimSuffix "-live-server" }}'
files:
  iso:
    url: https://releases.ubuntu.com/24.04/ubuntu-{{ .version }}-live-server-amd64.iso
    checksums: https://releases.ubuntu.com/24.04/SHA256SUMS
    signature: https://releases.ubuntu.com/24.04/SHA256SUMS.gpg
arch:
  arm64:
    index: https://cdimage.ubuntu.com/releases/24.04/release/SHA256SUMS
    files:
      iso:
        url: https://cdimage.ubuntu.com/releases/24.04/release/ubuntu-{{ .version }}-live-server-arm64.iso
        checksums: https://cdimage.ubuntu.com/releases/24.04/release/SHA256SUMS
        signature: https://cdimage.ubuntu.com/releases/24.04/release/SHA256SUMS.gpg
key:
  url: https://keyserver.ubuntu.com/pks/lookup?op=get&search=0x843938DF228D22F7B3742BC0D94AA3F0EFE21092
  fingerprints: 843938DF228D22F7B3742BC0D94AA3F0EFE21092
boot:
  kernel: iso/casper/vmlinuz
  initrd: iso/casper/initrd
  args:
    - ip=dhcp BOOTIF=01-{{ replace ":" "-" .machine.mac }}
    # With url= in place of these two, cloud-init would download the ISO a second time.
    - iso-url={{ .install.files.iso }} cloud-config-url=/dev/null
    - autoinstall ds=nocloud-net;s={{ .install.answers }}
answers:
  format: cloud-config
  body: |
    #cloud-config
    autoinstall:
      version: 1
      # The installer knows a disk only by the kernel's name, which may change from boot to boot. It reads its
      # answers again after these commands. If the disk isn't found, the name below matches none.
      early-commands:
        - - sh
          - -ec
          - 'disk=$(readlink -ev "$0"); sed -i "s|/dev/bootsmith-disk|$disk|" /autoinstall.yaml'
          - "{{ .install.disk }}"
      storage:
        layout:
          name: direct
          match: { path: /dev/bootsmith-disk }
      ssh: { install-server: true, allow-pw: false }
      user-data:
        hostname: "{{ .machine.hostname }}"
        ssh_pwauth: false
        users:
          - name: "{{ .install.user }}"
            # useradd would refuse a name that a group has already, such as admin. cloud-init makes the group only with `groups`.
            groups: [users]
            primary_group: "{{ .install.user }}"
            shell: /bin/bash
            sudo: ALL=(ALL) NOPASSWD:ALL
            lock_passwd: true
            ssh_authorized_keys: {{ toJson .install.sshKeys }}
        phone_home:
          url: "{{ .urls.done }}"
          post: all
          tries: 100
      error-commands:
        - - sh
          - -c
          - >-
            { echo "Ubuntu's installer failed"; tail -n 20 /var/log/installer/subiquity-server-info.log; } |
            curl -fsS --retry 5 -H "content-type: text/plain" --data-binary @- "$0"
          - "{{ .urls.fail }}"
