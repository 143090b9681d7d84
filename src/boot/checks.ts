import type { AssetFolder } from "../assets/folder.js";
import { definitionNeedingDiscovery } from "../discovery/need.js";
import type { Catalog } from "../fleet/rules/catalog.js";
import { DISCOVERY, discoveryProfile, type DiscoveryBuilds } from "../fleet/rules/discovery.js";
import { isUrl } from "../resources/fields.js";
import { titleOf, type BootProfile } from "../resources/kinds.js";
import { filesOf } from "../resources/references.js";
import type { Finding } from "../resources/status.js";
import { x64Ipxe } from "./boot-file.js";
import type { LoaderName, Loaders } from "./loaders.js";

const CHAINS: Record<string, readonly LoaderName[] | undefined> = {
  "ipxe-snp": ["snponly.efi"],
  "ipxe-native": ["ipxe.efi"],
  grub: ["shimx64.efi", "grubx64.efi"],
  pxelinux: ["pxelinux.0", "ldlinux.c32"],
};

const imagesOf = ({ kernel, initrd = [] }: Pick<BootProfile, "kernel" | "initrd"> = {}): string[] =>
  [kernel ?? [], initrd].flat().filter((source) => !isUrl(source));

async function lacking(assets: AssetFolder, paths: readonly string[]): Promise<string[]> {
  const there = await Promise.all(paths.map((path) => assets.has(path).catch(() => false)));
  return paths.filter((_path, index) => !there[index]);
}

/** `chosen` are the loaders that networks ask for. */
async function checkLoaders(loaders: Loaders, catalog: Catalog, chosen: readonly string[]): Promise<Finding[]> {
  const kinds = [...chosen, ...catalog.enabled.flatMap(({ loader }) => loader ?? [])];
  const usual: LoaderName[] = ["undionly.kpxe", await x64Ipxe(loaders)];
  const names = [...new Set([...usual, ...kinds.flatMap((kind) => CHAINS[kind] ?? [])])];
  const forArm = [...catalog.profiles.values()].some(({ arch }) => arch?.arm64);
  const problems: Finding[] = [];
  for (const name of names)
    if (!(await loaders.has(name)))
      problems.push({ check: "loaders", result: "problem", message: loaders.remedy(name) });
  if (forArm && !(await loaders.has("ipxe-arm64.efi")) && !(await loaders.has("grubaa64.efi")))
    problems.push({ check: "loaders", result: "note", message: `for arm64 UEFI, ${loaders.remedy("grubaa64.efi")}` });
  return problems.length > 0 ? problems : [{ check: "loaders", result: "ok", message: `found ${names.join(", ")}` }];
}

async function checkAssets(assets: AssetFolder, { definitions }: Catalog): Promise<Finding[]> {
  const downloads = new Map(
    definitions.flatMap((one) => (one.kind === "Asset" ? [[one.path, one.name] as const] : [])),
  );
  const users = new Map<string, string>();
  for (const resource of definitions) for (const [, path] of filesOf(resource)) users.set(path, titleOf(resource));
  const findings = (await lacking(assets, [...users.keys()])).map((path): Finding => {
    const about = `${path}, which ${users.get(path) ?? ""} needs, isn't in ${assets.root}`;
    const asset = downloads.get(path);
    return asset === undefined
      ? { check: "assets", result: "problem", message: `${about}. Put it there, or add an Asset that downloads it` }
      : {
          check: "assets",
          result: "note",
          message: `${about} yet. \`bootsmith get asset ${asset}\` shows its download`,
        };
  });
  if (findings.length > 0) return findings;
  return users.size > 0
    ? [{ check: "assets", result: "ok", message: `every file that the resources name is in ${assets.root}` }]
    : [{ check: "assets", result: "note", message: "no resource names a file, so none was looked for" }];
}

/** A running daemon's builds, or for one that isn't started yet, whether it could build the discovery OS. */
type Builds = DiscoveryBuilds | { readonly atStart: boolean };

async function checkDiscovery(assets: AssetFolder, catalog: Catalog, builds: Builds): Promise<Finding[]> {
  const finding = (result: Finding["result"], message: string): Finding => ({ check: "discovery", result, message });
  const profile = discoveryProfile(catalog);
  if (catalog.profiles.has(DISCOVERY))
    return [finding("ok", `${titleOf(profile)} takes the place of the built-in discovery OS`)];

  const findings: Finding[] = [];
  const built: string[] = [];
  for (const [arch, fields] of Object.entries(profile.arch ?? {})) {
    const build = "status" in builds ? builds.status(arch) : undefined;
    if ((await lacking(assets, imagesOf(fields))).length === 0) built.push(arch);
    else if (build) findings.push(finding(build.state === "Failed" ? "problem" : "note", build.message));
  }
  if (built.length > 0) findings.unshift(finding("ok", `the discovery OS is built for ${built.join(" and ")}`));
  if (findings.length > 0) return findings;

  const user = definitionNeedingDiscovery(catalog);
  if (!user) return [finding("note", "the discovery OS is missing, and nothing needs it yet")];
  const missing = `the discovery OS, which ${titleOf(user)} needs, is missing`;
  if ("atStart" in builds && builds.atStart)
    return [finding("note", `${missing}: the daemon builds it when it starts`)];
  const remedy = `\`bootsmith discovery build --assets ${assets.root}\` builds it, on Debian or Ubuntu`;
  return [finding("problem", `${missing}: ${remedy}`)];
}

/** Whether the files are there that these resources would have machines ask for. */
export async function checkFiles(
  assets: AssetFolder,
  loaders: Loaders,
  catalog: Catalog,
  networks: readonly { loader: string }[],
  builds: Builds,
): Promise<Finding[]> {
  const chosen = networks.map(({ loader }) => loader);
  return [
    ...(await checkLoaders(loaders, catalog, chosen)),
    ...(await checkAssets(assets, catalog)),
    ...(await checkDiscovery(assets, catalog, builds)),
  ];
}
