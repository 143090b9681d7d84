import { randomUUID } from "node:crypto";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { AssetKeeper } from "../assets/asset-keeper.js";
import { FileCache } from "../assets/file-cache.js";
import { AssetFolder } from "../assets/folder.js";
import { Pins } from "../assets/pins.js";
import { x64Ipxe } from "../boot/boot-file.js";
import { BootService } from "../boot/boot-service.js";
import { LoaderDownloads } from "../boot/loader-downloads.js";
import { Loaders } from "../boot/loaders.js";
import { Timekeeper, type Clocks } from "../cluster/timekeeper.js";
import { DiscoveryBuilder } from "../discovery/builder.js";
import type { Source } from "../documents/documents.js";
import { formatProblem, Refusal } from "../documents/problems.js";
import { applySources } from "../fleet/apply/apply.js";
import { ClaimKeeper } from "../fleet/claims/keeper.js";
import { Leases } from "../fleet/leases/leases.js";
import { configuration } from "../fleet/records/index.js";
import { Registry } from "../fleet/registry.js";
import { loadVendors } from "../net/vendor.js";
import { PowerScheduler } from "../power/scheduler.js";
import type { Config } from "../resources/config.js";
import { describeLeftover } from "../resources/applied.js";
import type { ServerInfo } from "../resources/server-status.js";
import { StoreError, TooLarge } from "../store/contract.js";
import { Events } from "../telemetry/events.js";
import { EventWebhooks } from "../webhooks/events.js";
import { callWebhooks } from "../webhooks/providers.js";
import { openAdmin, type AdminListener } from "./admin.js";
import { describeFolder } from "./assets-guard.js";
import { openDataFolder } from "./data-folder.js";
import { DisklessService } from "./diskless.js";
import { describeEtcd } from "./etcd.js";
import { keepHistory } from "./history.js";
import { hostClocks } from "./host-clocks.js";
import { Interfaces, settingsOf } from "./interfaces.js";
import { GRACE_MS } from "./listeners.js";
import { reload } from "./reload.js";
import { sweep } from "./sweeper.js";
import { prefetcher, startSystems } from "./systems.js";
import { thisHost, type Host, type Topology } from "./topology.js";
import { version } from "./version.js";

const WATCH_MS = 500;

export interface DaemonOptions {
  readonly config: Config;
  readonly topology: Topology;
  /** Looks at the host's interfaces afresh. Without it, they are taken to stay as `topology` has them. */
  readonly host?: () => Host;
  readonly log: Logger;
  /** Resources to apply before the first packet is answered. */
  readonly site?: readonly Source[];
  /** The name of the site that `site` holds. */
  readonly siteName?: string;
  readonly clocks?: Clocks;
  /** Build the discovery OS when it is needed, which downloads packages. Default: false. */
  readonly buildsDiscoveryOs?: boolean;
  /** Download the boot loaders that are needed and missing. Default: false. */
  readonly downloadsLoaders?: boolean;
}

export interface Daemon {
  readonly info: ServerInfo;
  readonly adminUrl: string;
  readonly token: string;
  /** Applies those settings of a new config that need no restart. */
  reload(next: Config): Promise<void>;
  /** Finishes what is under way, for a few seconds at most, and closes everything. */
  close(): Promise<void>;
}

/** Logs the store and its number of machines, so that a daemon started in the wrong folder is noticed. */
function logStore({ data, store }: Config, { db, size }: Registry, log: Logger): void {
  const place = store.etcd ? `the prefix ${describeEtcd(store.etcd)}` : `the data folder ${resolve(data)}`;
  if (size > 0 || db.revision(configuration, "revision") !== undefined)
    return log.info("%s has %d %s", place, size, size === 1 ? "machine" : "machines");
  const remedy = store.etcd ? "check store.etcd" : "name its folder with --data";
  log.warn("%s is new, and has 0 machines. If Bootsmith has served this site before, stop it and %s", place, remedy);
}

async function warnOfGaps({ networks }: Config, loaders: Loaders, log: Logger): Promise<void> {
  if (!loaders.downloads)
    for (const name of await loaders.lacking(["undionly.kpxe", await x64Ipxe(loaders)]))
      log.warn("%s", loaders.remedy(name));
  for (const { mode, range, subnet, interface: name } of networks) {
    if (mode === "proxy" || range) continue;
    log.warn(
      "%s has no range, so only machines with a fixed address get one. Give it a range, or use proxy mode",
      subnet?.cidr ?? name,
    );
  }
}

async function applyAtStart(
  registry: Registry,
  sources: readonly Source[],
  site: string | undefined,
  log: Logger,
): Promise<void> {
  const { warnings, leftovers = [] } = await applySources(registry, sources, { site, by: { name: "serve --apply" } });
  for (const warning of warnings) log.warn("%s", formatProblem(warning));
  for (const leftover of leftovers) log.warn("%s", describeLeftover(leftover));
}

async function repeat(work: () => Promise<void> | void, stop: AbortSignal): Promise<void> {
  while (await sleep(WATCH_MS, true, { signal: stop }).catch(() => false)) await work();
}

