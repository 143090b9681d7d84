// The real agent installs on a file, and the tools that people use judge the result.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parse } from "yaml";
import { fatVolume } from "../../src/disk/fat.js";
import { serveDiscovery } from "../support/agent.js";
import { MIB } from "../support/disk-image.js";
import { folderWith } from "../support/folder.js";
import { machineRoot } from "../support/hardware.js";
import { LOGIN, MINE, prepared } from "../support/install.js";
import { randomFrom } from "../support/random.js";

const tool = (command, input = "") =>
  execFileSync("sh", ["-ec", command], { input, encoding: "utf8", stdio: "pipe", maxBuffer: 2 ** 26 });
const applets = folderWith(t);
execFileSync("busybox", ["--install", "-s", applets]);
const SHELLS = { busybox: [`${applets}/sh`, applets], dash: ["dash", process.env.PATH] };

/** `script` is sfdisk's. Each Linux partition has an ext4 with the file /hello. */
function imageOf(t, script, mebibytes) {
  const folder = folderWith(t, { "root/hello": "hello\n" });
  const file = join(folder, "image");
  writeFileSync(file, Buffer.from([0xfa, 0xf4]));
  truncateSync(file, mebibytes * MIB);
  tool(`sfdisk -q ${file}`, script);
  for (const { start, size } of tableOf(file).filter(({ type }) => /^(0FC63DAF|83$)/.test(type)))
    tool(`mke2fs -q -t ext4 -d ${folder}/root -E offset=${start * 512},nodiscard ${file} ${size / 2}k`);
  return readFileSync(file);
}

const tableOf = (file) => JSON.parse(tool(`sfdisk --json ${file}`)).partitiontable.partitions;

/** Resolves to the disk, once the agent has written it and ended. */
async function install(t, shell, image, { configure = "cloud-init", size = 200 * MIB + 512, ...fields } = {}) {
  const site = await serveDiscovery(t, JSON.stringify({ ...MINE, configure }), { assets: { "mine.raw": image } });
  const mac = "52:54:00:ab:16:01";
  await prepared(site, "mine");
  t.equal(
    (await site.api("POST", `machines/${mac}/install`, { os: "mine", name: "nas", ...LOGIN, ...fields })).status,
    200,
  );
  await site.netboot(mac);
  const root = machineRoot(folderWith(t), { disks: [{ name: "sda", size }], nics: [{ mac }] });
  const disk = join(root, "dev/sda");
  // Blank by its ends, with an old system's bytes between them.
  tool(`tr '\\0' '\\245' </dev/zero | dd of=${disk} bs=1M seek=1 count=150 iflag=fullblock conv=notrunc`);
  const agent = spawn(SHELLS[shell][0], { env: { PATH: SHELLS[shell][1], BOOTSMITH_ROOT: root } });
  t.teardown(() => void agent.kill());
  agent.stdin.end((await site.http("/agent.sh")).text);
  const [output] = await Promise.all([agent.stdout.toArray(), once(agent, "close")]);
  t.match(output.join(""), /install: done\n.*its disk is written/s);
  t.match(tool(`sfdisk --verify ${disk} 2>&1`), /^\S+:\nNo errors detected/, "sfdisk has no complaint");
  const partitions = tableOf(disk).map((partition) => ({ ...partition, offset: partition.start * 512 }));
  for (const { offset } of partitions.filter(({ type }) => /^(0FC63DAF|83$)/.test(type))) {
    tool(`e2fsck -fn '${disk}?offset=${offset}'`);
    t.equal(tool(`debugfs -R 'cat /hello' '${disk}?offset=${offset}'`), "hello\n");
  }
  return { disk, partitions };
}

for (const shell of Object.keys(SHELLS))
  for (const label of ["gpt", "dos"])
    t.test(`${shell}: a ${label} image whose root isn't last gets room to grow, and a CIDATA partition`, async (t) => {
      const image = imageOf(t, `label: ${label}\n,4M,U\n,60M,L\n,8M,L\n`, 80);
      const { disk, partitions } = await install(t, shell, image);
      const [, root, last, seed] = partitions;
      t.ok(last.offset - root.offset > 184 * MIB, "the partition after the root has moved to the end");
      t.match(tool(`blkid -p -O ${seed.offset} ${disk}`), /LABEL="CIDATA".*TYPE="vfat"/);
      t.has(parse(tool(`mtype -i ${disk}@@${seed.offset} ::user-data`)), { hostname: "nas", users: [{ name: "me" }] });
    });

for (const [name, path] of [
  ["boot", "/ignition/config.ign"],
  ["OEM", "/config.ign"],
  ["other", "::ignition/config.ign"],
])
  t.test(`an Ignition image with a partition named ${name} gets its config in ${path}`, async (t) => {
    const image = imageOf(t, `label: gpt\nsize=16M,name=${name}\nsize=40M,name=root\n`, 60);
    const config = "variant: fcos\nversion: 1.4.0\nstorage: { files: [{ path: /etc/motd, contents: { inline: hi } }] }";
    const { disk, partitions } = await install(t, name === "OEM" ? "dash" : "busybox", image, {
      configure: "ignition",
      config,
    });
    const text =
      name === "other"
        ? tool(`mtype -i ${disk}@@${partitions[2].offset} ${path}`)
        : tool(`debugfs -R 'cat ${path}' '${disk}?offset=${partitions[0].offset}'`);
    t.has(JSON.parse(text), { passwd: { users: [{ name: "me" }] }, ignition: { config: { merge: [{}] } } });
    t.equal(partitions.length, name === "other" ? 3 : 2);
  });

t.test("fsck.fat and mtools agree with any seed", async (t) => {
  const file = join(folderWith(t), "seed");
  for (let round = 0; round < 12; round++) {
    const { below, pick } = randomFrom(`fat ${round}`);
    const files = Array.from({ length: 1 + below(4) }, (_, n) => [
      `${"long-name".repeat(below(4))}.abc${n}`.slice(-pick([5, 13, 14, 26, 39])).replace(/^\./, "x"),
      Buffer.alloc(round === 0 && n === 0 ? 20 * MIB : pick([0, 1, 4096, 4097, 900_000]), `${n}-${round};`),
    ]);
    writeFileSync(
      file,
      fatVolume("CIDATA", { ...Object.fromEntries(files), sub: Object.fromEntries(files) }, pick([512, 4096])),
    );
    t.notMatch(tool(`fsck.fat -n ${file}`).split("\n").slice(1, -2).join("\n"), /\S/, `round ${round}`);
    for (const [name, bytes] of files)
      for (const folder of ["", "sub/"]) t.ok(tool(`mtype -i ${file} ::${folder}${name}`) === String(bytes), name);
  }
});
