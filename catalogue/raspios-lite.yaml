kind: OperatingSystem
name: raspios-lite
description: Raspberry Pi OS Lite, 64-bit
tested: booted
testedWith: a stand-in image built from Debian's packages, in QEMU, with the Pi's ROM replayed
architectures: { arm64: arm64 }
# The list of Raspberry Pi Imager, which has only the current release.
index: https://downloads.raspberrypi.com/os_list_imagingutility_v4.json
version: >-
  {{ range .index.os_list }}{{ range get . "subitems" | default list | concat (list .) }}
  {{- if eq .name "Raspberry Pi OS Lite (64-bit)" }}{{ .release_date }}{{ end }}{{ end }}{{ end }}
image:
  url: >-
    {{ range .index.os_list }}{{ range get . "subitems" | default list | concat (list .) }}
    {{- if eq .name "Raspberry Pi OS Lite (64-bit)" }}{{ .url }}{{ end }}{{ end }}{{ end }}
  unpackedSha256: >-
    {{ range .index.os_list }}{{ range get . "subitems" | default list | concat (list .) }}
    {{- if eq .name "Raspberry Pi OS Lite (64-bit)" }}{{ .extract_sha256 }}{{ end }}{{ end }}{{ end }}
configure: cloud-init
