import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { run } from "./command.js";

/** What the system on a guest's disk prints before it halts. */
export const DISK_MARKER = "lab: booted from disk";

// These instructions mean the same in 16-bit and in 64-bit mode, so one program serves BIOS and UEFI.
const program = Buffer.from([
  ...[0x31, 0xd2], //  xor dx, dx
  ...[0xb6, 0x03], //  mov dh, 0x03
  ...[0xb2, 0xf8], //  mov dl, 0xf8     the first serial port
  ...[...Buffer.from(`\r\n${DISK_MARKER}\r\n`)].flatMap((byte) => [0xb0, byte, 0xee]), //  mov al, byte; out dx, al
  ...[0xfa, 0xf4], //  cli; hlt
]);

/** Makes a disk that is one boot sector, and gives QEMU's name for it. */
export function biosDisk(folder: string) {
  const image = Buffer.alloc(2 ** 20);
  program.copy(image);
  image.writeUInt16LE(0xaa55, 510);
  const file = join(folder, "disk.img");
  writeFileSync(file, image);
  return file;
}

/** Makes a disk with an x64 program at UEFI's default path, and gives QEMU's name for it. */
export function efiDisk(folder: string) {
  mkdirSync(join(folder, "EFI/BOOT"), { recursive: true });
  writeFileSync(join(folder, "EFI/BOOT/BOOTX64.EFI"), efiApplication(program));
  return `fat:${folder}`;
}

/** Makes a raw image of 2 MiB that this firmware boots. No two are alike, so a hash shows one written over another. */
export async function systemImage(folder: string, firmware: "bios" | "uefi-pxe") {
  if (firmware === "bios") {
    const file = biosDisk(folder);
    appendFileSync(file, randomBytes(2 ** 20));
    return file;
  }
  efiDisk(folder);
  writeFileSync(join(folder, "EFI/random"), randomBytes(512));
  await run(["mkfs.vfat", "-C", "disk.img", "2048"], folder);
  await run(["mcopy", "-s", "-i", "disk.img", "EFI", "::"], folder);
  return join(folder, "disk.img");
}

/** A PE32+ image with one section. The offsets are those of Microsoft's "PE Format". */
function efiApplication(code: Buffer) {
  const PAGE = 0x1000;
  const image = Buffer.alloc(2 * PAGE);
  const [signature, coff, optional, section] = [0x40, 0x44, 0x58, 0x148];

  image.write("MZ");
  image.writeUInt32LE(signature, 0x3c);
  image.write("PE", signature);

  image.writeUInt16LE(0x8664, coff); // Machine: x64
  image.writeUInt16LE(1, coff + 2); // NumberOfSections
  image.writeUInt16LE(section - optional, coff + 16); // SizeOfOptionalHeader
  image.writeUInt16LE(0x22, coff + 18); // Characteristics: executable, at any address

  image.writeUInt16LE(0x20b, optional); // Magic: PE32+
  image.writeUInt32LE(PAGE, optional + 16); // AddressOfEntryPoint
  image.writeUInt32LE(PAGE, optional + 32); // SectionAlignment
  image.writeUInt32LE(PAGE, optional + 36); // FileAlignment
  image.writeUInt32LE(image.length, optional + 56); // SizeOfImage
  image.writeUInt32LE(PAGE, optional + 60); // SizeOfHeaders
  image.writeUInt16LE(10, optional + 68); // Subsystem: EFI application
  image.writeUInt32LE(16, optional + 108); // NumberOfRvaAndSizes

  image.write(".text", section);
  // VirtualSize, VirtualAddress, SizeOfRawData and PointerToRawData
  for (const field of [8, 12, 16, 20]) image.writeUInt32LE(PAGE, section + field);
  image.writeUInt32LE(0x60000020, section + 36); // Characteristics: code, readable, executable

  code.copy(image, PAGE);
  return image;
}
