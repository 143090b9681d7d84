import type { Arch } from "../../net/client.js";
import type { SystemStatus } from "../../resources/catalogue.js";
import type { OperatingSystem } from "../../resources/operating-system.js";
import type { Release } from "../records/index.js";

export type { Release };

/** Under the assets folder. */
export const IMAGES = ".systems/images";
export const imagePath = (id: string): string => `${IMAGES}/${id}.raw`;

/** `message` is for people. `bytes` and `size` are the progress of what it names. */
export type Unready =
  | { readonly state: "Preparing"; readonly message: string; readonly bytes?: number; readonly size?: number }
  | { readonly state: "Failed"; readonly message: string };

export type ReleaseStatus = { readonly state: "Ready"; readonly release: Release } | Unready;

/** The daemon's downloads of operating systems. */
export interface Releases {
  /** Starts whatever it takes to have that version, or else the current one, and answers at once. */
  request(os: OperatingSystem, arch: Arch, version?: string): ReleaseStatus;
  /** What `get os` shows of an entry. It starts nothing. */
  describe(os: OperatingSystem): SystemStatus | undefined;
}

export const NO_RELEASES: Releases = {
  request: ({ name }) => ({ state: "Failed", message: `this daemon doesn't download ${name}, or any other system` }),
  describe: () => undefined,
};
