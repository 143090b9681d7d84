import type { AssetFolder } from "../assets/folder.js";
import { definitionNeedingDiscovery } from "../discovery/need.js";
import type { Catalog } from "../fleet/rules/catalog.js";
import { DISCOVERY, discoveryProfile, type DiscoveryBuilds } from "../fleet/rules/discovery.js";
import type { NetworkConfig } from "../resources/config.js";
import { sourceOf } from "../resources/boot-profile.js";
import { isUrl } from "../resources/fields.js";
import { titleOf, type BootProfile } from "../resources/kinds.js";
import { filesOf } from "../resources/references.js";
import type { Finding } from "../resources/server-status.js";
import { neededLoaders } from "./boot-file.js";
import { packagedLoaders, type Loaders } from "./loaders.js";

/** What a daemon that isn't started yet would fetch for itself. */
interface Plans {
  readonly buildsDiscoveryOs: boolean;
  readonly downloadsLoaders: boolean;
}

/** A running daemon's builds, or else its plans. */
type Builds = DiscoveryBuilds | Plans;

type Networks = readonly Pick<NetworkConfig, "loader">[];

const imagesOf = ({ kernel, initrd = [] }: Pick<BootProfile, "kernel" | "initrd"> = {}): string[] =>
  [kernel ?? [], initrd]
    .flat()
    .map(sourceOf)
    .filter((source) => !isUrl(source));

async function lacking(assets: AssetFolder, paths: readonly string[]): Promise<string[]> {
  const there = await Promise.all(paths.map((path) => assets.has(path).catch(() => false)));
  return paths.filter((_path, index) => !there[index]);
}

async function checkLoaders(
  loaders: Loaders,
  catalog: Catalog,
  networks: Networks,
  builds: Builds,
): Promise<Finding[]> {
  const { x86, arm64 } = await neededLoaders(
    loaders,
    catalog,
    networks.map(({ loader }) => loader),
  );
  const forMachines = packagedLoaders().flatMap(({ name }) => (loaders.downloads?.status(name) ? name : []));
  const names = [...new Set([...x86, ...arm64, ...forMachines])];
  const findings = (await loaders.lacking(names)).map((name): Finding => {
    const note = (message: string): Finding => ({ check: "loaders", result: "note", message });
    if ("downloadsLoaders" in builds && builds.downloadsLoaders)
      return note(`the boot loader ${name} is missing: the daemon downloads it when it starts`);
    // A site that was applied a moment ago may not have been reviewed yet.
    if (!forMachines.includes(name)) loaders.downloads?.request(name);
    if (loaders.downloads?.status(name)?.state === "Downloading") return note(loaders.remedy(name));
    // A profile for arm64 may be meant for U-Boot, which needs no loader.
    if (arm64.includes(name)) return note(`for arm64 UEFI, ${loaders.remedy(name)}`);
    return { check: "loaders", result: x86.includes(name) ? "problem" : "note", message: loaders.remedy(name) };
  });
  return findings.length > 0 ? findings : [{ check: "loaders", result: "ok", message: `found ${names.join(", ")}` }];
}

async function checkAssets(assets: AssetFolder, { definitions }: Catalog): Promise<Finding[]> {
  const downloads = new Map(
    definitions.flatMap((one) => (one.kind === "Asset" ? [[one.path, one.name] as const] : [])),
  );
  const users = new Map<string, string>();
  for (const resource of definitions) for (const [, path] of filesOf(resource)) users.set(path, titleOf(resource));
  const missing = await lacking(assets, [...users.keys()]);
  const faults = await Promise.all(missing.map((path) => assets.faultOf(path)));
  const findings = missing.map((path, index): Finding => {
    const fault = faults[index];
    if (fault) return { check: "assets", result: "problem", message: fault };
    const about = `${path}, which ${users.get(path) ?? ""} needs, isn't in ${assets.root}`;
    // A path may go through an ISO.
    const asset = [...downloads].find(([file]) => `${path}/`.startsWith(`${file}/`))?.[1];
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

async function checkDiscovery(assets: AssetFolder, catalog: Catalog, builds: Builds): Promise<Finding[]> {
  const finding = (result: Finding["result"], message: string): Finding => ({ check: "discovery", result, message });
  const profile = discoveryProfile(catalog);
  if (catalog.profiles.has(DISCOVERY))
    return [finding("ok", `${titleOf(profile)} takes the place of the built-in discovery OS`)];

  const findings: Finding[] = [];
  const built: string[] = [];
  const images = Object.entries(profile.arch ?? {}).map(([arch, fields]) => [arch, imagesOf(fields)] as const);
  for (const [arch, files] of [...images, ["rpi", [`${DISCOVERY}/rpi/config.txt`]] as const]) {
    const build = "status" in builds ? builds.status(arch) : undefined;
    if ((await lacking(assets, [...files])).length === 0) built.push(arch);
    else if (build) findings.push(finding(build.state === "Failed" ? "problem" : "note", build.message));
  }
  if (built.length > 0) findings.unshift(finding("ok", `the discovery OS is built for ${built.join(" and ")}`));
  if (findings.length > 0) return findings;

  const user = definitionNeedingDiscovery(catalog);
  if (!user) return [finding("note", "the discovery OS is missing, and nothing needs it yet")];
  const missing = `the discovery OS, which ${titleOf(user)} needs, is missing`;
  if ("buildsDiscoveryOs" in builds && builds.buildsDiscoveryOs)
    return [finding("note", `${missing}: the daemon builds it when it starts`)];
  const remedy = `\`bootsmith discovery build --assets ${assets.root}\` builds it`;
  return [finding("problem", `${missing}: ${remedy}`)];
}

/** Whether the files are there that these resources would have machines ask for. */
export async function checkFiles(
  assets: AssetFolder,
  loaders: Loaders,
  catalog: Catalog,
  networks: Networks,
  builds: Builds,
): Promise<Finding[]> {
  return [
    ...(await checkLoaders(loaders, catalog, networks, builds)),
    ...(await checkAssets(assets, catalog)),
    ...(await checkDiscovery(assets, catalog, builds)),
  ];
}
