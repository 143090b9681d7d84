import { variantFor, type BootProfile } from "../../resources/boot-profile.js";
import type { MachineRecord } from "../records/index.js";
import type { Catalog } from "./catalog.js";

/** The folder under assets, and the name of the BootProfile that takes the built-in one's place. */
export const DISCOVERY = "discovery";

/** How the daemon's own build of the discovery OS is going. */
export interface DiscoveryBuilds {
  /** Undefined if the image is there, or if the daemon isn't going to build it. `message` is for people. */
  status(arch: string): { state: "Building" | "Failed"; message: string } | undefined;
  /** A machine needs the image, which is missing. If this starts a build, `status` says so at once. */
  request(arch: string): void;
}

export const NO_DISCOVERY_BUILDS: DiscoveryBuilds = { status: () => undefined, request: () => undefined };

const image = (arch: string, serialPort: string): Pick<BootProfile, "kernel" | "initrd" | "args"> => ({
  kernel: `${DISCOVERY}/${arch}/vmlinuz`,
  initrd: [`${DISCOVERY}/${arch}/initrd.img`],
  args: ["console=tty0", `console=${serialPort}`, "panic=10", "quiet"],
});

const BUILT_IN: BootProfile = {
  kind: "BootProfile",
  name: DISCOVERY,
  arch: { x86_64: image("x86_64", "ttyS0,115200"), arm64: image("arm64", "ttyAMA0") },
};

export const discoveryProfile = (catalog: Catalog): BootProfile => catalog.profiles.get(DISCOVERY) ?? BUILT_IN;

/** Whether there is a discovery OS for this kind of machine, built yet or not. */
export function isDiscoverable(catalog: Catalog, { boot }: Pick<MachineRecord, "boot">): boolean {
  const profile = discoveryProfile(catalog);
  if (boot?.firmware === "rpi") return profile.rpi !== undefined;
  return !boot?.arch || variantFor(profile, boot).kernel !== undefined;
}
