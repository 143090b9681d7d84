import { hkdfSync } from "node:crypto";
import type { z } from "zod";
import { check } from "../../documents/problems.js";
import { findDisk } from "../../match/disk.js";
import { BUILT_IN, typeOf, type BuiltIn, type ProviderUse } from "../../resources/claim.js";
import type { Reader } from "../../store/table.js";
import { intendedAddressOf } from "../leases/address.js";
import { bootMacOf, claims, fixedAddressesOf } from "../records/index.js";
import type { BindingRecord, ClaimRecord, MachineRecord, Supply } from "../records/index.js";
import type { Registry } from "../registry.js";
import { inventoryOf } from "../rules/matches.js";

/** A machine that is bound, and its records. */
export interface BoundMachine {
  readonly registry: Registry;
  readonly reader: Reader;
  readonly claim: ClaimRecord;
  readonly machine: MachineRecord;
  readonly binding: BindingRecord;
}

type Result = Pick<Supply, "state" | "message" | "values">;

const ready = (values: Record<string, unknown>, message?: string): Result => ({ state: "Ready", values, message });

/** Specs are stored as they were written, and were checked then. */
function specOf<T>(schema: z.ZodType<T>, { spec = {} }: ProviderUse): T {
  return check(schema, spec, []) as T;
}

function networking(use: ProviderUse, { registry, reader, machine }: BoundMachine): Result {
  const address = intendedAddressOf(registry, reader, machine);
  if (address === undefined)
    return { state: "Pending", message: "the machine's address isn't known until it netboots" };
  const network = registry.networkAt(address);
  // Values are frozen into a config, so they must not be made without the network that may turn out to hold the address.
  const awaited = network ? undefined : registry.settings.networks.find(({ mode }) => mode === "waiting");
  if (awaited) return { state: "Pending", message: `the subnet of ${awaited.interface ?? ""} isn't known yet` };
  const own = specOf(BUILT_IN.networking, use);
  const prefix = own.prefix ?? (network && Number(network.subnet.cidr.split("/")[1]));
  if (prefix === undefined)
    return { state: "Failed", message: "the machine's address is in no network that is served: give spec.prefix" };
  const mac = fixedAddressesOf(machine)[0]?.mac ?? bootMacOf(machine);
  const values = { address, prefix, gateway: own.gateway ?? network?.router, dns: own.dns ?? network?.dns ?? [], mac };
  if (network?.mode !== "proxy") return ready(values);
  const unknown = values.gateway === undefined ? ", and only it knows the gateway: use DHCP, or give spec.gateway" : "";
  return ready({ ...values, proxy: true }, `the LAN's own DHCP server must keep this address for it${unknown}`);
}

function storage(use: ProviderUse, { reader, machine }: BoundMachine): Result {
  const disks = inventoryOf(reader, machine)?.disks;
  if (!disks) return { state: "Pending", message: "the machine has no inventory of its disks" };
  const { where } = specOf(BUILT_IN.storage, use);
  const disk = findDisk(disks, Object.keys(where).length > 0 ? where : { removable: [false, { exists: false }] });
  if (typeof disk === "string") return { state: "Failed", message: disk };
  const { name, path = disk.links?.[0], size, model, serial } = disk;
  const device = path ?? (name && `/dev/${name}`);
  if (!device) return { state: "Failed", message: "the disk that fits has neither a path nor a name in the inventory" };
  const unstable = path === undefined && disks.length > 1;
  return ready(
    { device, size, model, serial },
    unstable ? "the disk has no stable path, so this is its kernel name" : undefined,
  );
}

/** Secrets are derived from a seed that is made once, so they need no record and outlive a change to the spec. */
function secret(use: ProviderUse, { reader, claim, binding }: BoundMachine): Result {
  const { keys, length, scope, from } = specOf(BUILT_IN.secret, use);
  const source = from === undefined ? claim : reader.find(claims, "name", from);
  if (!source || source.phase === "Released")
    return { state: "Pending", message: `claim "${from ?? ""}" ${source ? "is Released" : "doesn't exist"}` };
  const shares = (other: ProviderUse): boolean =>
    other.name === use.name && typeOf(other) === "secret" && specOf(BUILT_IN.secret, other).scope === "claim";
  if (from !== undefined && !source.spec.providers?.some(shares))
    return { state: "Failed", message: `claim "${from}" has no secret named "${use.name}" with \`scope: claim\`` };
  const seed = from !== undefined || scope === "claim" ? source.seed : binding.seed;
  const derive = (key: string): string =>
    Buffer.from(hkdfSync("sha256", seed, use.name, key, length))
      .toString("hex")
      .slice(0, length);
  return ready(Object.fromEntries(keys.map((key) => [key, derive(key)])));
}

const PROVIDERS: Record<BuiltIn, (use: ProviderUse, bound: BoundMachine) => Result> = {
  networking,
  storage,
  static: ({ spec = {} }) => ready(spec),
  secret,
};

export const provide = (type: BuiltIn, use: ProviderUse, bound: BoundMachine): Result => PROVIDERS[type](use, bound);
