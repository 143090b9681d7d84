import type { Entry } from "./report.js";

/** What a disk says of itself. `ids` are its names in /dev/disk/by-id, the best first. */
export interface Identity {
  readonly model?: string;
  readonly serial?: string;
  readonly ids: readonly (string | false | undefined)[];
}

/**
 * Spells text as udev does in a link. udev keeps valid UTF-8 and `\x`, so they stay here too, and `linksIn` drops such
 * links.
 */
const spelled = (text: string): string =>
  text
    .trim()
    .replace(/\s+/g, "_")
    .replace(/[^\w#+\-.:=@\\\u0080-\uffff]/g, "_");

/** For text that udev's rules take from sysfs, where a slash stays and would make a folder. */
const plain = (text: string): string | undefined => (text.includes("/") ? undefined : spelled(text));

const untilNul = (bytes: Buffer): string => bytes.toString("latin1").split("\0", 1)[0] ?? "";

function ata(identify: Buffer): Identity {
  const words = Buffer.from(identify).swap16();
  const serial = untilNul(words.subarray(20, 40));
  const model = untilNul(words.subarray(54, 94));
  const wwn = words.toString("hex", 216, 224);
  // Without a serial the name is the model's, which a replacement or a second disk would have too.
  const name = serial.trim() && `ata-${spelled(model)}_${spelled(serial)}`;
  return { model, serial, ids: [wwn.startsWith("5") && `wwn-0x${wwn}`, name] };
}

const Designator = { vendorSpecific: 0, t10: 1, eui64: 2, naa: 3 };

/** The logical unit's designator that scsi_id picks from VPD page 0x83. */
function bestDesignator(page: Buffer): { type: number; id: string } | undefined {
  // A page that was cut short might lack the best designator.
  if (page.length < 4 || page[1] !== 0x83 || page.readUInt16BE(2) + 4 > page.length) return undefined;
  const found = [];
  for (let at = 4; at + 4 < page.length; at += 4 + page.readUInt8(at + 3)) {
    const codeSet = page.readUInt8(at) & 0x0f;
    const type = page.readUInt8(at + 1) & 0x3f;
    if (type > Designator.naa || (codeSet !== 1 && codeSet !== 2)) continue;
    const bytes = page.subarray(at + 4, at + 4 + page.readUInt8(at + 3));
    const format = type === Designator.naa ? [5, 6].indexOf(page.readUInt8(at + 4) >> 4) + 1 : 0;
    const id = codeSet === 1 ? bytes.toString("hex") : untilNul(bytes);
    found.push({ type, id, rank: type * 100 + format * 10 - codeSet });
  }
  return found.sort((a, b) => b.rank - a.rank)[0];
}

function scsi(disk: Entry): Identity {
  const [vendor, model] = [disk.raw("device/vendor"), disk.raw("device/model")];
  const serial = untilNul(disk.bytes("device/vpd_pg80").subarray(4));
  const best = bestDesignator(disk.bytes("device/vpd_pg83"));
  if (!best?.id.trim()) return { model, serial, ids: [] };
  const wwn = best.type === Designator.naa && `wwn-0x${best.id}`;
  const prefix = best.type === Designator.vendorSpecific ? vendor.padEnd(8) + model.padEnd(16) : "";
  // udev asks an ATA disk itself, so what its translator says may not be what udev hears.
  const name = vendor.trim() !== "ATA" && `scsi-${spelled(`${best.type}${prefix}${best.id}`)}`;
  return { model, serial, ids: [wwn, name] };
}

function usb(disk: Entry): Identity {
  const [vendor, model, serial] = [disk.raw("device/vendor"), disk.raw("device/model"), disk.raw("usb/serial")];
  const unit = /^scsi \d+:\d+:(\d+:\d+)/.exec(disk.raw("parents"))?.[1];
  const speaksScsi = ["02", "06"].includes(disk.raw("usb/bInterfaceSubClass"));
  const named = speaksScsi && vendor.trim() && model.trim() && serial.trim() && !/[^ -~]|,/.test(serial);
  return {
    model,
    serial,
    ids: [named && unit && `usb-${spelled(vendor)}_${spelled(model)}_${spelled(serial)}-${unit}`],
  };
}

function nvme(disk: Entry): Identity {
  const [model, serial, nsid] = [disk.raw("device/model"), disk.raw("device/serial"), disk.number("nsid")];
  const wwid = plain(disk.raw("wwid"));
  // Here alone, udev keeps leading spaces and doesn't join a run of them.
  const [modelPart, serialPart] = [model, serial].map((text) => plain(text.trimEnd().replace(/\s/g, "_")));
  const name = modelPart && serialPart && `nvme-${modelPart}_${serialPart}`;
  const ids = [wwid && `nvme-${wwid}`, name, name && nsid !== undefined && `${name}_${nsid}`];
  // The kernel makes up a long "nvme." id for a namespace that has none of its own.
  return { model, serial, ids: wwid?.startsWith("nvme.") ? [...ids.slice(1), ids[0]] : ids };
}

export function identityOf(name: string, disk: Entry): Identity {
  if (name.startsWith("nvme")) return nvme(disk);
  if (name.startsWith("vd")) {
    const serial = disk.raw("serial");
    const id = plain(serial);
    return { serial, ids: [id && `virtio-${id}`] };
  }
  if (name.startsWith("mmcblk")) {
    const [model, serial] = [disk.raw("device/name"), disk.raw("device/serial")];
    const [modelPart, serialPart] = [plain(model), plain(serial)];
    return {
      model,
      serial,
      ids: [/^mmcblk\d$/.test(name) && modelPart && serialPart && `mmc-${modelPart}_${serialPart}`],
    };
  }
  if (disk.has("usb")) return usb(disk);
  const identify = disk.bytes("device/vpd_pg89");
  return disk.text("device/vendor") === "ATA" && identify.length === 224 ? ata(identify) : scsi(disk);
}
