import type { Platform } from "../../net/client.js";
import type { Unready } from "./systems.js";

/** A machine's persistent root: what it lies over, its size, and the bytes that it takes on this daemon's disk. */
export interface PersistentRoot {
  readonly os: string;
  readonly version: string;
  readonly image: string;
  readonly size: number;
  readonly used: number;
  /** The name of the claim that it was made for. */
  readonly claim?: string;
}

/** The folder under assets that has an image's own kernel, and an initrd made for it. */
export const bootFilesFolder = (image: string, platform?: Platform): string =>
  `diskless/${image}${platform === "rpi" ? "-rpi" : ""}`;

/** What this daemon has for diskless machines. */
export interface Diskless {
  /** The persistent root of the machine with these MACs. A string says why it can't be used. */
  persistentRootOf(macs: readonly string[]): PersistentRoot | string | undefined;
  imagesInUse(): string[];
  /** Why that image can't be booted yet. It starts whatever that takes. */
  awaited(image: string, platform: Platform): Unready | undefined;
}

export const NO_DISKLESS: Diskless = {
  persistentRootOf: () => undefined,
  imagesInUse: () => [],
  awaited: () => ({ state: "Failed", message: "this daemon serves no roots" }),
};
