declare module "ext2fs" {
  import type { Disk } from "file-disk";

  export function withMountedDisk<R>(
    disk: Disk,
    offset: number,
    use: (fs: typeof import("node:fs")) => Promise<R>,
  ): Promise<R>;
}
