import { mkdir, open, rename, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";

/** Waits until a file, or a folder's list of names, is on disk. */
export async function fsync(path: string): Promise<void> {
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}

/** Writes a file so that after a power cut it is either the old one or the whole new one. */
export async function writeDurably(path: string, content: string | Uint8Array): Promise<void> {
  const draft = join(dirname(path), `.${basename(path)}.new`);
  await mkdir(dirname(path), { recursive: true });
  await writeFile(draft, content, { flush: true });
  await rename(draft, path);
  await fsync(dirname(path));
}
