kind: OperatingSystem
name: fedora-coreos
description: Fedora CoreOS, stable stream
tested: formats
architectures: { x86_64: x86_64, arm64: aarch64 }
index: https://builds.coreos.fedoraproject.org/streams/stable.json
version: "{{ (index .index.architectures .arch).artifacts.metal.release }}"
# The stream names only the current release's files. Their names have changed before, so none is built here.
metadata: https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/{{ .version }}/release.json
image:
  url: '{{ (index .metadata.architectures .arch "media" "metal" "artifacts" "raw.xz").disk.location }}'
  sha256: '{{ (index .metadata.architectures .arch "media" "metal" "artifacts" "raw.xz").disk.sha256 }}'
  signature: '{{ (index .metadata.architectures .arch "media" "metal" "artifacts" "raw.xz").disk.signature }}'
configure: ignition
# Each release of Fedora has a key of its own, which is published about a year ahead.
key:
  url: https://fedoraproject.org/fedora.gpg
  fingerprints:
    - C6E7F081CF80E13146676E88829B606631645531 # Fedora 43
    - 36F612DCF27F7D1A48A835E4DBFCF71C6D9F90A6 # Fedora 44
    - 4F50A6114CD5C6976A7F1179655A4B02F577861E # Fedora 45
    - D924B10D3E810DABDD8B56B596E7E91491211FCE # Fedora 46
    - B2E766FA50CA6FA2D5ED06FC09D879E09488FB64 # Fedora 47
