import type { Arch, NetbootClient } from "../net/client.js";
import type { BootOrder } from "../fleet/netboot/dhcp-request.js";
import { ASSETS_PATH, machinePath } from "../fleet/render/urls.js";
import type { Catalog } from "../fleet/rules/catalog.js";
import { scriptUrl } from "./ipxe.js";
import type { LoaderName, Loaders } from "./loaders.js";

export type BootFile =
  /** An empty name is for a client that needs only the server's address, and knows what to ask it for. */
  | { kind: "file"; name: string }
  /** UEFI is told to give up the network at once. HTTP boot has no word for that, but a URL that is a 404 does it. */
  | { kind: "disk"; deadEnd?: string }
  | { kind: "none" | "unbootable"; reason: string };

export interface BootRequest {
  readonly client: NetbootClient;
  readonly order: BootOrder;
  readonly mac: string;
  /** The daemon as the machine reaches it, such as http://10.0.0.1:8080. */
  readonly server: string;
}

/** A loader, and the files that it goes on to load. */
type Chain = readonly [LoaderName, ...LoaderName[]];

const EFI_IPXE: Record<Exclude<Arch, "x86_64">, LoaderName> = {
  i386: "ipxe-i386.efi",
  arm64: "ipxe-arm64.efi",
  arm: "ipxe-arm.efi",
  riscv64: "ipxe-riscv64.efi",
};

const SIGNED: Partial<Record<Arch, Chain>> = {
  x86_64: ["shimx64.efi", "grubx64.efi"],
  arm64: ["shimaa64.efi", "grubaa64.efi"],
};

// Debian's signed GRUB takes its address from the PXE client. Without one it stays at its prompt for ever.
const NO_GRUB_BY_HTTP = "GRUB has no network after UEFI HTTP boot: switch the firmware to PXE";

export const leadsToGrub = (file: string): boolean =>
  Object.values(SIGNED).some((chain) => chain.some((name) => name === file));

/**
 * The iPXE for x64 UEFI. snponly.efi uses the firmware's NIC driver, which has just loaded it. ipxe.efi puts its own in
 * that one's place, and on some servers then finds no network. One that the user put in the assets was chosen for a reason.
 */
export async function x64Ipxe(loaders: Loaders, loader: BootOrder["loader"] = "ipxe"): Promise<LoaderName> {
  if (loader === "ipxe-native") return "ipxe.efi";
  if (loader === "ipxe-snp") return "snponly.efi";
  for (const scope of ["assets", "host", "anywhere"] as const)
    for (const name of ["snponly.efi", "ipxe.efi"] as const) if (await loaders.has(name, scope)) return name;
  return "snponly.efi";
}

/** The chains that would do, best first. Secure Boot is UEFI's and PXELINUX is the BIOS's, so each leaves the other to iPXE. */
async function chainsFor(loaders: Loaders, bios: boolean, arch: Arch, loader: BootOrder["loader"]): Promise<Chain[]> {
  if (bios) return [loader === "pxelinux" ? ["pxelinux.0", "ldlinux.c32"] : ["undionly.kpxe"]];
  const signed = SIGNED[arch];
  if (loader === "grub") return signed ? [signed] : [];
  if (arch === "x86_64") return [[await x64Ipxe(loaders, loader)]];
  // Debian 12 has no iPXE for arm64.
  return arch === "arm64" && signed ? [[EFI_IPXE[arch]], signed, ["grubaa64.efi"]] : [[EFI_IPXE[arch]]];
}

/** The first chain that is whole. One that the site has itself comes before one that was downloaded. */
async function wholeChain(loaders: Loaders, chains: readonly Chain[]): Promise<Chain | undefined> {
  for (const scope of ["host", "anywhere"] as const)
    for (const chain of chains) if ((await loaders.lacking(chain, scope)).length === 0) return chain;
  return undefined;
}

/**
 * The loaders that a site's machines will ask for. `chosen` are the `loader`s of its networks and machines, to which
 * those of its rules are added. Only a site with a BootProfile for arm64 is taken to have such machines.
 */
