// Joins the downloads of operating systems to the site that needs them.
import type { AssetFolder } from "../assets/folder.js";
import { runs, runSecrets } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import type { Catalog } from "../fleet/rules/catalog.js";
import { PI_SYSTEM } from "../fleet/rules/discovery.js";
import type { Config } from "../resources/config.js";
import { architecturesOf } from "../resources/operating-system.js";
import { disklessOf, systemsIn } from "../resources/steps.js";
import { SystemKeeper } from "../systems/keeper.js";

const namedIn = ({ workflows }: Catalog): ReturnType<typeof systemsIn> => [...workflows.values()].flatMap(systemsIn);

const rootsIn = ({ workflows }: Catalog): ReturnType<typeof systemsIn> =>
  [...workflows.values()].flatMap(({ steps }) => steps.flatMap((step) => disklessOf(step) ?? []));

/** The versions that steps pin, and those of Runs that are under way, each of which has a deadline. */
function versionsInUse(registry: Registry): Set<string> {
  const { db } = registry;
  const planned = [...db.list(runs, { index: "due" })].flatMap(({ id, ended }) =>
    ended === undefined ? (db.get(runSecrets, id)?.plan.systems ?? []) : [],
  );
  return new Set([
    ...registry.diskless.imagesInUse(),
    ...namedIn(registry.catalog(db)).flatMap(({ version }) => version ?? []),
    ...planned.flatMap(({ release }) => (release ? [release.version, release.image?.id ?? []].flat() : [])),
  ]);
}

export async function startSystems(registry: Registry, assets: AssetFolder, config: Config): Promise<SystemKeeper> {
  const { events, clock, db } = registry;
  const entries = (): ReturnType<Catalog["systems"]> => registry.catalog(db).systems();
  const keeper = await SystemKeeper.start({
    assets,
    config,
    events,
    clock,
    entries,
    inUse: () => versionsInUse(registry),
  });
  registry.releases = keeper;
  return keeper;
}

/**
 * Returns a function to call often. It starts the downloads for each newly applied site, so that no machine waits for
 * them.
 */
export function prefetcher(registry: Registry): () => void {
  let known: Catalog | undefined;
  let piRoots: ReturnType<typeof systemsIn> = [];
  /**
   * Starts a diskless Pi's initrd in advance, since a Pi 3 asks only once. False while the image is still downloading.
   */
  const startsInitrd = (catalog: Catalog, version: string | undefined): boolean => {
    const os = catalog.system(PI_SYSTEM);
    const status = os && registry.releases.request(os, "arm64", version);
    if (status?.state === "Ready" && status.release.image) registry.diskless.awaited(status.release.image.id, "rpi");
    return status?.state !== "Preparing";
  };
  return () => {
    const catalog = registry.catalog(registry.db);
    for (const { os: name, version } of catalog === known ? [] : namedIn(catalog)) {
      const os = catalog.system(name);
      const [arch] = os ? architecturesOf(os) : [];
      if (os && arch) registry.releases.request(os, arch, version);
    }
    if (catalog !== known) piRoots = rootsIn(catalog).filter(({ os }) => os === PI_SYSTEM);
    piRoots = piRoots.filter(({ version }) => !startsInitrd(catalog, version));
    known = catalog;
  };
}
