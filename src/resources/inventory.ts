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

const size = z
  .preprocess((value, context) => {
    if (typeof value !== "string") return value;
    const bytes = parseSize(value);
    if (bytes === undefined) context.addIssue(sizeProblem(value.slice(0, 100)));
    return bytes;
  }, z.int().min(0))
  .describe("Bytes, or text such as 16GiB or 500GB");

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
    name: line(64),
    otherNames: upTo(256, line(64)).describe("The kernel's names for the other paths to a multipath disk"),
    size,
    sectorSize: count.describe("Its logical sector, in bytes. Left out if that is 512"),
    rotational: boolean,
    removable: boolean,
    readOnly: boolean,
    model: line(),
    serial: line(),
    path: devicePath.describe("The name that it has at every boot, such as /dev/disk/by-id/..."),
    links: upTo(32, devicePath),
    blank: boolean.describe("Left out if the disk couldn't be read"),
    holds: line().describe("What is on it, such as GPT: EFI system, NTFS"),
  })
  .partial();

const Nic = z.strictObject({ name: line(), mac, speed: count.describe("Mbit/s"), driver: line() }).partial();

export const Inventory = z
  .strictObject({
    arch: z.preprocess((value) => (typeof value === "string" && parseArch(value)) || value, z.enum(ARCHITECTURES)),
    uuid: z.string().trim().toLowerCase().check(z.guid("isn't a UUID such as 4c4c4544-0042-3510-8052-b4c04f564433")),
    serial: line(),
    manufacturer: line(),
    model: line(),
    cpu: z.strictObject({ cores: count, threads: count, model: line(), flags: upTo(1024, line(64)) }).partial(),
    memory: size,
    disks: upTo(256, Disk),
    nics: upTo(64, Nic),
    pci: upTo(1024, pciId),
    driverless: upTo(1024, pciId).describe("Storage controllers that no driver took"),
    probing: boolean.describe("True if devices were still being probed, so that a disk may be missing"),
    virtualization: boolean,
    secureBoot: boolean,
    tpm: boolean,
    bios: z.strictObject({ version: line() }).partial(),
  })
  .partial()
  .describe("A machine's hardware. A fact that is left out is unknown.") satisfies z.ZodType<facts.Inventory>;
