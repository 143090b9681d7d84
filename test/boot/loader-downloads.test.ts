import { readdirSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { FileCache } from "../../src/assets/file-cache.js";
import { AssetFolder } from "../../src/assets/folder.js";
import { chooseBootFile } from "../../src/boot/boot-file.js";
import { checkFiles } from "../../src/boot/checks.js";
import { LoaderDownloads } from "../../src/boot/loader-downloads.js";
import { Loaders } from "../../src/boot/loaders.js";
import { Config, downloadsLoaders } from "../../src/resources/config.js";
import { registryIn } from "../discovery/builder-rig.js";
import { eventually } from "../support/daemon.js";
import { standInArchive } from "../support/debian-archive.js";
import { folderWith, writeFiles } from "../support/folder.js";

const IPXE = ["undionly.kpxe", "snponly.efi", "ipxe.efi", "ipxe-arm64.efi", "ipxe-riscv64.efi"];

t.test("serve downloads loaders unless it is told not to, or serves only loopback", async (t) => {
  const downloads = (name, loaders = {}) =>
    downloadsLoaders(Config.parse({ networks: [{ interface: name }], loaders }));
  t.equal(downloads("eth1"), true);
  t.equal(downloads("eth1", { download: false }), false);
  t.equal(downloads("lo"), false);
});

t.test("a missing loader is downloaded, later if the archive is down, and the site's own come first", async (t) => {
  const files = Object.fromEntries(IPXE.map((name) => [`usr/lib/ipxe/${name}`, `Debian's ${name}`]));
  const archive = await standInArchive(t, [{ name: "ipxe", files }]);
  const folder = folderWith(t, { "assets/ipxe.efi": "mine" });
  const { registry, advance } = await registryIn(t, folder);
  const assets = new AssetFolder(join(folder, "assets"), new FileCache());
  const loaders = new Loaders(assets, { open: async () => undefined } as never);
  const downloads = (loaders.downloads = new LoaderDownloads(registry, loaders, archive.settings));
  t.teardown(() => downloads.stop());
  const doctor = async () =>
    (await checkFiles(assets, loaders, registry.catalog(registry.db), [], registry.discoveryBuilds))[0];
  const bootFile = async (arch) => {
    const request = {
      client: { program: "pxe", facts: { firmware: "uefi", arch } },
      order: { action: "run", loader: "ipxe" },
    };
    return Object.values(await chooseBootFile(loaders, request as never))[1];
  };

  archive.state.down = true;
  await downloads.review();
  t.match(await doctor(), { result: "note", message: "undionly.kpxe is being downloaded from Debian's archive" });
  await eventually(() => downloads.status("undionly.kpxe").state === "Failed");
  await downloads.review();
  t.match(await doctor(), {
    result: "problem",
    message:
      /put it in \S+assets under that name. It is \/usr\/lib\/ipxe\/undionly.kpxe in Debian's package ipxe.* after 1\d s.*InRelease/,
  });
  t.equal(archive.requests.length, 1);

  archive.state.down = false;
  advance(15_000);
  t.match(await bootFile("arm64"), "ipxe-arm64.efi is being downloaded");
  await eventually(() => !downloads.status("ipxe-arm64.efi"));
  t.same(readdirSync(join(assets.root, "loaders")), IPXE.filter((name) => name !== "ipxe.efi").sort());
  t.match(await doctor(), { result: "ok" });
  t.equal(await bootFile("arm64"), "ipxe-arm64.efi");
  t.equal(await bootFile("x86_64"), "ipxe.efi");
  writeFiles(assets.root, { "shimaa64.efi": "mine", "grubaa64.efi": "mine" });
  loaders.lookAgain();
  t.equal(await bootFile("arm64"), "shimaa64.efi");
});
