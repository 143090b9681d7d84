import type { AssetStatus } from "../../resources/status.js";
import type { Registry } from "./registry.js";

const statuses = new WeakMap<Registry, Map<string, AssetStatus>>();

/** By the Asset's name. They aren't stored, since daemons that share a store each have their own assets folder. */
export function assetStatuses(registry: Registry): Map<string, AssetStatus> {
  const own = statuses.get(registry) ?? new Map<string, AssetStatus>();
  statuses.set(registry, own);
  return own;
}
