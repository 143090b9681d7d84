// Images that qemu-img and the real compressors make, through the daemon's keeper and its child process.
import { createCipheriv } from "node:crypto";
import {
  closeSync,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  truncateSync,
  writeFileSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { entry, keeperOf } from "../systems/keeper.js";
import { hashOf, standIn } from "../systems/upstream.js";
import { run } from "./support/command.js";
import { Lab } from "./support/lab.js";

const KiB = 1024;
const MiB = 1024 * KiB;

const noise = (bytes: number) =>
  createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(bytes));

const DISK = Buffer.alloc(5 * MiB + 1536);
noise(200 * KiB).copy(DISK);
DISK.fill("some text that compresses well\n", MiB + 5, 2 * MiB);
DISK.fill("end", DISK.length - 700);

async function site(t) {
  const lab = new Lab(t);
  const root = lab.folder("assets");
  writeFileSync(join(root, "disk"), DISK);
  const keeper = await keeperOf(t, root);
  let count = 0;
  /** The entry of the file that this script leaves at $1. */
  async function made(script: string) {
    const url = `image-${count++}`;
    await run(["bash", "-eo", "pipefail", "-c", script, "bash", url], root);
    return entry({ image: { url }, configure: "cloud-init" });
  }
  return { lab, root, made, ...keeper };
}

const qcow2 = (flags = "") => `qemu-img convert -f raw -O qcow2 ${flags} disk $1`;
const inParts = (tool: string, between = ":") =>
  `{ head -c 1500000 disk | ${tool}; ${between}; tail -c +1500001 disk | ${tool}; } >$1`;

t.test("every format gives the same disk and extents", async (t) => {
  const { root, made, ready, diskOf, keeper } = await site(t);
  const scripts = [
    "cp disk $1",
    "gzip -c disk >$1",
    "xz -9 -c disk >$1",
    "xz -T2 --block-size=1MiB -C crc32 -c disk >$1",
    "bzip2 -c disk >$1",
    "zstd -19 -c disk >$1",
    "zstd --long=25 <disk >$1",
    inParts("gzip"),
    inParts("xz", "head -c 8 /dev/zero"),
    inParts("bzip2"),
    inParts("zstd"),
    qcow2("-o compat=0.10"),
    qcow2("-o preallocation=metadata"),
    qcow2("-c -o cluster_size=512"),
    qcow2("-c -o cluster_size=2M"),
    qcow2("-c -o compression_type=zstd"),
    qcow2("-o extended_l2=on"),
    `${qcow2()}; qemu-io -c "write 3M 128k" -c "write -z 3M 128k" $1`,
    `${qcow2("-o extended_l2=on")}; qemu-io -c "write 3M 8k" -c "write -z 3M 8k" $1`,
    `${qcow2()}; qemu-img snapshot -c old $1`,
    `${qcow2()}.q; xz -1 -c $1.q >$1`,
  ];
  const extents = [
    { offset: 0, length: 256 * KiB },
    { offset: MiB, length: MiB },
    { offset: 5 * MiB, length: 1536 },
  ];
  for (const script of scripts) {
    const { image } = await ready(await made(script));
    const opened = await keeper.openImage(image.id);
    await opened.content.close();
    t.same(opened.extents, extents, script);
    t.equal(hashOf(await diskOf(image.id)), hashOf(DISK), script);
    t.ok(statSync(join(root, `.systems/images/${image.id}.raw`)).blocks * 512 < 2 * MiB, "the file is sparse");
  }
});

t.test("what isn't a whole raw or qcow2 disk is refused by name, and leaves nothing", async (t) => {
  const { root, made, failure } = await site(t);
  const spoil = "printf XXXX | dd of=$1 bs=1 seek=100000 conv=notrunc";
  const secret = "--object secret,id=s,data=x -o encrypt.format=aes,encrypt.key-secret=s";
  const cases: [string, RegExp][] = [
    ["qemu-img create -f qcow2 -F raw -b disk $1", /has a backing file/],
    [`qemu-img create -f qcow2 ${secret} $1 1M`, /encrypted qcow2/],
    ["qemu-img create -f qcow2 -o data_file=outside $1 1M", /external data file/],
    ["qemu-img create -f qcow2 $1 1G", /nothing but zeros/],
    ["qemu-img convert -O qcow disk $1", /qcow of version 1/],
    ["qemu-img convert -O vmdk disk $1", /a VMDK disk/],
    ["qemu-img convert -O vdi disk $1", /a VDI disk/],
    ["qemu-img convert -O vhdx -o block_size=1M disk $1", /a VHDX disk/],
    ["qemu-img convert -O vpc -o subformat=fixed disk $1", /a VHD disk/],
    ["tar -czf $1 disk", /a tar archive/],
    ["gzip -c disk | xz -1 >$1", /compressed twice/],
    ["zstd --long=27 <disk >$1", /window of 128 MiB is over the limit of 32 MiB/],
    ["xz --lzma2=dict=96MiB,mf=hc3 -c disk >$1", /dictionary over 64 MiB/],
    ...["gzip", "xz -1", "bzip2", "zstd"].map((tool): [string, RegExp] => [
      `${tool} -c disk >$1; truncate -s -20 $1`,
      /it is cut short/,
    ]),
    ...["gzip", "xz -1", "bzip2"].map((tool): [string, RegExp] => [`${tool} -c disk >$1; ${spoil}`, /data is damaged/]),
    [`${qcow2()}; truncate -s -200000 $1`, /it is cut short/],
    [`${qcow2("-c")}; truncate -s -2000 $1`, /cut short|cluster at byte \d+ is damaged/],
  ];
  for (const [script, reason] of cases) t.match(await failure(await made(script)), reason, script);
  t.same(readdirSync(join(root, ".systems/images")), []);
});

