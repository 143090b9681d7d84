import { execFileSync } from "node:child_process";
import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import t from "tap";
import { checkImages, MIB, patch, type Image } from "../inventory/images.js";
import { folderWith } from "../support/folder.js";

const scratch = folderWith(t, { "a note.txt": "precious\n", empty: "", key: "secret" });
const sh = (script, file) => execFileSync("sh", ["-ec", script, "sh", file], { cwd: scratch, stdio: "pipe" });

/** A disk on which a script has worked. It is $1 there. */
const made = (script, expected, rest: Image = {}): Image => ({
  size: 64 * MIB,
  prepare: (file) => sh(script, file),
  expected,
  ...rest,
});

/** A table with a partition of 40 MiB for each script, which works on a file of that size. */
const partitioned = (label, partitions: [type: string, script: string][], expected, sector = 512): Image => {
  const starts = partitions.map((_, index) => (4 + 40 * index) * MIB);
  const keys = partitions.map(
    ([type], index) =>
      `n\n${label === "o" ? "p\n" : ""}\n${starts[index] / sector}\n+40M\nt\n${index ? "\n" : ""}${type}\n`,
  );
  const prepare = (file) => {
    execFileSync("fdisk", ["--sector-size", `${sector}`, file], {
      input: `${label}\n${keys.join("")}w\n`,
      stdio: "pipe",
    });
    partitions.forEach(([, script], index) => {
      writeFileSync(`${scratch}/volume`, "");
      truncateSync(`${scratch}/volume`, 40 * MIB);
      sh(script, "volume");
      patch(file, { [starts[index]]: readFileSync(`${scratch}/volume`) });
    });
  };
  return { size: (8 + 40 * starts.length) * MIB, sector, starts, prepare, expected };
};

const COPY = 'mcopy -i "$1" "a note.txt" ::';
const DELETE = 'mdel -i "$1" "::a note.txt"';
const NTFS = 'mkntfs --force --fast "$1"';
const DATA = "EBD0A0A2-B9E5-4433-87C0-68B6B72699C7";

const onExfat = (script) => `mkfs.exfat -L CARD "$1"; mkdir -p mounted
  loop=$(losetup --find --show "$1"); trap 'losetup --detach "$loop"' EXIT
  unshare --mount sh -ec 'mount.exfat-fuse "$0" mounted; trap "umount mounted" EXIT; ${script}; sync "$0"' "$loop"`;

const fatImages = (bits) => {
  const format = `mkfs.fat -F ${bits} -n CARD "$1"`;
  return {
    [`FAT${bits}`]: made(format, "blank, empty FAT"),
    [`FAT${bits}, a deleted file`]: made(`${format}; ${COPY}; ${DELETE}`, "blank, empty FAT"),
    [`FAT${bits}, a file`]: made(`${format}; ${COPY}`, "FAT"),
    [`FAT${bits}, an empty file`]: made(`${format}; mcopy -i "$1" empty ::`, "FAT"),
    [`FAT${bits}, a folder`]: made(`${format}; mmd -i "$1" ::DCIM`, "FAT"),
  };
};

t.test("the look at disks that real tools made", async (t) => {
  const applets = folderWith(t);
  execFileSync("busybox", ["--install", "-s", applets]);
  const images = {
    ...fatImages(12),
    ...fatImages(16),
    ...fatImages(32),
    "FAT32 of 32 GiB": made('mkfs.fat -F 32 -s 128 "$1"', "blank, empty FAT", { size: 32 * 1024 * MIB }),
    "a floppy by mtools": made('mformat -f 1440 -i "$1" ::', "blank, empty FAT", { size: 1440 * 1024 }),
    "FAT with a table of itself": made('mkfs.fat --mbr=y "$1"', "blank, empty FAT"),
    exFAT: made('mkfs.exfat "$1"', "blank, empty exFAT"),
    "exFAT of 256 GiB": made('mkfs.exfat "$1"', "blank, empty exFAT", { size: 256 * 1024 * MIB }),
    "exFAT, a deleted file": made(onExfat("cp key mounted; rm mounted/key"), "blank, empty exFAT"),
    "exFAT, an empty file": made(onExfat("cp empty mounted"), "exFAT"),
    "exFAT, a folder": made(onExfat("mkdir mounted/DCIM"), "exFAT"),
    "an SDHC card": partitioned("o", [["c", 'mkfs.fat -F 32 "$1"']], "blank, empty FAT"),
    "an SDXC card": partitioned("o", [["7", 'mkfs.exfat "$1"']], "blank, empty exFAT"),
    "a card in use": partitioned("o", [["c", `mkfs.fat "$1"; ${COPY}`]], "MBR: FAT"),
    "GPT, 4K sectors": partitioned("g", [[DATA, 'mkfs.fat -S 4096 "$1"']], "blank, empty FAT", 4096),
    "an empty GPT": partitioned("g", [], "GPT: no partitions"),
    Windows: partitioned(
      "g",
      [
        ["uefi", 'mkfs.fat "$1"'],
        [DATA, NTFS],
      ],
      "GPT: EFI system, NTFS",
    ),
    Linux: partitioned(
      "o",
      [
        ["83", 'mkfs.ext4 "$1"'],
        ["82", 'mkswap "$1"'],
      ],
      "MBR: ext4, swap",
    ),
    ext2: made('mkfs.ext2 "$1"', "ext2"),
    ext3: made('mkfs.ext3 "$1"', "ext3"),
    NTFS: made(NTFS, "NTFS"),
    XFS: made('mkfs.xfs "$1"', "XFS", { size: 300 * MIB }),
    btrfs: made('mkfs.btrfs "$1"', "btrfs", { size: 128 * MIB }),
    LUKS: made('cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 "$1" key', "LUKS"),
  };
  checkImages(t, images, [["dash"], ["bash"], ["env", `PATH=${applets}`, "sh"]]);
});
