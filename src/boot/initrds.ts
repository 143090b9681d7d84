// A step's initrds, as each loader takes them.
import { posix } from "node:path";
import { contentOf, type Content } from "../assets/content.js";
import type { AssetFolder } from "../assets/folder.js";
import { gzipped } from "../assets/gzipped.js";
import { cpioHeader } from "../disk/cpio.js";
import type { RenderedStep } from "../fleet/records/index.js";

/** An image's own name, with nothing in it that a boot loader might interpret. */
export function imageName(source: string): string {
  return posix.basename(source.replace(/\?.*/, "")).replace(/[^\w.-]|^-/g, "_") || "image";
}

/** The names by which iPXE knows a step's initrds. Its EFI file system ignores letter case. */
export function initrdNames({ initrd, fileNames = [] }: RenderedStep): string[] {
  const taken = new Set<string>();
  return initrd.map((source, index) => {
    let name = imageName(fileNames[index] || source);
    while (taken.has(name.toLowerCase())) name = `${index}-${name}`;
    taken.add(name.toLowerCase());
    return name;
  });
}

/** Linux reads initrds that lie end to end, each starting at a multiple of four bytes. */
function endToEnd(parts: readonly Content[]): Content {
  let size = 0;
  const placed = parts.map((part) => {
    const start = Math.ceil(size / 4) * 4;
    size = start + part.size;
    return { part, start };
  });
  return {
    size,
    async read(target, position) {
      const count = Math.max(0, Math.min(target.length, size - position));
      target.fill(0, 0, count);
      for (const { part, start } of placed) {
        const from = Math.max(start, position);
        const to = Math.min(start + part.size, position + count);
        if (from >= to) continue;
        const read = await part.read(target.subarray(from - position, to - position), from - start);
        if (read < to - from) throw new Error("an initrd shrank while it was being sent");
      }
      return count;
    },
    async close() {
      await Promise.all(parts.map((part) => part.close()));
    },
  };
}

/** A cpio header gives a file's size in 32 bits. */
export const MAX_NAMED_BYTES = 2 ** 32 - 1;

/** An archive of one file, which Linux unpacks to /NAME. Older iPXEs for UEFI, and the other loaders, can't make one. */
function archived(name: string, file: Content): Content {
  const header = (path: string, mode: number, size: number): Content =>
    contentOf(cpioHeader(path, { mode, size, inode: 0 }));
  // Under UEFI, Linux joins the initrds with no padding, and then finds a plain archive only at a multiple of four bytes.
  return gzipped(endToEnd([header(name, 0o100644, file.size), file, header("TRAILER!!!", 0, 0)]));
}

/** One of a step's initrds, or without `only` all of them as one file, since U-Boot takes no more. */
export async function openInitrd(
  assets: AssetFolder,
  { initrd, fileNames = [] }: RenderedStep,
  only?: number,
): Promise<Content | undefined> {
  const wanted = [...initrd.entries()].filter(([index]) => index === (only ?? index));
  const opened = await Promise.allSettled(
    wanted.map(async ([index, path]) => {
      const [content, name] = [await assets.open(path), fileNames[index]];
      return content && name ? archived(name, content) : content;
    }),
  );
  const parts = opened.flatMap((result) => (result.status === "fulfilled" ? (result.value ?? []) : []));
  if (parts.length === wanted.length) return parts.length > 1 ? endToEnd(parts) : parts[0];
  await endToEnd(parts).close();
  return undefined;
}
