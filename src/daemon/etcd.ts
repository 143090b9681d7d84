import type { EtcdConfig } from "../resources/config.js";
import { Refusal } from "../documents/problems.js";
import type { EtcdStore } from "../store/etcd/store.js";

export const describeEtcd = ({ endpoints, prefix }: EtcdConfig): string =>
  `${prefix} in etcd at ${endpoints.join(", ")}`;

export async function connect(config: EtcdConfig): Promise<EtcdStore> {
  // gRPC takes a while to load, and most sites never need it.
  const { EtcdStore } = await import("../store/etcd/store.js");
  try {
    return await EtcdStore.open(config);
  } catch (error) {
    throw new Refusal("conflict", `can't use ${describeEtcd(config)} (store.etcd): ${(error as Error).message}`);
  }
}
