import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { getPriority } from "node:os";
import { join } from "node:path";
import { pino } from "pino";
import t from "tap";
import { FileCache } from "../../src/assets/file-cache.js";
import { AssetFolder } from "../../src/assets/folder.js";
import { checkFiles } from "../../src/boot/checks.js";
import { Loaders } from "../../src/boot/loaders.js";
import { openDataFolder } from "../../src/daemon/data-folder.js";
import { DiscoveryBuilder } from "../../src/discovery/builder.js";
import { DiscoveryNeed } from "../../src/discovery/need.js";
import { readDocuments } from "../../src/documents/documents.js";
import { applySources } from "../../src/fleet/apply/apply.js";
import { Registry } from "../../src/fleet/registry.js";
import { buildsDiscoveryOs, Config } from "../../src/resources/config.js";
import { Events } from "../../src/telemetry/events.js";
import { eventually, serve } from "../support/daemon.js";
import { ipxe, nthMac } from "../support/dhcp-client.js";
import { folderWith, writeFiles } from "../support/folder.js";
import { busybox, elf, kernelModule, readInitrd, VERSION, x86Kernel } from "./parts.js";

const MINUTE = 60_000;
const LINUX = "{ kind: BootProfile, name: linux, kernel: vmlinuz }";
const workflow = (fields = "", step = "{ do: boot, bootProfile: linux }") =>
  `[${LINUX}, { kind: Workflow, name: w, steps: [${step}], ${fields} }]`;

/** Stand-ins that download nothing. A file named `hang` or `offline` beside them makes apt act so. */
const APT = {
  "bin/apt-get": `#!/bin/sh
cd "$(dirname "$0")/.." || exit
case $* in
*update)
  if [ -e offline ]; then echo "W: Failed to fetch http://mirror.example/InRelease  Network is unreachable" >&2; fi
  if [ -e hang ]; then echo $$ >pid.new && mv pid.new pid; fi
  while [ -e hang ]; do sleep 0.05; done ;;
*" download "*) : >"$OLDPWD/all.deb" ;;
esac
`,
  "bin/apt-cache": `#!/bin/sh\n[ -e "$(dirname "$0")/../offline" ] || echo "  Depends: linux-image-${VERSION}"\n`,
  "bin/apt-config": "#!/bin/sh\n",
  "bin/dpkg-deb": '#!/bin/sh\ncp -R "$(dirname "$0")/../package" "$3"\n',
  [`package/boot/vmlinuz-${VERSION}`]: x86Kernel(),
  [`package/lib/modules/${VERSION}/kernel/drivers/net/ethernet/nic.ko`]: kernelModule(),
  "package/bin/busybox": busybox(),
  "package/bin/zstd": elf({}),
};

async function registryIn(t, folder) {
  const data = await openDataFolder(join(folder, "data"), join(folder, "assets"));
  t.teardown(() => data.close());
  let ahead = 0;
  const clock = () => Date.now() + ahead;
  const { enrollment, limits } = Config.parse({});
  const events = new Events(pino({ enabled: false }), clock);
  const registry = new Registry(data.db, clock, events, { enrollment, limits, networks: [], addresses: [] });
  const apply = (text) => applySources(registry, readDocuments(text, "site.yaml", []));
  return { registry, apply, advance: (ms) => (ahead += ms) };
}

/** A builder on a host whose apt is the stand-in. */
async function builderWith(t, files = {}) {
  const folder = folderWith(t, { ...APT, ...files });
  const at = (path) => join(folder, path);
  for (const name of readdirSync(at("bin"))) chmodSync(at(`bin/${name}`), 0o755);
  mkdirSync(at("tmp"));
  const { env } = process;
  const before = { PATH: env.PATH, TMPDIR: env.TMPDIR ?? "" };
  Object.assign(env, { PATH: `${at("bin")}:${env.PATH}`, TMPDIR: at("tmp") });
  t.teardown(() => void Object.assign(env, before));

  const { registry, apply, advance } = await registryIn(t, folder);
  const assets = new AssetFolder(at("assets"), new FileCache());
  const builder = new DiscoveryBuilder(registry, assets, at("data"));
  t.teardown(() => builder.stop());
  const events = () => registry.events.recent().filter(({ type }) => type.startsWith("discovery-"));
  return {
    ...{ folder, at, builder, registry, assets, apply, advance },
    told: () => events().map(({ type }) => type.replace("discovery-", "")),
    failure: (arch = "x86_64") => eventually(() => builder.status(arch)?.state === "Failed" && builder.status(arch)),
    hungApt: () => eventually(() => existsSync(at("pid")) && Number(readFileSync(at("pid"), "utf8"))),
    async doctor() {
      const loaders = new Loaders(assets, new FileCache());
      const findings = await checkFiles(assets, loaders, registry.catalog(registry.db), [], builder);
      return findings.filter(({ check }) => check === "discovery");
    },
  };
}

