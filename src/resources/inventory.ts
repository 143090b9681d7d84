import { z } from "zod";
import { ARCHITECTURES, parseArch } from "../net/client.js";
import type * as facts from "../inventory/inventory.js";
import { parseSize, sizeProblem } from "../text/size.js";
import { parsePciId } from "../match/facts.js";
import { boolean, mac, textual } from "./fields.js";

const line = (max = 256): z.ZodPreprocess<z.ZodString> =>
  textual(
    z
      .string()
      .trim()
      .min(1, "is empty: leave out a fact that is unknown")
      .max(max, `is longer than the limit of ${max} characters`)
      .refine((value) => !/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/u.test(value), "has a control character"),
  );

const count = z.preprocess(
  (value) => (typeof value === "string" && /^\d+$/.test(value) ? Number(value) : value),
  z.int().min(1),
);

const size = z.preprocess((value, context) => {
  if (typeof value !== "string") return value;
  const bytes = parseSize(value);
  if (bytes === undefined) context.addIssue(sizeProblem(value.slice(0, 100)));
  return bytes;
}, z.int().min(0));

/** The length is checked first, so that a huge list gives one problem, at once. */
const upTo = <T extends z.ZodType>(max: number, item: T): z.ZodPreprocess<z.ZodArray<T>> =>
  z.preprocess((value, context) => {
    if (Array.isArray(value) && value.length > max) context.addIssue(`has more than the limit of ${max} items`);
    return value;
  }, z.array(item).max(max));

const pciId = z
  .string()
  .overwrite((spelling) => parsePciId(spelling) ?? spelling)
  .refine((id) => parsePciId(id) !== undefined, "isn't a vendor and device id such as 8086:100e");

const devicePath = line(512).refine((path) => /^\/dev\/\S+$/.test(path), "isn't a path under /dev, without spaces");

const Disk = z
  .strictObject({
    name: line(64).describe("The kernel's name for it, which may change at the next boot"),
    otherNames: upTo(256, line(64)).describe("The kernel's names for the other paths to a multipath disk"),
    size: size.describe("Its size: bytes, or text such as `500GB`"),
    sectorSize: count.describe("Its logical sector, in bytes. Absent if that is 512"),
    rotational: boolean.describe("Whether it spins. A virtio disk often says so"),
    removable: boolean.describe("Whether it is removable"),
    readOnly: boolean.describe("Whether it is read-only"),
    model: line().describe("Its model. A virtio disk has none"),
    serial: line().describe("Its serial number"),
    path: devicePath.describe("The first of `links`, which is the same at every boot"),
    links: upTo(32, devicePath).describe("Its names under `/dev/disk/by-id` and `/dev/disk/by-path`"),
    blank: boolean.describe("Whether it is blank. Absent if it couldn't be read"),
    holds: line().describe("What is on it, such as `GPT: EFI system, NTFS`"),
  })
  .partial();

const Nic = z
  .strictObject({
    name: line().describe("The running kernel's name for it. An installed system may choose another"),
    mac: mac.describe("Its own MAC, even in a bond. Absent if the kernel made it up or software changed it"),
    speed: count.describe("Its speed in Mbit/s. Absent without a link"),
    driver: line().describe("Its kernel driver"),
  })
  .partial();

export const Inventory = z
  .strictObject({
    arch: z
      .preprocess((value) => (typeof value === "string" && parseArch(value)) || value, z.enum(ARCHITECTURES))
      .describe("The kernel's architecture"),
    uuid: z
      .string()
      .trim()
      .toLowerCase()
      .check(z.guid("isn't a UUID such as 4c4c4544-0042-3510-8052-b4c04f564433"))
      .describe("The UUID from DMI, spelled as in DHCP option 97"),
    serial: line().describe("The serial number"),
    manufacturer: line().describe("The manufacturer"),
    model: line().describe("The model"),
    cpu: z
      .strictObject({
        cores: count.describe("The online cores of all sockets"),
        threads: count.describe("The online threads of all sockets"),
        model: line().describe(
          "The CPU's name. On arm64 it is the core's name, or else `IMPLEMENTER:PART` in hex. Several are joined by `+`",
        ),
        flags: upTo(1024, line(64)).describe("The flags that every processor has, sorted"),
      })
      .partial(),
    memory: size.describe("The installed memory: bytes, or text such as `16GiB`"),
    disks: upTo(256, Disk).describe("Whole disks"),
    nics: upTo(64, Nic).describe("Wired Ethernet devices, without bonds, bridges, VLANs or virtual functions"),
    pci: upTo(1024, pciId).describe(
      "`VENDOR:DEVICE` of each PCI function, such as `8086:100e`, without SR-IOV virtual functions",
    ),
    driverless: upTo(1024, pciId).describe(
      "The PCI ids of storage controllers that have no driver. Absent if there are none",
    ),
    probing: boolean.describe("Devices were still being probed after 90 s, so a disk may be missing"),
    virtualization: boolean.describe("Whether it can run KVM"),
    secureBoot: boolean.describe("Whether Secure Boot is on. False without UEFI, and absent if efivarfs isn't mounted"),
    tpm: boolean.describe("Whether it has a TPM that is switched on in the firmware"),
    bios: z.strictObject({ version: line().describe("The firmware's version, from DMI") }).partial(),
  })
  .partial()
  .describe("A machine's hardware. A fact that is left out is unknown.") satisfies z.ZodType<facts.Inventory>;
