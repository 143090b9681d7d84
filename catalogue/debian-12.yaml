kind: OperatingSystem
name: debian-12
description: Debian 12 (bookworm)
tested: formats
architectures: { x86_64: amd64, arm64: arm64 }
index: https://cloud.debian.org/images/cloud/bookworm/latest/debian-12-generic-{{ .arch }}.json
version: '{{ index (first .index.items).metadata.labels "cloud.debian.org/version" }}'
# The genericcloud image has no drivers for real hardware. Debian signs neither.
image:
  url: https://cloud.debian.org/images/cloud/bookworm/{{ .version }}/debian-12-generic-{{ .arch }}-{{ .version }}.qcow2
  checksums: https://cloud.debian.org/images/cloud/bookworm/{{ .version }}/SHA512SUMS
configure: cloud-init
