import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { unlessMissing } from "../assets/disk-file.js";

/** The primary keys that sign Debian 13. Those of Debian 12 still sign it too. */
export const DEBIAN_FINGERPRINTS = [
  "04B54C3CDCA79751B16BC6B5225629DF75B188BD", // 13, archive
  "5E04A1E3223A19A20706E20F9904613D4CCE68C6", // 13, security archive
  "41587F7DB8C774BCCF131416762F67A0B2C39DE4", // 13, stable release
  "B8B80B5B623EAB6AD8775C45B7C5D7D6350947F8", // 12, archive
  "05AB90340C0C5E797F44A8C8254CF3B5AEC0A8F0", // 12, security archive
];

export const KEYRING_PACKAGE = "debian-archive-keyring";

/** KEYRING_PACKAGE's keyring below `root`. Empty if the package isn't installed or unpacked there. */
export async function keyringsIn(root: string): Promise<Buffer[]> {
  for (const ending of ["pgp", "gpg"]) {
    const keyring = await unlessMissing(readFile(join(root, "usr/share/keyrings", `${KEYRING_PACKAGE}.${ending}`)));
    if (keyring) return [keyring];
  }
  return [];
}
