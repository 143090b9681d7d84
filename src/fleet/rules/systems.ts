import type { Arch } from "../../net/client.js";
import type { OperatingSystem } from "../../resources/operating-system.js";

/** One version of an operating system for one architecture, as it lies verified on this daemon's disk. */
export interface Release {
  readonly version: string;
  /** Of an entry that has an `image`: the raw disk that it unpacks to. No other content ever has that `id`. */
  readonly image?: { readonly id: string; readonly size: number };
  /** Its other files by their names in the entry, as paths under the assets folder. */
  readonly files: Readonly<Record<string, string>>;
  /** The entry's `repository` for this version, with `mirrors:` applied. */
  readonly repository?: string;
}

/** `message` is for people. `bytes` and `size` are the progress of what it names. */
export type ReleaseStatus =
  | { readonly state: "Ready"; readonly release: Release }
  | { readonly state: "Preparing"; readonly message: string; readonly bytes?: number; readonly size?: number }
  | { readonly state: "Failed"; readonly message: string };

/** The daemon's downloads of operating systems. */
export interface Releases {
  /** Starts whatever it takes to have that version, or else the current one, and answers at once. */
  request(os: OperatingSystem, arch: Arch, version?: string): ReleaseStatus;
}

export const NO_RELEASES: Releases = {
  request: ({ name }) => ({ state: "Failed", message: `this daemon doesn't download ${name}, or any other system` }),
};
