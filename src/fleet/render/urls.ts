import { dashed } from "../../net/mac.js";

// The paths that machines are given. The machine API and TFTP answer to them.

export const ASSETS_PATH = "/assets";

export const assetUrl = (server: string, path: string): string =>
  `${server}${ASSETS_PATH}/${path.split("/").map(encodeURIComponent).join("/")}`;

export const IGNITION = "ignition";
export const INSTALL_IGNITION = "install-ignition";
export const ANSWERS = "answers";
export const NOCLOUD = "cloud-init/";
export const USER_DATA = `${NOCLOUD}user-data`;
export const templateFile = (name: string): string => `templates/${name}`;

/** In the URLs of what is rendered only to be checked or shown. */
export const STAND_IN_TOKEN = "TOKEN";

/** Holds no secret, so it can go in a DHCP reply. */
export const machinePath = (mac: string): string => `/boot/${dashed(mac)}`;

export const runPath = (token: string): string => `/run/${token}`;

export const attemptPath = (token: string, step: number, attempt: number): string =>
  `${runPath(token)}/steps/${step + 1}/attempts/${attempt}`;
