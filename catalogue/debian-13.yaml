kind: OperatingSystem
name: debian-13
description: Debian 13 (trixie)
tested: booted
testedWith: a stand-in image built from Debian's packages, on x86_64
architectures: { x86_64: amd64, arm64: arm64 }
index: https://cloud.debian.org/images/cloud/trixie/latest/debian-13-generic-{{ .arch }}.json
version: '{{ index (first .index.items).metadata.labels "cloud.debian.org/version" }}'
# The genericcloud image has no drivers for real hardware. Debian signs neither.
image:
  url: https://cloud.debian.org/images/cloud/trixie/{{ .version }}/debian-13-generic-{{ .arch }}-{{ .version }}.qcow2
  checksums: https://cloud.debian.org/images/cloud/trixie/{{ .version }}/SHA512SUMS
configure: cloud-init
