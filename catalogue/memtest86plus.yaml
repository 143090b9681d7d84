kind: OperatingSystem
name: memtest86plus
description: Memtest86+, a memory test that writes no disk
tested: booted
testedWith: Debian's own package
architectures: { x86_64: amd64 }
files:
  bios: { package: memtest86+, path: boot/memtest86+x64.bin }
  uefi: { package: memtest86+, path: boot/memtest86+x64.efi }
boot:
  # It shows on the screen too.
  args: ["console=ttyS0,115200"]
  firmware:
    bios: { kernel: bios }
    uefi: { kernel: uefi }
