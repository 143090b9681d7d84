// Turns the tarball's tree into a .deb, moving what Debian keeps elsewhere.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { filesIn, write } from "./files.js";
import { removeEmptyFolders } from "./modules.js";
import { GNU_LICENCES } from "./tree.js";

const CONFIG = "etc/bootsmith/bootsmith.yaml";
const DOC = "usr/share/doc/bootsmith";
const MAN_PAGE = "usr/share/man/man1/bootsmith.1";
const UNIT = "usr/lib/systemd/system/bootsmith.service";

/** Takes the folder `tree` away, works in the new folder `root`, and gives the path of the .deb in `out`. */
export function buildDeb(tree, root, out, { manifest, arch, depends }) {
  const at = (path) => join(root, path);
  const move = (from, to) => {
    mkdirSync(dirname(at(to)), { recursive: true });
    renameSync(at(from), at(to));
  };
  const putCompressed = (path, content) => write(at(`${path}.gz`), gzipSync(content, { level: 9 }));
  mkdirSync(root);
  renameSync(tree, at("usr"));
  move("usr/share/bootsmith/bootsmith.yaml", CONFIG);
  move("usr/share/zsh/site-functions/_bootsmith", "usr/share/zsh/vendor-completions/_bootsmith");
  putCompressed(MAN_PAGE, readFileSync(at(MAN_PAGE)));
  rmSync(at(MAN_PAGE));
  // Hosts that drop /usr/share/doc keep each package's copyright file.
  const licences = at(`${DOC}/third-party-licences`);
  write(at(`${DOC}/copyright`), [at(`${DOC}/copyright`), licences].map((file) => readFileSync(file)).join("\n"));
  rmSync(licences);
  // Debian has these in /usr/share/common-licenses.
  for (const name of GNU_LICENCES) rmSync(at(`${DOC}/${name}`));
  // systemd would prefer a copy that npm once put in /usr/local/bin.
  write(at(UNIT), readFileSync(at(UNIT), "utf8").replace(/^ExecStart=/m, "$&/usr/bin/"));
  write(at("usr/share/lintian/overrides/bootsmith"), readFileSync("packaging/debian/lintian-overrides"));

  // In Debian's order, only a tilde puts 1.0.0-rc.1 before 1.0.0.
  const version = manifest.version.replaceAll("-", "~");
  const control = readFileSync("packaging/debian/control", "utf8");
  const [, maintainer] = /^Maintainer: (.*)/m.exec(control);
  const date = new Date().toUTCString().replace("GMT", "+0000");
  const entry = [
    `bootsmith (${version}) stable; urgency=medium`,
    "  * See CHANGELOG.md.",
    ` -- ${maintainer}  ${date}\n`,
  ];
  putCompressed(`${DOC}/changelog`, entry.join("\n\n"));
  removeEmptyFolders(root);

  const files = filesIn(root);
  const size = files.reduce((sum, file) => sum + Math.ceil(statSync(at(file)).size / 1024), 0);
  const fields = { VERSION: version, ARCH: arch, SIZE: size, LIBRARIES: depends.join(", ") };
  write(
    at("DEBIAN/control"),
    control.replace(/@([A-Z]+)@/g, (_, name) => fields[name]),
  );
  const sumOf = (file) =>
    `${createHash("md5")
      .update(readFileSync(at(file)))
      .digest("hex")}  ${file}\n`;
  write(
    at("DEBIAN/md5sums"),
    files
      .filter((file) => file !== CONFIG)
      .map(sumOf)
      .join(""),
  );
  write(at("DEBIAN/conffiles"), `/${CONFIG}\n`);
  for (const script of ["postinst", "prerm", "postrm"])
    write(at(`DEBIAN/${script}`), readFileSync(`packaging/debian/${script}`), 0o755);

  const deb = join(out, `bootsmith_${version}_${arch}.deb`);
  execFileSync("dpkg-deb", ["--root-owner-group", "--build", root, deb], { stdio: ["ignore", "ignore", 2] });
  return deb;
}
