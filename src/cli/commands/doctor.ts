import { resolve } from "node:path";
import { Command } from "commander";
import type { Topology } from "../../daemon/topology.js";
import { buildsDiscoveryOs, Config, downloadsLoaders } from "../../resources/config.js";
import { located, locateProblems } from "../../documents/documents.js";
import type { Definition } from "../../resources/kinds.js";
import { formatProblem, Refusal } from "../../documents/problems.js";
import type { Finding, ServerView } from "../../resources/server-status.js";
import { Client } from "../client/client.js";
import { EXIT, Unreachable } from "../client/exit-codes.js";
import { findOnThisHost } from "../client/find-daemon.js";
import { readSite } from "../site/files.js";
import { outputOption, print, type Output } from "../client/output.js";
import { withProgress } from "../client/progress.js";
import type { ServeFlags } from "../serve-config.js";
import { withServeOptions } from "./serve.js";
import { aligned } from "../client/tables.js";

type Flags = ServeFlags & { apply?: string[]; server?: string; output: Output };

/** A Refusal's lines as findings. */
function problemsOf(check: Finding["check"], error: unknown): Finding[] {
  if (!(error instanceof Refusal)) throw error;
  return error.message.split("\n").map((message) => ({ check, result: "problem", message }));
}

/** Settings that `serve` would refuse leave the defaults, so that the rest can still be checked. */
async function settingsOf(flags: Flags): Promise<{ config: Config; topology?: Topology; findings: Finding[] }> {
  const [{ loadConfig }, { thisHost }] = await Promise.all([
    import("../serve-config.js"),
    import("../../daemon/topology.js"),
  ]);
  try {
    return { ...loadConfig(flags, thisHost(), { mayWaitFor: () => true }), findings: [] };
  } catch (error) {
    const folders = { data: resolve(flags.data ?? "data"), assets: resolve(flags.assets ?? "assets") };
    return { config: Config.parse(folders), findings: problemsOf("settings", error) };
  }
}

/** A running daemon judges the files as `apply` would, beside the resources that it has, and keeps nothing. */
async function tryFiles(client: Client, paths: readonly string[]): Promise<Finding[]> {
  try {
    const sources = await readSite(paths, "if set");
    const documents = sources.map(({ value }) => value);
    await located(sources, () => client.call("POST", "apply?dryRun=true", documents));
  } catch (error) {
    return problemsOf("resources", error);
  }
  const unchecked = "the kernels and other files that --apply names are looked for only once the daemon has applied it";
  return [
    { check: "resources", result: "ok", message: `the daemon would accept ${paths.join(", ")}` },
    { check: "assets", result: "note", message: unchecked },
  ];
}

/** Undefined if no daemon is running. Flags that name a data folder mean only that folder's daemon. */
async function askDaemon(flags: Flags, config: Config): Promise<{ findings: Finding[]; peers: string[] } | undefined> {
  const named = flags.server ?? (process.env.BOOTSMITH_SERVER || undefined);
  const data = (flags.data ?? flags.config) === undefined ? undefined : config.data;
  try {
    if (named === undefined && !(await findOnThisHost({ data, role: "admin" }))) return undefined;
    const client = Client.at(flags.server, data);
    const { version, interfaces, daemons } = await client.call<ServerView>("GET", "server");
    const served = interfaces.map(({ name, address }) => `${name} as ${address}`).join(", ") || "no interface";
    const { items } = await client.call<{ items: Finding[] }>("GET", "checks");
    const message = `Bootsmith ${version} is running, and serves ${served}`;
    const peers = daemons.flatMap(({ addresses }) => addresses);
    const ofFiles = flags.apply ? await tryFiles(client, flags.apply) : [];
    return { findings: [{ check: "daemon", result: "ok", message }, ...items, ...ofFiles], peers };
  } catch (error) {
    // It has just stopped.
    return error instanceof Unreachable && named === undefined
      ? undefined
      : { findings: problemsOf("daemon", error), peers: [] };
  }
}

async function checkSite(config: Config, paths: readonly string[] | undefined): Promise<Finding[]> {
  const [{ FileCache }, { AssetFolder }, { checkFiles }, { Loaders }, { Catalog }, { validate }] = await Promise.all([
    import("../../assets/file-cache.js"),
    import("../../assets/folder.js"),
    import("../../boot/checks.js"),
    import("../../boot/loaders.js"),
    import("../../fleet/rules/catalog.js"),
    import("../../resources/validate.js"),
  ]);
  const findings: Finding[] = [];
  const sources = await (paths ? readSite(paths, "if set") : Promise.resolve([])).catch((error: unknown) => {
    findings.push(...problemsOf("resources", error));
    return [];
  });
  const { resources, problems } = validate(
    sources.map(({ value }) => value),
    [],
  );
  for (const problem of locateProblems(problems, sources))
    findings.push({ check: "resources", result: "problem", message: formatProblem(problem) });
  const definitions = resources.flatMap(({ resource }): Definition[] =>
    resource.kind === "Machine" || resource.kind === "Claim" ? [] : [resource],
  );
  const plans = { buildsDiscoveryOs: buildsDiscoveryOs(config), downloadsLoaders: downloadsLoaders(config) };
  const cache = new FileCache();
  const assets = new AssetFolder(config.assets, cache);
  return [
    ...findings,
    ...(await checkFiles(assets, new Loaders(assets, cache), new Catalog(definitions), config.networks, plans)),
  ];
}

async function examine(flags: Flags): Promise<Finding[]> {
  const [host, { checkOtherServers }] = await Promise.all([
    import("../../doctor/host.js"),
    import("../../doctor/other-servers.js"),
  ]);
  const { config, topology, findings } = await settingsOf(flags);
  const running = await askDaemon(flags, config);
  const links = topology?.links.filter(({ name }) => !topology.faults.has(name)) ?? [];
  const others = (await Promise.all(links.map((link) => checkOtherServers(link, running?.peers ?? [])))).flat();
  if (!running) {
    const ofHost = topology ? [...host.checkInterfaces(topology), ...(await host.checkPorts(config, topology))] : [];
    const ofData = await host.checkDataFolder(config);
    return [...findings, ...ofHost, ofData, ...others, ...(await checkSite(config, flags.apply))];
  }
  if (flags.interface !== undefined || flags.config !== undefined) return [...findings, ...running.findings, ...others];
  const message = "other DHCP servers are looked for only on an interface that you name, with --interface or --config";
  return [...running.findings, { check: "dhcp", result: "note", message }];
}

export const doctorCommand = withServeOptions(new Command("doctor"))
  .description("check the running daemon, or what `serve` would need with these flags, and say how to fix each problem")
  .addOption(outputOption())
  .action(async (_flags: unknown, command: Command) => {
    const flags = command.optsWithGlobals<Flags>();
    const items = await withProgress("Checking", () => examine(flags));
    const rows = items.map(({ result, check, message }) => [result === "problem" ? "PROBLEM" : result, check, message]);
    print(flags.output, { items }, () => aligned(rows));
    if (items.some(({ result }) => result === "problem")) process.exitCode = EXIT.failed;
  });