export async function neededLoaders(
  loaders: Loaders,
  catalog: Catalog,
  chosen: readonly BootOrder["loader"][],
): Promise<Record<"x86" | "arm64", LoaderName[]>> {
  const kinds = new Set(["ipxe" as const, ...chosen, ...catalog.enabled.items.flatMap(({ loader }) => loader ?? [])]);
  const namesFor = async (arch: Arch, bios: boolean): Promise<LoaderName[]> => {
    const names: LoaderName[] = [];
    for (const kind of kinds) {
      const chains = await chainsFor(loaders, bios, arch, kind);
      names.push(...((await wholeChain(loaders, chains)) ?? chains[0] ?? []));
    }
    return [...new Set(names)];
  };
  const forArm = [...catalog.profiles.values()].some(({ arch }) => arch?.arm64);
  return {
    x86: [...(await namesFor("x86_64", true)), ...(await namesFor("x86_64", false))],
    arm64: forArm ? await namesFor("arm64", false) : [],
  };
}

/**
 * The file that a DHCP reply names. A client that we aren't sure of gets none, since a wrong binary hangs it.
 * A loader that is missing is requested, for the client's next try.
 */
export async function chooseBootFile(loaders: Loaders, { client, order, mac, server }: BootRequest): Promise<BootFile> {
  const { program, archCode, facts } = client;
  const scriptless = program === "rpi" || program === "uboot";
  if (order.action === "disk") {
    const { localBoot, reason } = order;
    // edk2 takes an offer with no boot file for no offer, and asks for a minute. A loader might fail Secure Boot.
    if (localBoot === "auto" && facts.firmware === "uefi") {
      if (program === "pxe") return { kind: "disk" };
      if (program === "http") return { kind: "disk", deadEnd: `${server}${machinePath(mac)}/boot-from-disk` };
    }
    // A Pi 4 or 5 asks for 45 s if it is offered no server, and gives up at once on one that has no start file for it.
    if (localBoot !== "none" && program === "rpi") return { kind: "file", name: "" };
    // With no boot file, every firmware goes on to its next boot device; `exit` doesn't do that on all of them.
    if (localBoot === "auto" || localBoot === "none" || scriptless) return { kind: "none", reason };
  }
  if (scriptless) return { kind: "file", name: "" };
  // An iPXE that names no architecture is at least sure to run a script.
  if (program === "ipxe" && archCode === undefined) return { kind: "file", name: scriptUrl(server, mac) };
  if (!facts.arch)
    return { kind: "unbootable", reason: `its architecture (DHCP option 93: ${archCode ?? "absent"}) is unknown` };
  const wantsPxelinux = facts.firmware === "bios" && order.loader === "pxelinux";
  if (program === "ipxe" && !wantsPxelinux) return { kind: "file", name: scriptUrl(server, mac) };

  const [bios, arch, byHttp] = [facts.firmware === "bios", facts.arch, program === "http"];
  const { chains, usable, file } = await loaders.remembered(
    `${program} ${facts.firmware ?? ""} ${arch} ${order.loader}`,
    async () => {
      const chains = await chainsFor(loaders, bios, arch, order.loader);
      const usable = chains.filter(([first]) => !byHttp || !leadsToGrub(first));
      return { chains, usable, file: (await wholeChain(loaders, usable))?.[0] };
    },
  );
  if (file) return { kind: "file", name: byHttp ? `${server}${ASSETS_PATH}/${file}` : file };

  const lacking = await loaders.lacking(usable[0] ?? []);
  for (const name of lacking) loaders.downloads?.request(name);
  const reasons = [
    ...lacking.map((name) => loaders.remedy(name)),
    ...(usable.length < chains.length ? [NO_GRUB_BY_HTTP] : []),
  ];
  return { kind: "unbootable", reason: reasons.join("; ") || `there is no signed shim and GRUB for ${facts.arch}` };
}
