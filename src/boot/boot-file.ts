import type { Arch, NetbootClient } from "../facts/client.js";
import type { BootOrder } from "../fleet/lifecycle/sighting.js";
import { ASSETS_PATH } from "../fleet/render/urls.js";
import { scriptUrl } from "./ipxe.js";
import type { LoaderName, Loaders } from "./loaders.js";

export type BootFile = { kind: "file"; name: string } | { kind: "none" | "unbootable"; reason: string };

export interface BootRequest {
  readonly client: NetbootClient;
  readonly order: BootOrder;
  readonly mac: string;
  /** The daemon as the machine reaches it, such as http://10.0.0.1:8080. */
  readonly server: string;
}

const EFI_IPXE: Record<Arch, LoaderName> = {
  x86_64: "ipxe.efi",
  i386: "ipxe-i386.efi",
  arm64: "ipxe-arm64.efi",
  arm: "ipxe-arm.efi",
  riscv64: "ipxe-riscv64.efi",
};

/** The file that a DHCP reply names. A client that we aren't sure of gets none, since a wrong binary hangs it. */
export async function chooseBootFile(loaders: Loaders, { client, order, mac, server }: BootRequest): Promise<BootFile> {
  // With no boot file, every firmware goes on to its next boot device; `exit` doesn't do that on all of them.
  if (order.action === "disk" && order.localBoot === "none") return { kind: "none", reason: order.reason };
  const { agent, archCode, facts } = client;
  if (agent === "ipxe") return { kind: "file", name: scriptUrl(server, mac) };
  if (!facts.arch)
    return { kind: "unbootable", reason: `its architecture (DHCP option 93: ${archCode ?? "absent"}) is unknown` };
  if (facts.firmware !== "bios" && facts.firmware !== "uefi")
    return { kind: "unbootable", reason: `its firmware can't load iPXE` };
  const name = facts.firmware === "bios" ? "undionly.kpxe" : EFI_IPXE[facts.arch];
  if (!(await loaders.has(name))) return { kind: "unbootable", reason: loaders.remedy(name) };
  return { kind: "file", name: agent === "http" ? `${server}${ASSETS_PATH}/${name}` : name };
}
