import { posix } from "node:path";
import type { Content } from "../assets/content.js";
import type { AssetFolder } from "../assets/folder.js";
import { kernelFinished, kernelStarting, type Access } from "../fleet/netboot/downloads.js";
import type { RenderedStep } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { ASSETS_PATH } from "../fleet/render/urls.js";
import { DISCOVERY } from "../fleet/rules/discovery.js";
import { isUrl } from "../resources/fields.js";
import { missing, type Delivery } from "./delivery.js";
import { grubObstacle } from "./grub.js";

/** Linux takes 2,047 on x86 and arm64, and a loader adds paths of its own: PXELINUX's are the longest, at about 110. */
const MAX_ARGUMENT_BYTES = 1900;

/** An image's own name, with nothing in it that a boot loader might interpret. */
export function imageName(source: string): string {
  return posix.basename(source.replace(/\?.*/, "")).replace(/[^\w.-]|^-/g, "_") || "image";
}

/** The names by which iPXE knows a step's initrds. Its EFI file system ignores letter case. */
export function initrdNames({ initrd }: RenderedStep): string[] {
  const taken = new Set<string>();
  return initrd.map((source, index) => {
    let name = imageName(source);
    while (taken.has(name.toLowerCase())) name = `${index}-${name}`;
    taken.add(name.toLowerCase());
    return name;
  });
}

/** Linux would lose the end of a longer line without a word, and an installer might then go by its defaults. */
function commandLineObstacle(rendered: RenderedStep): string | undefined {
  const bytes = Buffer.byteLength([...initrdNames(rendered).map((name) => `initrd=${name}`), rendered.args].join(" "));
  if (bytes <= MAX_ARGUMENT_BYTES) return undefined;
  return `BootProfile "${rendered.profile}" has ${bytes} bytes of kernel arguments, over the limit of ${MAX_ARGUMENT_BYTES}`;
}

export const imageUrl = (server: string, source: string): string =>
  isUrl(source) ? source : `${server}${ASSETS_PATH}/${source.split("/").map(encodeURIComponent).join("/")}`;

/** Where a step's files are looked for. With `builds`, a machine has come for them, so a missing discovery OS is built. */
interface Source {
  readonly assets: AssetFolder;
  readonly registry: Pick<Registry, "discoveryBuilds">;
  readonly builds?: boolean;
}

async function absence({ assets, registry, builds }: Source, path: string): Promise<string | undefined> {
  if (await assets.has(path)) return undefined;
  const lacking = `${path} isn't in the assets folder, ${assets.root}`;
  const [folder, arch = ""] = path.split("/");
  if (folder !== DISCOVERY) return `${lacking} (for an Asset, \`bootsmith get assets\` shows the download)`;
  if (builds) registry.discoveryBuilds.request(arch);
  const remedy = `\`bootsmith discovery build --arch ${arch} --assets DIR\` builds it`;
  return registry.discoveryBuilds.status(arch)?.message ?? `${lacking} (${remedy})`;
}

/** Why the agent can't begin the step's task. */
export async function taskObstacle(from: Source, { task }: RenderedStep): Promise<string | undefined> {
  return task?.do === "writeImage" && !isUrl(task.image) ? absence(from, task.image) : undefined;
}

/** Why `loader` can't load a step's kernel and initrds. Only iPXE can fetch them from elsewhere. */
export async function imageObstacle(from: Source, rendered: RenderedStep, loader: string): Promise<string | undefined> {
  const { profile, kernel, initrd } = rendered;
  if (kernel === undefined) return `BootProfile "${profile}" has no kernel for this machine's architecture`;
  for (const source of [kernel, ...initrd]) {
    if (!isUrl(source)) {
      const reason = await absence(from, source);
      if (reason) return reason;
    } else if (loader !== "iPXE") {
      return `${loader} loads files only from this server, and BootProfile "${profile}" has a URL: make it an Asset`;
    }
  }
  const altered = loader === "GRUB" ? grubObstacle(rendered.args) : undefined;
  return altered ?? commandLineObstacle(rendered) ?? taskObstacle(from, rendered);
}

/** A Run's kernel, whose transfer moves the Run on. */
export function kernelDelivery(registry: Registry, access: Access, content: Content | undefined): Delivery {
  if (!content) return missing();
  const finished = (whole: boolean): void => {
    kernelFinished(registry, access, whole).catch((error: unknown) => {
      const message = `the end of a kernel's transfer wasn't recorded: ${(error as Error).message}`;
      registry.events.emit({ type: "error", level: "warn", run: access.run.id, message });
    });
  };
  return { kind: "content", content, starting: () => kernelStarting(registry, access), finished };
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

/** All of a step's initrds as one file, since U-Boot takes no more. */
export async function openInitrd(assets: AssetFolder, { initrd }: RenderedStep): Promise<Content | undefined> {
  const opened = await Promise.allSettled(initrd.map((path) => assets.open(path)));
  const parts = opened.flatMap((result) => (result.status === "fulfilled" ? (result.value ?? []) : []));
  if (parts.length === initrd.length) return parts.length > 1 ? endToEnd(parts) : parts[0];
  await endToEnd(parts).close();
  return undefined;
}
