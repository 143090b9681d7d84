import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { auditAlone } from "../fleet/apply/audit.js";
import type { Registry } from "../fleet/registry.js";
import { servesLan, type Config } from "../resources/config.js";
import type { Interfaces } from "./interfaces.js";
import type { Host } from "./topology.js";

const LIVE = ["networks", "enrollment", "limits", "log"] as const;

export interface RunningDaemon {
  /** The running daemon's config, which is changed in place. */
  readonly config: Config;
  readonly registry: Registry;
  readonly interfaces: Interfaces;
  readonly host: () => Host;
  readonly log: Logger;
}

/**
 * Applies the settings that can change while the daemon serves, and names the rest. `next` has been checked against the
 * host.
 */
export async function reload({ config, registry, interfaces, host, log }: RunningDaemon, next: Config): Promise<void> {
  const differing = (Object.keys(next) as (keyof Config)[]).filter((key) => !isDeepStrictEqual(config[key], next[key]));
  const changed = LIVE.filter((key) => differing.includes(key));
  const waiting: string[] = differing.filter((key) => !changed.some((live) => live === key));
  // A daemon that started on loopback alone fetches nothing.
  if (servesLan(next) && !servesLan(config)) waiting.push("downloading boot loaders and building the discovery OS");

  Object.assign(config, Object.fromEntries(changed.map((key) => [key, next[key]])));
  Object.assign(registry.settings, { enrollment: next.enrollment, limits: next.limits });
  log.level = next.log.level;
  if (changed.includes("networks")) await interfaces.follow(host, next.networks);

  const took = changed.length > 0 ? `changed ${changed.join(", ")}` : "changed nothing";
  const rest = waiting.length > 0 ? `. These need a restart: ${waiting.join(", ")}` : "";
  if (changed.length > 0) await auditAlone(registry, { name: "SIGHUP" }, { action: "reload", detail: took });
  registry.events.emit({
    type: "reloaded",
    level: rest ? "warn" : "info",
    message: `reloading the config ${took}${rest}`,
  });
}
