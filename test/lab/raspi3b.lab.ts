import { readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parse } from "yaml";
import { sshKey } from "../support/install.js";
import { raspberryPiOs } from "../systems/upstream.js";
import { run } from "./support/command.js";
import { diskFile, MiB } from "./support/discovery.js";
import { Lab } from "./support/lab.js";
import { copyPiFiles, daemonWithPiFiles, kernelOnlyPiImage, replayRom, startKernel } from "./support/raspberry-pi.js";
import { netbootLan } from "./support/site.js";
import { until } from "./support/wait.js";

const PI = { model: 3, mac: "b8:27:eb:33:44:55", serial: "9a334455" } as const;

/** A user's own: a boot partition with a seed, and a root of 2 MiB. */
async function addSmallImage(assets: string) {
  const image = join(assets, "small.img");
  writeFileSync(image, "");
  truncateSync(image, 4 * MiB);
  const script = `printf 'start=1MiB,size=1MiB,type=c\\nstart=2MiB,type=83\\n' | sfdisk --quiet small.img
    mkfs.vfat --offset 2048 small.img 1024
    for name in config.txt user-data; do echo "# the image's" | mcopy -i small.img@@1M - ::$name; done
    yes root | head -c 4096 | dd of=small.img bs=1M seek=2 conv=notrunc; xz small.img`;
  await run(["sh", "-ec", script], assets);
}

const builder = await daemonWithPiFiles(t, await kernelOnlyPiImage());

t.test(
  "a Pi 3 that is declared by its serial waits in the discovery OS, is looked at, and writes its card",
  async (t) => {
    const lab = new Lab(t);
    const assets = lab.folder("assets");
    copyPiFiles(builder, assets);
    await addSmallImage(assets);
    const site = [
      { kind: "OperatingSystem", name: "small", image: { url: "late.img.xz" }, configure: "cloud-init" },
      { kind: "Workflow", name: "flash", steps: [{ do: "install", os: "small", user: "me", sshKeys: [sshKey(1)] }] },
      { kind: "Machine", name: "pi-01", serial: `00000000${PI.serial}` },
      { kind: "Claim", name: "two", count: 2, match: { firmware: "rpi" } },
    ];
    const { lan, daemon } = await netbootLan(lab, { assets }, JSON.stringify(site));

    const loaded = await replayRom(lan, PI);
    t.match(loaded.config, /^\[cm4\]\notg_mode=1\n\[all\]\n/m, "it has the image's own settings");
    t.notOk(readdirSync(loaded.folder).includes("pieeprom.upd"));
    const card = diskFile(lab, 64 * MiB);
    const serial = await startKernel(lan, "raspi3b", PI.mac, loaded, card);
    await serial.prints(/it fits claim "two", which is Pending/);

    await daemon.api("DELETE", "claims/two");
    const rule = { kind: "Rule", name: "pis", match: { model: "Raspberry Pi 3 Model B" }, workflow: "flash" };
    await daemon.api("POST", "apply", [{ ...site[0], image: { url: "small.img.xz" } }, rule]);
    await serial.prints(/wrote small \w+ to \/dev\/mmcblk\d/);
    await serial.exit();
    const { status } = await daemon.get("machine", "pi-01");
    t.has(status.inventory, {
      model: "Raspberry Pi 3 Model B",
      cpu: { cores: 4 },
      disks: [{ size: 64 * MiB, blank: true, removable: false }],
      nics: [{ mac: PI.mac }],
    });

    const read = (name: string) => run(["mtype", "-i", `${card}@@1M`, `::${name}`]);
    t.has(parse(await read("user-data")), {
      hostname: "pi-01",
      users: [{ name: "me", ssh_authorized_keys: [sshKey(1)] }],
    });
    t.match(await read("meta-data"), /local-hostname: "?pi-01/);
    t.equal(await read("config.txt"), "# the image's\n");
    t.equal(readFileSync(card).toString("latin1", 2 * MiB, 2 * MiB + 10), "root\nroot\n");
    t.equal(JSON.parse(await run(["sfdisk", "--json", card])).partitiontable.partitions.length, 2);
    t.equal(await replayRom(lan, PI), undefined, "from now on it is sent to its card");
  },
);

t.test("the discovery OS follows a newer image once that has been downloaded", async (t) => {
  const image = readFileSync(await kernelOnlyPiImage());
  image.write("START4.ELF", image.indexOf("start4.elf\n"));
  Object.assign(builder.upstream, raspberryPiOs("2026-12-01", image));
  const startFile = () => readFileSync(join(builder.config.assets, "discovery/rpi/start4.elf"), "utf8");
  t.equal(startFile(), "start4.elf\n");
  await builder.advance(2 * 3_600_000);
  await builder.api("POST", "installs/prepare", { os: "raspios-lite", user: "me", sshKeys: [sshKey(1)] });
  await until("the second build", () => builder.events("discovery-ready").length === 2, 200_000);
  t.equal(startFile(), "START4.ELF\n");
});
