import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import t from "tap";
import { program } from "../../src/cli/program.js";
import { version } from "../../src/daemon/version.js";
import { attempt, run } from "./support/command.js";
import { Lab } from "./support/lab.js";
import { buildPackage } from "./support/package.js";
import { projectRoot } from "./support/paths.js";
import { serverOnLan } from "./support/site.js";

const lab = new Lab(t);
const { tarball, deb } = await buildPackage(lab, lab.folder("out"));
const prefix = lab.folder("a prefix");
await run(["tar", "--extract", "--strip-components=1", "--file", tarball], prefix);
const root = lab.folder("root");
await run(["dpkg-deb", "--raw-extract", deb, root]);
const read = (...path: string[]) => readFileSync(join(...path), "utf8");

t.test("the tarball runs through a link, with no Node on the PATH", async (t) => {
  const bin = lab.folder("bin");
  symlinkSync(join(prefix, "bin/bootsmith"), join(bin, "bootsmith"));
  symlinkSync("/usr/bin/readlink", join(bin, "readlink"));
  const bootsmith = [`PATH=${bin}`, "bootsmith"];
  const { server } = await serverOnLan(new Lab(t));
  t.equal(await server.run([...bootsmith, "--version"]), `${version}\n`);

  const demo = server.start("demo", [...bootsmith, "demo"]);
  const [, admin] = await demo.prints(/(http:\S+)#token=.*Ctrl-C/s);
  t.match(demo.output, /"install": Succeeded/);
  for (const file of ["", "dashboard/main.js", "dashboard/lit-html/lit-html.js"])
    t.ok(await server.run(["curl", "--silent", "--fail", "--noproxy", "*", admin + file]), file);
  t.equal(await demo.stop(), 0);

  // The daemon loads many only when it needs them, so the demo wouldn't miss a file that was pruned.
  const app = join(prefix, "lib/bootsmith");
  const sources = await run(["grep", "-rhoP", String.raw`(from |import\()"\K[@a-z][^":]*(?="[;)])`, "dist/src"], app);
  const imports = [...new Set(sources.trim().split("\n"))].map((name) => `await import("${name}");`);
  t.ok(imports.includes('await import("openpgp");'));
  t.match(await attempt([join(app, "node"), "--input-type=module", "--eval", imports.join("")], app), { code: 0 });
});

t.test("the .deb has the unit, the user and a config whose examples are valid", async (t) => {
  const control = read(root, "DEBIAN/control");
  t.match(control, `Version: ${version}\nArchitecture: amd64\n`);
  t.match(control, /^Depends: libc6 \(>= 2\.\d+\), .*libstdc\+\+6 \(>= \d+/m);
  t.notMatch(control, /^Depends:.*node/m);
  t.equal(read(root, "DEBIAN/conffiles"), "/etc/bootsmith/bootsmith.yaml\n");
  t.match(read(root, "usr/lib/systemd/system/bootsmith.service"), /^ExecStart=\/usr\/bin\/bootsmith serve /m);
  t.match(read(root, "usr/lib/sysusers.d/bootsmith.conf"), /^u bootsmith /);
  t.equal(await run(["md5sum", "--check", "--quiet", "DEBIAN/md5sums"], root), "");
  t.notMatch(await run(["dpkg-deb", "--contents", deb]), /^(?!(-rw-r--r--|[d-]rwxr-xr-x) root\/root )./m);

  const { server } = await serverOnLan(new Lab(t));
  const serve = [
    join(root, "usr/bin/bootsmith"),
    "serve",
    "--data",
    lab.folder("data"),
    "--assets",
    lab.folder("assets"),
    "--config",
  ];
  const config = join(root, "etc/bootsmith/bootsmith.yaml");
  t.match(await server.attempt([...serve, config]), { code: 1, stderr: /name the interface to serve/ });
  const examples = read(config).match(/^#networks:\n(# {2}.*\n)+/gm);
  t.equal(examples.length, 2);
  for (const example of examples) {
    const edited = join(lab.folder("config"), "bootsmith.yaml");
    writeFileSync(
      edited,
      `${read(config).replace(example, example.replace(/^#/gm, ""))}loaders: { download: false }\n`,
    );
    const daemon = server.start("daemon", [...serve, edited]);
    await daemon.prints(/"msg":"ready"/);
    t.equal(await daemon.stop(), 0);
  }
});

t.test("both have the licence of Node and of each module, and OpenPGP.js as npm has it", async (t) => {
  const { packages } = JSON.parse(read(projectRoot, "package-lock.json"));
  const held = Object.keys(packages).filter((path) => path && existsSync(join(prefix, "lib/bootsmith", path)));
  t.ok(held.includes("node_modules/@lmdb/lmdb-linux-x64"));
  t.notOk(held.some((path) => packages[path].dev));
  const headings = held.map((path) => `\n${path.replace(/.*node_modules\//, "")} ${packages[path].version}\nLicence: `);
  for (const text of [
    read(prefix, "share/doc/bootsmith/third-party-licences"),
    read(root, "usr/share/doc/bootsmith/copyright"),
  ]) {
    const wanted = [
      `Node.js ${process.versions.node}\n`,
      "GNU LESSER GENERAL PUBLIC",
      "OpenLDAP Public License",
      ...headings,
    ];
    t.same(
      wanted.filter((part) => !text.includes(part)),
      [],
    );
  }
  t.match(read(prefix, "share/doc/bootsmith/GPL-3"), "GNU GENERAL PUBLIC LICENSE");
  t.match(read(prefix, "share/doc/bootsmith/LGPL-2"), "GNU LIBRARY GENERAL PUBLIC LICENSE");
  const copies = [projectRoot, join(root, "usr/lib/bootsmith")].map((app) => join(app, "node_modules/openpgp"));
  t.equal(await run(["diff", "--recursive", "--brief", ...copies]), "");
});

t.test("both have the whole manual, and what names a file of it finds that file", async (t) => {
  for (const doc of [join(prefix, "share/doc/bootsmith"), join(root, "usr/share/doc/bootsmith")]) {
    t.equal(await run(["diff", "--recursive", "--brief", join(projectRoot, "docs"), join(doc, "docs")]), "");
    const pages = readdirSync(doc, { recursive: true, encoding: "utf8" }).filter((name) => name.endsWith(".md"));
    const linked = pages.flatMap((page) =>
      [...read(doc, page).matchAll(/\]\(([\w./-]+)[#)]/g)].map(([, target]) => join(dirname(page), target)),
    );
    t.ok(linked.includes("CHANGELOG.md"));
    t.same(
      linked.filter((file) => !existsSync(join(doc, file))),
      [],
    );
  }
  for (const file of ["share/bootsmith/bootsmith.yaml", "share/man/man1/bootsmith.1"]) {
    const [path] = /\/usr\/share\/doc\/\S+\.md/.exec(read(prefix, file));
    t.ok(existsSync(join(root, path)), path);
  }
});

t.test("the man page has every command and option, and man has no complaint", async (t) => {
  const page = join(root, "usr/share/man/man1/bootsmith.1.gz");
  const { stdout, stderr } = await attempt(["env", "LC_ALL=C.UTF-8", "MANWIDTH=400", "man", "--warnings", "-l", page]);
  t.equal(stderr, "");
  const partsOf = (command) => [
    command.description(),
    ...command.options.map(({ flags }) => flags),
    ...command.commands.flatMap(partsOf),
  ];
  t.same(
    partsOf(program).filter((part) => !stdout.includes(part)),
    [],
  );
});

/** Each gives what its shell offers at the end of a line. */
const SHELLS = {
  async bash(line: string) {
    const script = `source "$0"; read -ra COMP_WORDS <<<"$1"; [[ $1 != *" " ]] || COMP_WORDS+=("")
      COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _bootsmith bootsmith "\${COMP_WORDS[-1]}" "\${COMP_WORDS[-2]}"; echo "\${COMPREPLY[@]}"`;
    return run(["bash", "-c", script, join(root, "usr/share/bash-completion/completions/bootsmith"), line]);
  },
  async fish(line: string) {
    const file = join(root, "usr/share/fish/vendor_completions.d/bootsmith.fish");
    const script = "source $argv[1]; complete --do-complete $argv[2] | cut -f1";
    return run(["env", `HOME=${lab.folder("home")}`, "fish", "--no-config", "-c", script, file, line]);
  },
  // zsh completes only on a terminal. Here a Tab inserts every match, and Enter prints them.
  async zsh(line: string) {
    const script = `zmodload zsh/zpty; zpty shell zsh -f -i
      zpty -w shell "fpath=($0 \\$fpath); autoload compinit; compinit -u -D; bootsmith() { echo \\"<\\$*>\\" }"
      zpty -w shell "zle -C all complete-word _generic; zstyle ':completion:all:*' completer _all_matches _complete"
      zpty -w shell "zstyle ':completion:all:*' insert true; bindkey '^I' all"
      zpty -w shell "$1"$'\\t'; zpty -r shell out '*<[^$]*>'$'\\r''*'; print -r -- $out`;
    const printed = await run(
      ["zsh", "-fc", script, join(root, "usr/share/zsh/vendor-completions"), line],
      undefined,
      60_000,
    );
    return /.*<(.*)>/s.exec(printed)[1].slice(line.lastIndexOf(" ") - "bootsmith".length);
  },
};

for (const [shell, complete] of Object.entries(SHELLS))
  t.test(`${shell} completes commands, options and their values`, async (t) => {
    const offers = async (line: string) => (await complete(`bootsmith ${line}`)).trim().split(/\s+/).sort();
    t.same(await offers(""), program.commands.map((command) => command.name()).sort());
    t.same(await offers("--data here token "), ["create", "list", "revoke"]);
    t.same(await offers("token create ci --role "), ["admin", "operator", "viewer"]);
    t.same(await offers("serve --l"), ["--lease-time", "--log-level"]);
    t.same(await offers("schema "), ["config", "resources"]);
  });

t.test("a Node that wouldn't run from the package is refused, and nothing is written", async (t) => {
  const out = join(lab.folder("refused"), "out");
  const build = (...flags: string[]) =>
    attempt([process.execPath, "scripts/package.js", "--out", out, ...flags], projectRoot);
  const refusal = (stderr: RegExp) => ({ code: 1, stdout: /^$/, stderr });
  t.match(await build("--arch", "arm64"), refusal(/is for amd64, not arm64.\nUnpack node-VERSION-linux-arm64.*--node/));
  t.match(await build("--node", "/usr/bin/curl"), refusal(/needs .*libcurl.*neither holds nor depends on/));
  t.match(await build("--node", "/bin/true"), refusal(/isn't a release of Node/));

  const bin = join(lab.folder("release"), "bin");
  mkdirSync(bin);
  const alone = join(bin, basename(process.execPath));
  cpSync(process.execPath, alone);
  t.match(await build("--node", alone), refusal(/licence must go into the package/));
  writeFileSync(
    alone,
    Buffer.concat([readFileSync("/bin/true"), Buffer.from("https://nodejs.org/download/release/v18.20.4/")]),
  );
  t.match(await build("--node", alone), refusal(/is Node 18\.20\.4, and Bootsmith needs/));
  t.notOk(existsSync(out));
});