/** Wires the parts together. If any can't start, those that did are closed, and nothing has been applied. */
export async function startDaemon({
  config,
  topology,
  host,
  log,
  site = [],
  siteName,
  clocks = hostClocks,
  buildsDiscoveryOs = false,
  downloadsLoaders = false,
}: DaemonOptions): Promise<Daemon> {
  const data = await openDataFolder(config.data, config.assets, config.store.etcd, log);
  const closers: (() => Promise<unknown>)[] = [];
  let closed: Promise<void> | undefined;
  let admin: AdminListener | undefined;
  const closeAll = async (): Promise<void> => {
    const deadline = performance.now() + GRACE_MS;
    await Promise.all(closers.map((closer) => closer()));
    // The admin API closes last, so that /healthz answers for as long as transfers go on.
    await admin?.close(Math.max(0, deadline - performance.now()));
    await data.close();
  };
  const close = (): Promise<void> => (closed ??= closeAll());
  try {
    const timekeeper = new Timekeeper(data.db, clocks);
    const { clock } = timekeeper;
    const settings = { enrollment: config.enrollment, limits: config.limits, ...settingsOf(topology) };
    const registry = new Registry(data.db, clock, new Events(log, clock), settings);
    closers.push(() => {
      registry.health.phase = "stopping";
      return Promise.resolve();
    });
    logStore(config, registry, log);
    const cache = new FileCache();
    const pins = new Pins(config.assets);
    const assets = new AssetFolder(config.assets, cache, pins, config.data);
    registry.hasAsset = (path) => assets.has(path).catch(() => false);
    // The keeper pins the stored checksums, so it is made before any port is open.
    const keeper = new AssetKeeper(registry, assets, pins, config.mirrors);
    closers.push(() => {
      keeper.stop();
      pins.close();
      return Promise.resolve();
    });
    const systems = await startSystems(registry, assets, config);
    closers.push(() => systems.stop());
    const diskless = await DisklessService.start(registry, config, clocks.boot ?? randomUUID());
    closers.push(() => diskless.stop());
    const builder = buildsDiscoveryOs
      ? new DiscoveryBuilder(registry, assets, resolve(config.data), config)
      : undefined;
    if (builder) {
      registry.discoveryBuilds = builder;
      closers.push(() => builder.stop());
    }
    const loaders = new Loaders(assets, cache);
    const downloads = downloadsLoaders ? new LoaderDownloads(registry, loaders, config) : undefined;
    if (downloads) {
      loaders.downloads = downloads;
      closers.push(() => downloads.stop());
    }
    loadVendors();

    const leases = new Leases(registry);
    const claims = new ClaimKeeper(registry, leases);
    closers.push(() => claims.stop());

    const services = {
      boot: new BootService(registry, assets, loaders, systems, diskless),
      leases,
      claims,
      config,
      log,
    };
    const interfaces = new Interfaces(services, topology);
    closers.push(() => interfaces.close());
    await interfaces.open();
    diskless.listen = () => interfaces.serveRoots();
    const info = {
      version,
      ports: interfaces.ports,
      interfaces: interfaces.served,
      // The folder may appear later, or be a symlink that is moved.
      get assets() {
        return describeFolder(config.assets);
      },
    };
    admin = await openAdmin(config, { boot: services.boot, leases, keeper: claims, info, log });

    const stop = new AbortController();
    if (data.db.shared) {
      await registry.election.heartbeat();
      const attending = registry.election.run(stop.signal);
      closers.push(() => {
        stop.abort();
        return attending;
      });
    }
    await timekeeper.keep(registry.events);
    // The writes so far don't reject, since a running daemon outlasts the store's faults.
    if (data.db.fault) throw new StoreError(data.db.fault);
    closers.push(() => timekeeper.save());
    const webhooks = new EventWebhooks(registry);
    closers.push(() => webhooks.stop());
    if (site.length > 0) await applyAtStart(registry, site, siteName, log);
    await warnOfGaps(config, loaders, log);
    await downloads?.review();
    await builder?.review();
    await diskless.review();
    interfaces.serve();
    keeper.start();
    claims.start();
    const working = Promise.all([
      sweep(registry, claims, stop.signal),
      callWebhooks(registry, stop.signal),
      new PowerScheduler(registry).run(stop.signal),
      keepHistory(registry, stop.signal),
      builder && repeat(prefetcher(registry), stop.signal),
      repeat(() => diskless.review(), stop.signal),
      repeat(() => timekeeper.keep(registry.events), stop.signal),
      repeat(() => registry.boots.findStalls(), stop.signal),
      builder && repeat(() => builder.review(), stop.signal),
      downloads && repeat(() => downloads.review(), stop.signal),
      host && repeat(() => interfaces.follow(host), stop.signal),
    ]);
    closers.push(() => {
      stop.abort();
      return working;
    });

    const { url: adminUrl, token } = admin;
    data.announce(adminUrl);
    registry.health.phase = "serving";
    log.info({ admin: adminUrl, ports: info.ports }, "ready");
    const running = { config, registry, interfaces, host: host ?? thisHost, log };
    return { info, adminUrl, token, reload: (next) => reload(running, next), close };
  } catch (error) {
    await close();
    throw error instanceof TooLarge || error instanceof StoreError ? new Refusal("conflict", error.message) : error;
  }
}
