export interface CpioMember {
  readonly inode: number;
  readonly mode: number;
  readonly size: number;
  readonly device?: readonly [major: number, minor: number];
}

/** What precedes a member's bytes in a "newc" archive. It is root's and dated 1970, so the same input gives the same bytes. */
export function cpioHeader(path: string, { inode, mode, size, device = [0, 0] }: CpioMember): Buffer {
  const name = Buffer.from(`${path}\0`);
  const fields = [inode, mode, 0, 0, 1, 0, size, 0, 0, ...device, name.length, 0];
  const header = Buffer.from(`070701${fields.map((field) => field.toString(16).padStart(8, "0")).join("")}`);
  return Buffer.concat([header, name, Buffer.alloc(-(header.length + name.length) & 3)]);
}
