// The disk that an `install` step is to leave: the image, with a partition table for that disk and the machine's config.
import type { Content } from "../assets/content.js";
import { fatVolume } from "../disk/fat.js";
import { fatPartitionsOf, type FatFiles } from "../disk/fat-files.js";
import { layOut, MIB, readLayout, writesOf, type Layout, type Seed, type Write } from "../disk/layout.js";
import { hasBootCode, readPartitionTable, UnusableImage, type Partition } from "../disk/partition-table.js";
import type { ImageCheck } from "../fleet/netboot/reports.js";
import type { RenderedStep } from "../fleet/records/index.js";
import { INSTALL_IGNITION, NOCLOUD } from "../fleet/render/urls.js";

/** The unpacked images of releases. `extents` are the runs of bytes that aren't zero. */
export interface Images {
  openImage(
    id: string,
  ): Promise<{ content: Content; extents: readonly { offset: number; length: number }[] } | undefined>;
}

/** Where Ignition looks for its config, by the partition's name: on Fedora CoreOS, and on Flatcar. */
const IGNITION_FILES = new Map([
  ["boot", "ignition/config.ign"],
  ["OEM", "config.ign"],
]);

/** cloud-init finds its partition by the label. So does the Ignition of systems that have neither of the above. */
function seedOf({ files }: RenderedStep, sector: number): Seed {
  const ignition = files[INSTALL_IGNITION]?.body;
  if (ignition !== undefined)
    return {
      name: "ignition",
      bytes: fatVolume("ignition", { ignition: { "config.ign": Buffer.from(ignition) } }, sector),
    };
  const own = Object.entries(files).filter(([path]) => path.startsWith(NOCLOUD));
  const folder = Object.fromEntries(own.map(([path, { body }]) => [path.slice(NOCLOUD.length), Buffer.from(body)]));
  return { name: "CIDATA", bytes: fatVolume("CIDATA", folder, sector) };
}

/** A partition of the image's own that the config belongs in, and each file's place there by its path under the Run's URL. */
interface ConfigPartition {
  readonly start: number;
  readonly files: readonly (readonly [source: string, place: string])[];
}

/** An image that has a seed for cloud-init, as those for Raspberry Pis do, reads that one and no other. */
function configPartitionOf(
  { files }: RenderedStep,
  partitions: readonly Partition[],
  fats: readonly FatFiles[],
): ConfigPartition | undefined {
  if (INSTALL_IGNITION in files) {
    const { start, name = "" } = partitions.find((one) => IGNITION_FILES.has(one.name ?? "")) ?? {};
    return start === undefined ? undefined : { start, files: [[INSTALL_IGNITION, IGNITION_FILES.get(name) ?? ""]] };
  }
  const seeded = fats.find(({ names }) => names.has("user-data") || names.has("meta-data"));
  if (!seeded && fats.some(({ names }) => names.has("config.txt") && names.has("issue.txt")))
    throw new UnusableImage("it is a Raspberry Pi OS with no user-data file. Only Trixie and later have cloud-init");
  const paths = Object.keys(files).filter((path) => path.startsWith(NOCLOUD));
  return seeded && { start: seeded.partition.start, files: paths.map((path) => [path, path.slice(NOCLOUD.length)]) };
}

export class InstallDisk {
  /** In order. The first MiB, which makes a disk bootable, comes last. */
  readonly writes: readonly Write[];
  readonly #layout: Layout;
  readonly #sector: number;
  readonly #partitions: readonly Partition[];
  readonly #configPartition: ConfigPartition | undefined;

  private constructor(
    private readonly image: NonNullable<Awaited<ReturnType<Images["openImage"]>>>,
    private readonly head: Buffer,
    private readonly fats: readonly FatFiles[],
    rendered: RenderedStep,
    diskSize: number,
  ) {
    const table = readPartitionTable(head);
    const isIgnition = INSTALL_IGNITION in rendered.files;
    this.#sector = table.sector;
    this.#partitions = table.partitions;
    this.#configPartition = configPartitionOf(rendered, table.partitions, fats);
    const seed = this.#configPartition ? undefined : seedOf(rendered, table.sector);
    this.#layout = layOut(table, { imageSize: image.content.size, diskSize, seed, makesRoom: !isIgnition });
    this.writes = [...writesOf(this.#layout, image.extents), { start: 0, end: MIB, zero: false }];
  }

  /** Throws `UnusableImage` if there can be no such disk. Whoever opens it closes it. */
  static async open(images: Images, rendered: RenderedStep, diskSize: number): Promise<InstallDisk> {
    const image = await images.openImage(rendered.task?.do === "install" ? rendered.task.image : "");
    if (!image) throw new UnusableImage("it is no longer in the assets folder");
    try {
      const head = Buffer.alloc(MIB);
      await image.content.read(head, 0);
      const read = (target: Buffer, position: number): Promise<number> => image.content.read(target, position);
      const fats = await fatPartitionsOf(read, readPartitionTable(head).partitions);
      return new InstallDisk(image, head, fats, rendered, diskSize);
    } catch (error) {
      await image.content.close();
      throw error;
    }
  }

  /** Why it wouldn't boot from a disk with such sectors, or on such firmware. */
  unbootable(sectorSize: number, firmware: string | undefined): string | undefined {
    if (sectorSize !== this.#sector)
      return `it is for sectors of ${this.#sector} bytes, and the disk's have ${sectorSize}`;
    if (firmware === "bios" && !hasBootCode(this.head))
      return "it boots only by UEFI, and the machine netbooted by BIOS";
    if (firmware === "uefi" && !this.#partitions.some(({ role }) => role === "esp"))
      return "it has no EFI system partition, and the machine netbooted by UEFI";
    if (firmware === "rpi" && !this.fats.some(({ names }) => names.has("config.txt")))
      return "it has no FAT partition with a config.txt, and the machine is a Raspberry Pi";
    return undefined;
  }

  /** The agent's instructions, one a line. */
  get plan(): string {
    const lines = this.writes.map(({ start, end, zero }) => `${zero ? "zero" : "copy"} ${start} ${end - start}`);
    const { start = 0, files = [] } = this.#configPartition ?? {};
    const config = files.map(([source, place]) => `file ${start} ${source} ${place}`);
    return [...lines.slice(0, -1), ...config, `start 0 ${MIB}`, "end"].join("\n");
  }

  /** Closing it closes the disk. */
  contentOf({ start, end }: Write): Content {
    const { content } = this.image;
    const read = async (target: Buffer, position: number): Promise<number> => {
      const part = target.subarray(0, Math.max(0, end - start - position));
      await readLayout(this.#layout, (into, at) => content.read(into, at), part, start + position);
      return part.length;
    };
    return { size: end - start, read, close: () => this.close() };
  }

  close(): Promise<void> {
    return this.image.content.close();
  }
}

export const imageCheckOf =
  (images: Images): ImageCheck =>
  async (rendered, { size = 0, sectorSize = 512, description }, firmware) => {
    const about = `the image of ${rendered.system?.os ?? ""} can't go on ${description}`;
    try {
      const disk = await InstallDisk.open(images, rendered, size);
      await disk.close();
      const why = disk.unbootable(sectorSize, firmware);
      return why && `${about}: ${why}`;
    } catch (error) {
      if (error instanceof UnusableImage) return `${about}: ${error.message}`;
      throw error;
    }
  };