function isRunning(pid) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

t.test("which sites need the discovery OS, and for which architectures", async (t) => {
  const installer = `
- { kind: Template, name: t, body: "{ variant: fcos, version: 1.4.0 }" }
- { kind: BootProfile, name: linux, kernel: vmlinuz, installIgnition: t }
- { kind: Workflow, name: w, repeat: always, steps: [{ do: boot, bootProfile: linux }] }`;
  const armProfile = "{ kind: BootProfile, name: arm, arch: { arm64: { kernel: Image } } }";
  const cases: [string, string, string[]][] = [
    ["an install", workflow(), ["x86_64"]],
    ["an install that overwrites", workflow("overwrite: true"), []],
    ["a diskless boot", workflow("repeat: always"), []],
    ["a boot that doesn't provision", workflow("provisions: false"), []],
    ["an installer at every boot", installer, ["x86_64"]],
    ["an agent step", workflow("overwrite: true", "{ do: wipe, all: true }"), ["x86_64"]],
    ["a hardware profile", "{ kind: HardwareProfile, name: h, expect: { memory: 1GiB } }", ["x86_64"]],
    ["a rule about inventory", "{ kind: Rule, name: r, match: { memory: 1GiB }, labels: { a: b } }", ["x86_64"]],
    ["a claim about inventory", "{ kind: Claim, name: c, match: { memory: 1GiB } }", ["x86_64"]],
    ["a claim that picks a disk", "{ kind: Claim, name: c, match: {}, providers: [storage] }", ["x86_64"]],
    ["a claim of any machine", "{ kind: Claim, name: c, match: {} }", []],
    ["an arm64 profile beside an install", `${workflow()}\n---\n${armProfile}`, ["x86_64", "arm64"]],
    ["an arm64 profile alone", armProfile, []],
  ];
  for (const [name, site, architectures] of cases) {
    const { registry, apply } = await registryIn(t, folderWith(t));
    const following = new DiscoveryNeed(registry);
    await apply(site);
    t.same(following.architectures(), architectures, `${name}, applied`);
    t.same(new DiscoveryNeed(registry).architectures(), architectures, `${name}, stored`);
  }
});

t.test("a stored arm64 machine adds its architecture", async (t) => {
  const site = await serve(t, { site: workflow() });
  await site.dhcp.lease(nthMac(1), ipxe(11));
  await site.daemon.close();
  const { registry } = await registryIn(t, join(site.config.data, ".."));
  t.same(new DiscoveryNeed(registry).architectures(), ["x86_64", "arm64"]);
});

t.test("serve builds unless it is told not to, or serves only loopback", async (t) => {
  const builds = (name, discovery = {}) =>
    buildsDiscoveryOs(Config.parse({ networks: [{ interface: name }], discovery }));
  t.equal(builds("eth1"), true);
  t.equal(builds("eth1", { build: false }), false);
  t.equal(builds("lo"), false);
});

