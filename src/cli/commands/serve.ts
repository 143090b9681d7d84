import { Command } from "commander";
import { withLeanHeap } from "../../daemon/heap.js";
import type { Config } from "../../resources/config.js";
import { collect, readSite } from "../site/files.js";
import { siteOf } from "../site/identity.js";
import type { ServeFlags } from "../serve-config.js";
import { stopRequested } from "../signals.js";

export const withServeOptions = (command: Command): Command =>
  command
    .option("--interface <name>", "the interface to serve")
    .option("--range <first-last>", "the addresses to give out")
    .option("--router <address>", "the default gateway to announce")
    .option("--dns <address>", "a DNS server to announce; repeatable, or with commas", collect)
    .option("--lease-time <duration>", "how long a lease lasts (default: 1h)")
    .option(
      "--proxy",
      "the LAN has its own DHCP server: tell machines only what to boot, and drop the config's range, router and other lease fields",
    )
    .option("--config <file>", "a YAML file of settings, which flags override")
    .option("--apply <path...>", "files or folders of resources to apply before serving", collect)
    .option("--assets <dir>", "kernels and other public files (default: ./assets)")
    .option("--enrollment <mode>", "open, approve or closed (default: open)")
    .option("--http-port <port>", "where machines fetch scripts, kernels and configs (default: 8080)")
    .option("--admin-listen <address:port>", "where the admin API listens (default: 127.0.0.1:8081)")
    .option("--log-level <level>", "debug, info, warn or error (default: info)");

export const serveCommand = withServeOptions(new Command("serve"))
  .description("run the daemon on the interfaces that you name")
  .action(async (_flags: unknown, command: Command) => {
    const flags = command.optsWithGlobals<ServeFlags & { apply?: string[] }>();
    let isReloadDue = false as boolean;
    let reload = (): void => void (isReloadDue = true);
    const { daemon, log, stop, readConfig } = await withLeanHeap(async () => {
      // Loaded only now, so that the other commands start quickly and a mistake in a file is told at once.
      const [{ loadConfig }, { thisHost }, { buildsDiscoveryOs, downloadsLoaders }] = await Promise.all([
        import("../serve-config.js"),
        import("../../daemon/topology.js"),
        import("../../resources/config.js"),
      ]);
      // A service may start before its interfaces, but a name on the command line is more likely mistyped than late.
      const { config, topology } = loadConfig(flags, thisHost(), { mayWaitFor: (name) => name !== flags.interface });
      // A new name that doesn't exist is taken for a slip, which would close the interface that it replaces.
      const mayWaitFor = (name: string): boolean => config.networks.some((network) => network.interface === name);
      const readConfig = (): Config => loadConfig(flags, thisHost(), { mayWaitFor }).config;
      const site = flags.apply && { site: await readSite(flags.apply), siteName: siteOf(flags.apply) };
      const [{ createLog }, { startDaemon }] = await Promise.all([
        import("../../daemon/log.js"),
        import("../../daemon/daemon.js"),
      ]);
      const log = await createLog(config.log.level);
      const stop = stopRequested(() => reload());
      const plans = { buildsDiscoveryOs: buildsDiscoveryOs(config), downloadsLoaders: downloadsLoaders(config) };
      const daemon = await startDaemon({ config, topology, host: thisHost, log, ...site, ...plans });
      return { log, stop, daemon, readConfig };
    });
    if (process.env.NOTIFY_SOCKET) await (await import("../../daemon/systemd.js")).notifyReady(log);
    let reloading = Promise.resolve();
    const reloadOnce = async (): Promise<void> => {
      try {
        await daemon.reload(readConfig());
      } catch (error) {
        log.error("the config wasn't reloaded, and the old one stays: %s", (error as Error).message);
      }
    };
    reload = () => void (reloading = reloading.then(reloadOnce));
    if (isReloadDue) reload();
    await stop;
    reload = () => undefined;
    await reloading;
    log.info("stopping");
    await daemon.close();
    log.info("stopped");
  });
