// The fields that follow a directory record's name: IEEE P1281 (SUSP) frames them, and P1282 (Rock Ridge) defines them.
import { damaged, type Extent } from "./iso9660-image.js";

/** Linux follows no more continuation areas for one record. */
const MAX_AREAS = 32;
const HEADER = 4;
/** For each field that is read, the fewest bytes that follow its header. */
const LEAST_BYTES: Partial<Record<string, number>> = { CE: 24, CL: 8, NM: 1, PX: 8, SL: 1 };
const COMPONENT = { continues: 1, current: 2, parent: 4, root: 8 };
const [FILE_TYPE, REGULAR_FILE] = [0o170000, 0o100000];

export interface RockRidge {
  name?: string;
  /** A symlink's target. */
  target?: string;
  /** The block of the directory that this record stands for, which was moved to keep the tree eight levels deep. */
  childBlock?: number;
  /** The record of such a directory in the place that it was moved to. */
  relocated?: boolean;
  /** PX says that it is no regular file. */
  special?: boolean;
  /** How the contents are stored, if not as they are. */
  encoding?: "compressed with zisofs" | "a sparse file";
}

function* fieldsOf(area: Buffer): Generator<[signature: string, data: Buffer]> {
  for (let at = 0; at + HEADER <= area.length;) {
    const [signature, length] = [area.toString("latin1", at, at + 2), area.readUInt8(at + 2)];
    if (length < HEADER || signature === "ST") return;
    if (at + length > area.length || length - HEADER < (LEAST_BYTES[signature] ?? 0))
      throw damaged("a Rock Ridge field has the wrong length");
    yield [signature, area.subarray(at + HEADER, at + length)];
    at += length;
  }
}

/** From the root's own record: the bytes to skip in every other record. Undefined if there is no Rock Ridge. */
export function rockRidgeOffset(area: Buffer): number | undefined {
  if (area.length < 7 || area.toString("latin1", 0, 2) !== "SP" || area.readUInt16BE(4) !== 0xbeef) return undefined;
  const isUsed = [...fieldsOf(area)].some(([signature]) => ["RR", "PX", "ER", "CE"].includes(signature));
  return isUsed ? area.readUInt8(6) : undefined;
}

/** `components` is the SL fields end to end. One component may go on in the next, even inside a character. */
function targetOf(components: Buffer): string {
  const parts: Buffer[] = [];
  for (let at = 0; at < components.length;) {
    const flags = components.readUInt8(at);
    const end = at + 2 + (components[at + 1] ?? 0);
    if (end > components.length) throw damaged("a symlink's target has the wrong length");
    if (flags & COMPONENT.root) parts.push(Buffer.from("/"));
    else {
      if (flags & (COMPONENT.current | COMPONENT.parent))
        parts.push(Buffer.from(flags & COMPONENT.parent ? ".." : "."));
      else parts.push(components.subarray(at + 2, end));
      if (!(flags & COMPONENT.continues) && end < components.length) parts.push(Buffer.from("/"));
    }
    at = end;
  }
  return Buffer.concat(parts).toString();
}

export async function readRockRidge(
  first: Buffer,
  blockSize: number,
  readArea: (extent: Extent) => Promise<Buffer>,
): Promise<RockRidge> {
  const found: RockRidge = {};
  const name: Buffer[] = [];
  const link: Buffer[] = [];
  for (let area = first, areas = 0; ; areas++) {
    let next: Extent | undefined;
    for (const [signature, data] of fieldsOf(area)) {
      if (signature === "NM") name.push(data.subarray(1));
      else if (signature === "SL") link.push(data.subarray(1));
      else if (signature === "CL") found.childBlock = data.readUInt32LE();
      else if (signature === "RE") found.relocated = true;
      else if (signature === "PX") found.special = (data.readUInt32LE() & FILE_TYPE) !== REGULAR_FILE;
      else if (signature === "ZF" || signature === "Z2") found.encoding = "compressed with zisofs";
      else if (signature === "SF") found.encoding = "a sparse file";
      else if (signature === "CE")
        next = { start: data.readUInt32LE(0) * blockSize + data.readUInt32LE(8), size: data.readUInt32LE(16) };
    }
    if (!next) break;
    if (areas === MAX_AREAS) throw damaged("a record's Rock Ridge fields never end");
    area = await readArea(next);
  }
  if (name.length > 0) found.name = Buffer.concat(name).toString();
  if (link.length > 0) found.target = targetOf(Buffer.concat(link));
  return found;
}
