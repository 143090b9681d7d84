import type { BootFacts } from "../../net/client.js";
import { variantFor, type BootProfile } from "../../resources/boot-profile.js";
import type { MachineRecord } from "../records/index.js";
import type { Catalog } from "./catalog.js";

/** The folder under assets, and the name of the BootProfile that takes the built-in one's place. */
export const DISCOVERY = "discovery";

/** How the daemon's own build of the discovery OS is going. */
export interface DiscoveryBuilds {
  /** Undefined if the image is there, or if the daemon isn't going to build it. `message` is for people. */
  status(platform: string): { state: "Building" | "Failed"; message: string } | undefined;
  /** A machine needs the image, which is missing. If this starts a build, `status` says so at once. */
  request(platform: string): void;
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

/** The OperatingSystem whose start files and kernel the discovery OS takes for Raspberry Pis. */
export const PI_SYSTEM = "raspios-lite";

/** No profile of a user's has these names, so a Pi whose Run changes in mid-boot can't be sent that one's kernel. */
export const PI_FILES = { kernel: "bootsmith-kernel.img", initrd: "bootsmith-initrd.img" };

const FOR_PIS: BootProfile = {
  kind: "BootProfile",
  name: DISCOVERY,
  rpi: { firmware: `${DISCOVERY}/rpi` },
  args: ["console=serial0,115200", "console=tty1", "panic=10", "quiet"],
};

export function discoveryProfile(catalog: Catalog, boot?: BootFacts): BootProfile {
  const own = catalog.profiles.get(DISCOVERY);
  return boot?.firmware === "rpi" && !own?.rpi ? FOR_PIS : (own ?? BUILT_IN);
}

/** Whether there is a discovery OS for this kind of machine, built yet or not. */
export function isDiscoverable(catalog: Catalog, { boot }: Pick<MachineRecord, "boot">): boolean {
  return !boot?.arch || boot.firmware === "rpi" || variantFor(discoveryProfile(catalog), boot).kernel !== undefined;
}
