import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DebianArchive } from "../../../src/debian/archive.js";
import { Config } from "../../../src/resources/config.js";
import { writeFiles } from "../../support/folder.js";
import { cached } from "./cache.js";
import { run } from "./command.js";
import type { Host } from "./host.js";

const PORT = 8099;
const PACKAGES = [
  "busybox-static",
  "firmware-bnx2",
  "ipxe",
  "shim-signed",
  "grub-efi-amd64-signed",
  "pxelinux",
  "syslinux-common",
];

const PROGRAMS = ["zstd", "perl-base"];

const sha256 = (bytes: Buffer) => createHash("sha256").update(bytes).digest("hex");

type Gpg = (args: string[], input?: Buffer | string) => Buffer;

/** A new RSA key, made with these flags, in a gpg home that is removed afterwards. */
export async function withGpgKey(flags: string[], use: (key: { gpg: Gpg; fingerprint: string }) => Promise<void>) {
  const home = mkdtempSync(join(tmpdir(), "bootsmith-gpg-"));
  const gpg: Gpg = (args, input) =>
    execFileSync("gpg", ["--homedir", home, "--batch", ...args], { input, stdio: "pipe" });
  try {
    gpg([...flags, "--passphrase", "", "--quick-generate-key", "Stand-in", "rsa2048", "sign", "never"]);
    const [fingerprint] = /\b[0-9A-F]{40}\b/.exec(String(gpg(["--list-keys", "--with-colons"])));
    await use({ gpg, fingerprint });
  } finally {
    await run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"]);
    rmSync(home, { recursive: true, force: true });
  }
}

/** Some of Debian 13's own packages, indexed with dpkg-deb and signed with gpg. The cloud kernel stands for the generic one, to save time. */
const archive = () =>
  cached("debian-archive-trixie-with-perl", async (folder, scratch) => {
    const pool = join(folder, "debian/pool");
    mkdirSync(pool, { recursive: true });
    const debian = await DebianArchive.open("amd64", {
      settings: Config.parse({}),
      scratch,
      say: () => {},
      warn: console.error,
    });
    const [kernel] = debian.find("linux-image-cloud-amd64").depends;
    for (const name of new Set([kernel, ...PACKAGES, ...PROGRAMS.flatMap((name) => debian.withLibraries(name))]))
      await run(
        [
          "curl",
          "--fail",
          "--silent",
          "--show-error",
          "--location",
          "--retry",
          "3",
          "-o",
          `${name}.deb`,
          debian.find(name).url,
        ],
        pool,
      );

    async function build(name: string, fields: string, files = {}) {
      const control = `Package: ${name}\nVersion: 1\nArchitecture: all\nMaintainer: lab\n${fields}Description: stand-in\n`;
      writeFiles(join(scratch, name), { "DEBIAN/control": control, ...files });
      await run(["dpkg-deb", "--nocheck", "--build", join(scratch, name), join(pool, `${name}.deb`)]);
    }

    await withGpgKey([], async ({ gpg, fingerprint }) => {
      await build("linux-image-amd64", `Depends: ${kernel}\n`);
      await build("debian-archive-keyring", "", { "usr/share/keyrings/debian-archive-keyring.gpg": gpg(["--export"]) });
      const stanzas = [];
      for (const name of readdirSync(pool)) {
        const bytes = readFileSync(join(pool, name));
        const fields = (await run(["dpkg-deb", "--field", name], pool)).trimEnd();
        stanzas.push(`${fields}\nFilename: pool/${name}\nSize: ${bytes.length}\nSHA256: ${sha256(bytes)}\n`);
      }
      const index = execFileSync("xz", { input: stanzas.join("\n") });
      const path = "main/binary-amd64/Packages.xz";
      writeFiles(folder, {
        fingerprint,
        [`debian/dists/trixie/${path}`]: index,
        "debian/dists/trixie/InRelease": gpg(
          ["--clearsign"],
          `Codename: trixie\nSHA256:\n ${sha256(index)} ${index.length} ${path}\n`,
        ),
      });
    });
  });

/** The lab's hosts can't reach Debian. This serves a stand-in on one's loopback or at `ip`, and gives the config fields that lead there. */
export async function serveDebianArchive(host: Host, ip = "127.0.0.1") {
  const address = `${ip}:${PORT}`;
  const folder = await archive();
  const server = host.start("Debian's archive", ["busybox", "httpd", "-f", "-p", address, "-h", folder]);
  await server.until("it to listen", async () => (await host.run(["ss", "-ltn"])).includes(address));
  return {
    mirrors: { "http://deb.debian.org": `http://${address}` },
    debian: { fingerprints: [readFileSync(join(folder, "fingerprint"), "utf8")] },
  };
}

/** Put before a command, this hides the host's boot loaders from it. */
export const WITHOUT_LOADERS = [
  ...["unshare", "--mount", "sh", "-c"],
  'for d in ipxe shim grub PXELINUX syslinux debian-installer; do [ ! -d /usr/lib/$d ] || mount -t tmpfs none /usr/lib/$d || exit; done; exec "$@"',
  "sh",
];
