import { dirname, resolve } from "node:path";
import { describeFolder, whyPublic } from "../daemon/assets-guard.js";
import { resolveTopology, type TopologyOptions, type Host, type Topology } from "../daemon/topology.js";
import { isMap } from "../match/condition.js";
import { Config, LEASE_FIELDS } from "../resources/config.js";
import { readDocuments, type Source } from "../documents/documents.js";
import { check, Refusal, type Path, type Problem } from "../documents/problems.js";
import { readText } from "./site/files.js";

export interface ServeFlags {
  config?: string;
  interface?: string;
  proxy?: boolean;
  range?: string;
  router?: string;
  dns?: string[];
  leaseTime?: string;
  data?: string;
  assets?: string;
  enrollment?: string;
  httpPort?: string;
  adminListen?: string;
  logLevel?: string;
}

type Fields = Record<string, unknown>;

function readConfigFile(file: string): Source | undefined {
  const problems: Problem[] = [];
  const [source, ...more] = readDocuments(readText(file), file, problems);
  if (source && (more.length > 0 || !isMap(source.value)))
    problems.push({ file, path: [], message: "must be one map of settings" });
  if (problems.length > 0) throw Refusal.of(problems);
  return source;
}

/** The network that the flags are about, which is the file's only one, the one with that interface, or the first of all. */
function flaggedNetwork(fields: Fields, name: string | undefined): [index: number, network: Fields] {
  const networks: unknown[] = Array.isArray(fields.networks) ? fields.networks : [];
  const index =
    networks.length === 1
      ? 0
      : networks.findIndex((network) => isMap(network) && name !== undefined && network.interface === name);
  const found = networks[index];
  if (isMap(found)) return [index, found];
  if (name === undefined) throw new Refusal("invalid", "say which network these flags are for, with --interface");
  if (networks.length > 1)
    throw new Refusal(
      "invalid",
      `--interface: the config file has several networks, and none on ${name}. Add it there`,
    );
  const network = {};
  fields.networks = [network];
  return [0, network];
}

/** Writes the flags over `fields`. Returns the flag that set each path. */
function overlay(fields: Fields, flags: ServeFlags): Map<string, string> {
  const origins = new Map<string, string>();
  const set = (into: Fields, path: Path, flag: string, value: unknown): void => {
    if (value === undefined) return;
    into[String(path.at(-1))] = value;
    origins.set(path.join("."), flag);
  };
  const section = (key: string): Fields => (isMap(fields[key]) ? fields[key] : (fields[key] = {}));
  set(fields, ["enrollment"], "--enrollment", flags.enrollment);
  const { httpPort } = flags;
  if (httpPort !== undefined)
    set(section("ports"), ["ports", "http"], "--http-port", /^\d+$/.test(httpPort) ? Number(httpPort) : httpPort);
  if (flags.adminListen !== undefined) set(section("admin"), ["admin", "listen"], "--admin-listen", flags.adminListen);
  if (flags.logLevel !== undefined) set(section("log"), ["log", "level"], "--log-level", flags.logLevel);

  const { interface: name, range, router, dns, leaseTime, proxy } = flags;
  if ([name, range, router, dns, leaseTime, proxy].every((value) => value === undefined)) return origins;
  const [index, network] = flaggedNetwork(fields, name);
  if (proxy) for (const key of LEASE_FIELDS) network[key] = undefined;
  set(network, ["networks", index, "mode"], "--proxy", proxy && "proxy");
  set(network, ["networks", index, "interface"], "--interface", name);
  set(network, ["networks", index, "range"], "--range", range);
  set(network, ["networks", index, "router"], "--router", router);
  set(
    network,
    ["networks", index, "dns"],
    "--dns",
    dns?.flatMap((list) => list.split(",")),
  );
  set(network, ["networks", index, "leaseTime"], "--lease-time", leaseTime);
  return origins;
}

/**
 * Makes the config's paths absolute. Paths in the file are relative to the file, and those in flags to the current
 * folder.
 */
function withFullPaths(config: Config, flags: Pick<ServeFlags, "config" | "data" | "assets">): Config {
  const fromFile = (path: string): string => resolve(dirname(flags.config ?? "."), path);
  const files = <T extends Record<string, string | undefined>>(paths: T | undefined): T | undefined =>
    paths && (Object.fromEntries(Object.entries(paths).map(([key, path]) => [key, path && fromFile(path)])) as T);
  const folder = (key: "data" | "assets"): string => {
    const flag = flags[key];
    return flag === undefined ? fromFile(config[key]) : resolve(flag);
  };
  const {
    admin,
    store: { etcd },
  } = config;
  return {
    ...config,
    data: folder("data"),
    assets: folder("assets"),
    ...(admin.tls && { admin: { ...admin, tls: files(admin.tls) } }),
    ...(etcd && {
      store: {
        etcd: { ...etcd, tls: files(etcd.tls), passwordFile: etcd.passwordFile && fromFile(etcd.passwordFile) },
      },
    }),
  };
}

/** The config with its defaults and full paths. Unlike `loadConfig`, it doesn't need the interfaces to be on this host. */
export function readConfig(flags: Pick<ServeFlags, "config" | "data" | "assets">): Config {
  const source = flags.config === undefined ? undefined : readConfigFile(flags.config);
  const problems: Problem[] = [];
  const config = check(Config, source?.value ?? {}, problems);
  if (!config) throw Refusal.of(problems.map((problem) => ({ ...problem, ...source?.locate(problem.path) })));
  return withFullPaths(config, flags);
}

function findPublicSecrets({ assets, admin, store: { etcd } }: Config): Problem[] {
  const files = {
    "admin.tls.key": admin.tls?.key,
    "store.etcd.tls.key": etcd?.tls?.key,
    "store.etcd.passwordFile": etcd?.passwordFile,
  };
  return Object.entries(files).flatMap(([field, file]) => {
    const exposure = file && whyPublic(file, describeFolder(assets));
    return exposure ? { path: field.split("."), message: `${exposure}. Move it out` } : [];
  });
}

/** The config file with the flags over it, checked against the host. A problem names its flag, or its file and line. */
export function loadConfig(
  flags: ServeFlags,
  host: Host,
  options?: TopologyOptions,
): { config: Config; topology: Topology } {
  const source = flags.config === undefined ? undefined : readConfigFile(flags.config);
  const fields = (source?.value ?? {}) as Fields;
  const origins = overlay(fields, flags);
  const problems: Problem[] = [];
  const checked = check(Config, fields, problems);
  const config = checked && withFullPaths(checked, flags);
  if (config) problems.push(...findPublicSecrets(config));
  const topology = config && resolveTopology(config.networks, host, problems, options);
  if (!topology || problems.length > 0) {
    const place = (problem: Problem): Problem => {
      const flag = origins.get(problem.path.slice(0, 3).join("."));
      if (flag) return { ...problem, file: flag, path: [] };
      return problem.path.length > 0 || !config ? { ...problem, ...source?.locate(problem.path) } : problem;
    };
    throw Refusal.of(problems.map(place));
  }
  return { config, topology };
}
