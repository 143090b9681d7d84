kind: OperatingSystem
name: flatcar
description: Flatcar Container Linux, stable channel
tested: formats
architectures: { x86_64: amd64-usr, arm64: arm64-usr }
index: https://stable.release.flatcar-linux.net/{{ .arch }}/current/version.txt
version: '{{ regexFind `(?m)^FLATCAR_VERSION=.*` .index | trimPrefix "FLATCAR_VERSION=" }}'
image:
  url: https://stable.release.flatcar-linux.net/{{ .arch }}/{{ .version }}/flatcar_production_image.bin.bz2
  signature: https://stable.release.flatcar-linux.net/{{ .arch }}/{{ .version }}/flatcar_production_image.bin.bz2.sig
configure: ignition
key:
  url: https://www.flatcar.org/security/image-signing-key/Flatcar_Image_Signing_Key.asc
  fingerprints: F88CFEDEFF29A5B4D9523864E25D9AED0593B34A