t.test("a checksum of the unpacked image is held to", async (t) => {
  const { root, made } = await site(t);
  const { image } = await made("xz -1 -c disk >$1");
  const url = "https://example.test/disk.img.xz";
  const upstream = await standIn(t, { [url]: readFileSync(join(root, image.url)) });
  const { ready, failure } = await keeperOf(t, root, upstream.mirrors);
  const withSum = (unpackedSha256: string) => entry({ image: { url, unpackedSha256 }, configure: "cloud-init" });
  t.match(await failure(withSum(hashOf(""))), `decompressed, it has sha256 ${hashOf(DISK)}, not ${hashOf("")}`);
  t.equal((await ready(withSum(hashOf(DISK)))).image.size, DISK.length);
});

t.test("a disk with no room says so, and the image is unpacked once there is", async (t) => {
  const lab = new Lab(t);
  const root = lab.folder("assets");
  await run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", root]);
  lab.deferCommand(["umount", "-l", root]);
  writeFileSync(join(root, "disk"), DISK);
  const url = "https://example.test/disk.raw";
  const upstream = await standIn(t, { [url]: DISK });
  const { ready, failure, world } = await keeperOf(t, root, upstream.mirrors);
  const os = entry({ image: { url: "disk" }, configure: "cloud-init" });
  t.match(await failure(os), `the disk of ${root} has no room to unpack ${root}/disk`);
  const remote = entry({ image: { url, sha256: hashOf(DISK) }, configure: "cloud-init" });
  t.match(await failure(remote), /can't store disk.raw from example.test: the disk lacks \d+ MiB/);
  await run(["mount", "-o", "remount,size=200m", root]);
  world.now += 2000;
  t.equal((await ready(os)).image.size, DISK.length);
});

t.test("a 10 GB image costs neither process much memory, and holds nothing up", async (t) => {
  const { root, made, keeper, ready } = await site(t);
  const [size, data] = [10e9, noise(MiB)];
  const fd = openSync(join(root, "big"), "w");
  for (let at = 0; at < size - MiB; at += 64 * MiB) writeSync(fd, data, 0, MiB, at);
  closeSync(fd);
  truncateSync(join(root, "big"), size);
  const os = await made("qemu-img convert -f raw -O qcow2 big big.q; zstd -1 -c big.q >$1");

  const delays = monitorEventLoopDelay();
  delays.enable();
  const before = process.memoryUsage.rss();
  const peak = { own: 0, child: 0 };
  const peakOf = (pid: string) => Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0);
  while (keeper.request(os, "x86_64").state === "Preparing") {
    peak.own = Math.max(peak.own, process.memoryUsage.rss() - before);
    for (const pid of readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").match(/\d+/g) ?? [])
      peak.child = Math.max(peak.child, peakOf(pid) * KiB);
    await sleep(50);
  }
  delays.disable();
  const { content, extents } = await keeper.openImage((await ready(os)).image.id);
  const last = Buffer.alloc(MiB);
  await content.read(last, extents.at(-1).offset).finally(() => content.close());
  t.equal(content.size, size);
  t.equal(extents.length, Math.ceil((size - MiB) / (64 * MiB)));
  t.ok(last.equals(data), "the last extent, far past 4 GiB, has its data");
  const stall = Math.round(delays.max / 1e6);
  t.comment(
    `figure: the keeper grew by ${peak.own >> 20} MiB, its child took ${peak.child >> 20} MiB, longest stall ${stall} ms`,
  );
  t.ok(peak.own < 80 * MiB, "the keeper's growth");
  t.ok(peak.child < 200 * MiB, "the child's memory");
  t.ok(stall < 1000, "the longest stall");
});
