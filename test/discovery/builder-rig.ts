import { mkdirSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { FileCache } from "../../src/assets/file-cache.js";
import { AssetFolder } from "../../src/assets/folder.js";
import { checkFiles } from "../../src/boot/checks.js";
import { Loaders } from "../../src/boot/loaders.js";
import { openDataFolder } from "../../src/daemon/data-folder.js";
import { DiscoveryBuilder } from "../../src/discovery/builder.js";
import { readDocuments } from "../../src/documents/documents.js";
import { applySources } from "../../src/fleet/apply/apply.js";
import { Registry } from "../../src/fleet/registry.js";
import { Config } from "../../src/resources/config.js";
import { Events } from "../../src/telemetry/events.js";
import { eventually } from "../support/daemon.js";
import { standInArchive } from "../support/debian-archive.js";
import { folderWith } from "../support/folder.js";
import { busybox, elf, kernelModule, VERSION, x86Kernel } from "./parts.js";

const LINUX = "{ kind: BootProfile, name: linux, kernel: vmlinuz }";
export const workflow = (fields = "", step = "{ do: boot, bootProfile: linux }") =>
  `[${LINUX}, { kind: Workflow, name: w, steps: [${step}], ${fields} }]`;

const kernel = {
  [`boot/vmlinuz-${VERSION}`]: x86Kernel(),
  [`usr/lib/modules/${VERSION}/kernel/drivers/net/ethernet/nic.ko`]: kernelModule([
    "firmware=nic.bin",
    "firmware=absent.bin",
  ]),
  [`usr/lib/modules/${VERSION}/kernel/drivers/scsi/hba.ko`]: kernelModule(["firmware=hba.bin"]),
};
const firmware = Object.fromEntries(["nic", "hba", "wifi"].map((name) => [`usr/lib/firmware/${name}.bin`, name]));
const PACKAGES = [
  { name: "linux-image-amd64", fields: { Depends: `linux-image-${VERSION} (= 1)` } },
  { name: `linux-image-${VERSION}`, fields: { Depends: "kmod" }, files: kernel },
  { name: "busybox-static", files: { "usr/bin/busybox": busybox() } },
  { name: "zstd", files: { "usr/bin/zstd": elf({}) } },
  { name: "firmware-realtek", files: firmware },
];

export async function registryIn(t, folder) {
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

/** The running build whose temporary folder is this one. */
function buildIn(tmp) {
  const read = (pid, name) => {
    try {
      return readFileSync(`/proc/${pid}/${name}`, "utf8");
    } catch {
      return "";
    }
  };
  const children = readdirSync("/proc").filter(
    (pid) => read(pid, "stat").split(") ")[1]?.split(" ")[1] === `${process.pid}`,
  );
  return Number(children.find((pid) => read(pid, "environ").includes(`TMPDIR=${tmp}\0`)) ?? 0);
}

/** A builder whose Debian is a stand-in. */
export async function builderWith(t, files = {}) {
  const folder = folderWith(t, files);
  const at = (path) => join(folder, path);
  mkdirSync(at("tmp"));
  const { env } = process;
  const before = env.TMPDIR ?? "";
  env.TMPDIR = at("tmp");
  t.teardown(() => void (env.TMPDIR = before));
  const archive = await standInArchive(t, PACKAGES);

  const { registry, apply, advance } = await registryIn(t, folder);
  const assets = new AssetFolder(at("assets"), new FileCache());
  const builder = new DiscoveryBuilder(registry, assets, at("data"), archive.settings);
  t.teardown(() => builder.stop());
  // Without the warning of the firmware that the stand-in lacks.
  const events = () =>
    registry.events
      .recent()
      .filter(({ type, level }) => type.startsWith("discovery-") && (type !== "discovery-build" || level === "info"));
  return {
    ...{ folder, at, builder, registry, assets, apply, advance, archive },
    told: () => events().map(({ type }) => type.replace("discovery-", "")),
    failure: (arch = "x86_64") => eventually(() => builder.status(arch)?.state === "Failed" && builder.status(arch)),
    child: () => buildIn(at("tmp")),
    asked: () => eventually(() => archive.requests.length > 0),
    async doctor() {
      const loaders = new Loaders(assets, new FileCache());
      const findings = await checkFiles(assets, loaders, registry.catalog(registry.db), [], builder);
      return findings.filter(({ check }) => check === "discovery");
    },
  };
}
