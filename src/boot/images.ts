import type { Content } from "../assets/content.js";
import type { AssetFolder } from "../assets/folder.js";
import { kernelFinished, kernelStarting, type RunAccess } from "../fleet/netboot/downloads.js";
import type { RenderedStep } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { assetUrl } from "../fleet/render/urls.js";
import { DISCOVERY, discoveryProfile } from "../fleet/rules/discovery.js";
import type { BootFacts } from "../net/client.js";
import { variantFor } from "../resources/boot-profile.js";
import { isUrl } from "../resources/fields.js";
import { missing, type Delivery } from "./delivery.js";
import { grubObstacle } from "./grub.js";
import { initrdNames, MAX_NAMED_BYTES } from "./initrds.js";

/** Linux takes 2,047 on x86 and arm64, and a loader adds paths of its own: PXELINUX's are the longest, at about 110. */
const MAX_ARGUMENT_BYTES = 1900;

/** Linux would lose the end of a longer line without a word, and an installer might then go by its defaults. */
function commandLineObstacle(rendered: RenderedStep): string | undefined {
  const bytes = Buffer.byteLength([...initrdNames(rendered).map((name) => `initrd=${name}`), rendered.args].join(" "));
  if (bytes <= MAX_ARGUMENT_BYTES) return undefined;
  return `BootProfile "${rendered.profile}" has ${bytes} bytes of kernel arguments, over the limit of ${MAX_ARGUMENT_BYTES}`;
}

export const imageUrl = (server: string, source: string): string => (isUrl(source) ? source : assetUrl(server, source));

/** Where a step's files are looked for. With `builds`, a machine has come for them, so a missing discovery OS is built. */
export interface Source {
  readonly assets: AssetFolder;
  readonly registry: Pick<Registry, "discoveryBuilds">;
  readonly builds?: boolean;
}

export async function whyMissing({ assets, registry, builds }: Source, path: string): Promise<string | undefined> {
  if (await assets.has(path)) return undefined;
  const fault = await assets.faultOf(path);
  if (fault) return fault;
  const lacking = `${path} isn't in the assets folder, ${assets.root}`;
  const [folder, platform = ""] = path.split("/");
  if (folder !== DISCOVERY) return `${lacking} (for an Asset, \`bootsmith get assets\` shows the download)`;
  if (builds) registry.discoveryBuilds.request(platform);
  const remedy =
    platform === "rpi"
      ? "the daemon builds it when a Pi needs it, unless `discovery.build` is false"
      : `\`bootsmith discovery build --arch ${platform} --assets DIR\` builds it`;
  return registry.discoveryBuilds.status(platform)?.message ?? `${lacking} (${remedy})`;
}

/** Why machines that boot this way can't be looked at yet. It starts the build that they lack. */
export async function whyNoDiscoveryOs(
  { assets, registry }: { assets: AssetFolder; registry: Registry },
  boot: BootFacts,
): Promise<string | undefined> {
  const { kernel = "", rpi } = variantFor(discoveryProfile(registry.catalog(registry.db), boot), boot);
  const path = rpi && boot.firmware === "rpi" ? `${rpi.firmware}/config.txt` : kernel;
  return path.startsWith(`${DISCOVERY}/`) ? whyMissing({ assets, registry, builds: true }, path) : undefined;
}

/** Why the agent can't begin the step's task. */
export async function taskObstacle(from: Source, { task }: RenderedStep): Promise<string | undefined> {
  return task?.do === "writeImage" && !isUrl(task.image) ? whyMissing(from, task.image) : undefined;
}

/** Why `loader` can't load a step's kernel and initrds. Only iPXE can fetch them from elsewhere. */
export async function imageObstacle(from: Source, rendered: RenderedStep, loader: string): Promise<string | undefined> {
  const { profile, kernel, initrd } = rendered;
  if (kernel === undefined) return `BootProfile "${profile}" has no kernel for this machine's architecture`;
  for (const source of [kernel, ...initrd]) {
    if (!isUrl(source)) {
      const reason = await whyMissing(from, source);
      if (reason) return reason;
    } else if (loader !== "iPXE") {
      return `${loader} loads files only from this server, and BootProfile "${profile}" has a URL: make it an Asset`;
    }
  }
  for (const source of initrd.filter((path, index) => rendered.fileNames?.[index] && !isUrl(path))) {
    const content = await from.assets.open(source);
    await content?.close();
    if ((content?.size ?? 0) > MAX_NAMED_BYTES) return `${source} is over 4 GiB, the most that a named initrd can hold`;
  }
  const altered = loader === "GRUB" ? grubObstacle(rendered.args) : undefined;
  return altered ?? commandLineObstacle(rendered) ?? taskObstacle(from, rendered);
}

/** A Run's kernel, whose transfer moves the Run on. */
export function kernelDelivery(registry: Registry, access: RunAccess, content: Content | undefined): Delivery {
  if (!content) return missing();
  const finished = (whole: boolean): void => {
    kernelFinished(registry, access, whole).catch((error: unknown) => {
      const message = `the end of a kernel's transfer wasn't recorded: ${(error as Error).message}`;
      registry.events.emit({ type: "error", level: "warn", run: access.run.id, message });
    });
  };
  return { kind: "content", content, starting: () => kernelStarting(registry, access), finished };
}
