export const SECTOR = 2048;

/** Bytes that can be read at any position. The count is short only at the end. */
export interface Image {
  readonly size: number;
  read(target: Buffer, position: number): Promise<number>;
}

/** A run of the image's bytes. */
export interface Extent {
  readonly start: number;
  readonly size: number;
}

/** The image is damaged, or of a kind that isn't read. The message is a sentence about "it". */
export class IsoError extends Error {}

export const damaged = (what: string): IsoError => new IsoError(`it is damaged: ${what}`);

export function checkInside(image: Image, { start, size }: Extent, what: string): void {
  if (size > 0 && start + size > image.size)
    throw new IsoError(`it is cut short or damaged: ${what} ends at byte ${start + size}, and it has ${image.size}`);
}

export async function readExtent(image: Image, extent: Extent, what: string): Promise<Buffer> {
  checkInside(image, extent, what);
  const bytes = Buffer.alloc(extent.size);
  if ((await image.read(bytes, extent.start)) < extent.size) throw new IsoError("it shrank while it was being read");
  return bytes;
}