t.test("applying a site builds the image at low priority, and doctor shows how it goes", async (t) => {
  const { at, builder, apply, told, doctor, hungApt } = await builderWith(t, { hang: "" });
  await builder.review();
  t.equal(builder.status("x86_64"), undefined);

  await apply(workflow());
  t.equal(getPriority(await hungApt()), Math.min(getPriority() + 10, 19));
  await eventually(() => builder.status("x86_64").message.endsWith("reading apt's sources"));
  t.match(await doctor(), [{ result: "note", message: /for x86_64 is being built.*reading apt's sources/ }]);

  rmSync(at("hang"));
  await eventually(() => told().includes("ready"));
  t.same(told(), ["build", "ready"]);
  t.equal(builder.status("x86_64"), undefined);
  t.match(await doctor(), [{ result: "ok", message: "built for x86_64" }]);
  t.same(readdirSync(at("assets/discovery/x86_64")), ["initrd.img", "vmlinuz"]);
  t.ok(readInitrd(readFileSync(at("assets/discovery/x86_64/initrd.img"))).has("init"));
  t.same(readdirSync(at("tmp")), []);
});

t.test("a request is Building at once, and stopping ends apt and leaves nothing", async (t) => {
  const { at, builder, told, hungApt } = await builderWith(t, { hang: "" });
  for (const arch of ["arm64", "x86_64", "riscv64"]) builder.request(arch);
  t.match(builder.status("arm64"), { state: "Building" });
  t.equal(builder.status("riscv64"), undefined);
  const apt = await hungApt();
  t.match(builder.status("x86_64"), { state: "Building", message: "waiting for its turn" });

  await builder.stop();
  await eventually(() => !isRunning(apt));
  t.same(told(), ["build", "cancelled"]);
  t.same(readdirSync(at("tmp")), []);
  t.same(readdirSync(at("assets/discovery"), { recursive: true }), ["arm64"]);
});

t.test("a daemon clears what its own killed build left, and not another's", async (t) => {
  const { at, registry, assets, builder, hungApt } = await builderWith(t, { hang: "" });
  builder.request("x86_64");
  await hungApt();
  await new DiscoveryBuilder(registry, assets, at("other-data")).stop();
  t.equal(readdirSync(at("tmp")).length, 1);
  await new DiscoveryBuilder(registry, assets, at("data")).stop();
  t.same(readdirSync(at("tmp")), []);
  t.same(readdirSync(at("assets/discovery/x86_64")), []);
});

t.test("with no network it says what to do, and tries again later rather than for each request", async (t) => {
  const { at, builder, apply, advance, told, doctor, failure } = await builderWith(t, { offline: "" });
  await apply(workflow());
  const { message } = await failure();
  t.match(message, /can't reach its sources.*Network is unreachable.*discovery build --arch x86_64.*overwrite: true/);
  t.match(message, "after 1 min");
  t.match(await doctor(), [{ result: "problem", message: "can't reach its sources" }]);
  builder.request("x86_64");
  await builder.review();
  t.same(told(), ["build", "failed"]);

  advance(MINUTE);
  await builder.review();
  t.match((await failure()).message, "after 2 min");

  rmSync(at("offline"));
  advance(2 * MINUTE);
  await builder.review();
  await eventually(() => told().includes("ready"));
  t.same(told(), ["build", "failed", "build", "failed", "build", "ready"]);
});

t.test("with no apt it says so, until an image is copied in", async (t) => {
  const { folder, at, builder, failure } = await builderWith(t);
  const path = process.env.PATH;
  process.env.PATH = at("nowhere");
  builder.request("x86_64");
  t.match((await failure()).message, /there is no apt-get here to fetch a kernel\. Run `bootsmith discovery build/);
  process.env.PATH = path;
  writeFiles(folder, { "assets/discovery/x86_64/vmlinuz": "mine", "assets/discovery/x86_64/initrd.img": "mine" });
  await builder.review();
  t.equal(builder.status("x86_64"), undefined);
});

t.test("a build that hangs is ended", async (t) => {
  const { builder, advance, failure, hungApt } = await builderWith(t, { hang: "" });
  builder.request("x86_64");
  await hungApt();
  advance(61 * MINUTE);
  await builder.review();
  t.match((await failure()).message, "it took more than 60 minutes");
});

t.test("the user's files are never replaced", async (t) => {
  const { folder, at, builder, told, failure, hungApt } = await builderWith(t, {
    hang: "",
    "assets/discovery/arm64/vmlinuz": "half",
  });
  builder.request("arm64");
  t.match((await failure("arm64")).message, "has vmlinuz but no usable image. Delete vmlinuz");
  t.equal(readFileSync(at("assets/discovery/arm64/vmlinuz"), "utf8"), "half");

  builder.request("x86_64");
  await hungApt();
  writeFiles(folder, { "assets/discovery/x86_64/vmlinuz": "mine", "assets/discovery/x86_64/initrd.img": "mine" });
  rmSync(at("hang"));
  await eventually(() => told().includes("cancelled"));
  t.equal(builder.status("x86_64"), undefined);
  for (const name of ["vmlinuz", "initrd.img"])
    t.equal(readFileSync(at(`assets/discovery/x86_64/${name}`), "utf8"), "mine");
});

t.test("nothing is built for a site that brings its own discovery OS", async (t) => {
  const download = `{ kind: Asset, name: a, path: discovery/x86_64/vmlinuz, url: "http://files.example/k", sha256: "${"a".repeat(64)}" }`;
  for (const own of ["{ kind: BootProfile, name: discovery, kernel: mine }", download]) {
    await t.test(own.slice(0, 30), async (t) => {
      const { builder, apply } = await builderWith(t);
      await apply(`${workflow()}\n---\n${own}`);
      await builder.review();
      builder.request("x86_64");
      t.equal(builder.status("x86_64"), undefined);
    });
  }
});
