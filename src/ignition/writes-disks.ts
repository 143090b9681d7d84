import { gunzipSync } from "node:zlib";
import { decodeDataUrl } from "./data-url.js";

const MAX_DEPTH = 8;
const MAX_BYTES = 2 ** 24;

interface Resource {
  readonly source?: string | null;
  readonly compression?: string | null;
}

interface Config {
  readonly ignition?: { readonly config?: { readonly merge?: Resource[]; readonly replace?: Resource } };
  readonly storage?: Partial<Record<"disks" | "raid" | "luks" | "filesystems", { readonly format?: string | null }[]>>;
}

function writes(json: string, isJudged: (url: string) => boolean, depth: number): boolean {
  const { ignition, storage } = JSON.parse(json) as Config;
  if (storage?.disks?.length || storage?.raid?.length || storage?.luks?.length) return true;
  // Even without wipeFilesystem, Ignition formats a device on which it finds no file system.
  if (storage?.filesystems?.some(({ format }) => format)) return true;
  return [...(ignition?.config?.merge ?? []), ignition?.config?.replace ?? {}].some(({ source, compression }) => {
    if (!source || isJudged(source)) return false;
    const bytes = depth < MAX_DEPTH ? decodeDataUrl(source) : undefined;
    if (!bytes) return true;
    return writes(String(compression ? gunzipSync(bytes, { maxOutputLength: MAX_BYTES }) : bytes), isJudged, depth + 1);
  });
}

/**
 * Whether an Ignition config partitions or formats, by itself or by one that it merges. A merged config that can't be
 * read from here may, unless the caller judges that URL's config by itself.
 */
export function configWritesDisks(json: string, isJudged: (url: string) => boolean): boolean {
  if (!/"(disks|raid|luks|filesystems|merge|replace)"/.test(json)) return false;
  try {
    return writes(json, isJudged, 0);
  } catch {
    return true;
  }
}
