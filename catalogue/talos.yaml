kind: OperatingSystem
name: talos
description: Talos Linux, from a machine config of yours
tested: formats
architectures: { x86_64: amd64, arm64: arm64 }
index: https://api.github.com/repos/siderolabs/talos/releases/latest
version: "{{ .index.tag_name }}"
# Talos signs with Sigstore, and not with OpenPGP.
files:
  kernel:
    url: https://github.com/siderolabs/talos/releases/download/{{ .version }}/vmlinuz-{{ .arch }}
    checksums: &sums https://github.com/siderolabs/talos/releases/download/{{ .version }}/sha256sum.txt
  initrd:
    url: https://github.com/siderolabs/talos/releases/download/{{ .version }}/initramfs-{{ .arch }}.xz
    checksums: *sums
boot:
  kernel: kernel
  initrd: initrd
  args:
    - talos.platform=metal slab_nomerge pti=on consoleblank=0 printk.devkmsg=on
    - talos.hostname={{ .machine.hostname }} talos.config={{ .install.answers }}
ssh: false
# The hostname isn't here: Talos refuses one beside the HostnameConfig document that `talosctl gen config` makes.
answers:
  format: yaml
  needsConfig: true
  body: |
    version: v1alpha1
    machine:
      install:
        disk: "{{ .install.disk }}"
        # A selector would win over the disk that was looked at.
        diskSelector: null
