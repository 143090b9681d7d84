import { spawn } from "node:child_process";
import { once } from "node:events";
import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { run } from "../../dist/test/lab/support/command.js";
import { debianImage } from "../../dist/test/lab/support/debian-image.js";
import { discoveryOs } from "../../dist/test/lab/support/discovery-os.js";
import { bootDebianImage } from "../../dist/test/lab/support/first-boot.js";
import { createInstallGuest } from "../../dist/test/lab/support/guest.js";
import { installLan } from "../../dist/test/lab/support/install.js";
import { waitForLogin } from "../../dist/test/lab/support/ssh.js";
import { until } from "../../dist/test/lab/support/wait.js";
import { diskImage } from "../../dist/test/support/disk-image.js";
import { machineRoot } from "../../dist/test/support/hardware.js";
import { LOGIN } from "../../dist/test/support/install.js";
import { CLIENT, MB, SERVER } from "../rig.js";
import { HTTP_PORT, startBootsmith } from "../servers/bootsmith.js";
import { NGINX_PORT, startNginx } from "../servers/peers.js";

export const title = "Installing a system";

const MAC = "52:54:00:ab:16:04";
const DISK_BYTES = 12_000 * MB;

/** What takes a network to make. The short form boots no guest. */
export const prepare = async (short) =>
  short ? {} : { ...(await debianImage()), assets: await discoveryOs("x86_64") };

async function seconds(work) {
  const started = performance.now();
  await work();
  return (performance.now() - started) / 1000;
}

/** A daemon that has unpacked this file of its assets. */
async function daemonWith(rig, url) {
  const os = { kind: "OperatingSystem", name: "image", image: { url }, configure: "cloud-init" };
  const site = JSON.stringify([os, { kind: "Machine", name: "target", macs: [MAC], ip: CLIENT }]);
  const server = await startBootsmith(rig, { site });
  await until("the image", async () => {
    const { state, message } = await server.api("POST", "installs/prepare", { os: "image", ...LOGIN });
    // This daemon has no discovery OS, of which it tells only once it has the image.
    if (state === "Failed" && !message.startsWith("discovery/")) throw new Error(message);
    return state !== "Preparing";
  });
  return server;
}

/** The agent under busybox, as in the discovery OS. Gives the seconds of its `install` step. */
async function agentWrites(rig, server) {
  const applets = rig.lab.folder("busybox");
  await run(["busybox", "--install", "-s", applets]);
  const root = machineRoot(rig.lab.folder("machine"), {
    disks: [{ name: "sda", size: DISK_BYTES }],
    nics: [{ mac: MAC }],
  });
  await server.api("POST", "machines/target/install", { os: "image", force: true, ...LOGIN });
  const agent = spawn(join(applets, "sh"), { env: { PATH: applets, BOOTSMITH_ROOT: root } });
  rig.lab.defer(() => agent.kill());
  agent.stdin.end(await (await fetch(`http://${SERVER}:${HTTP_PORT}/agent.sh`)).text());
  const times = {};
  for await (const line of createInterface({ input: agent.stdout })) {
    if (/: failed|refused/.test(line)) throw new Error(line);
    times[line] = performance.now() / 1000;
  }
  await server.api("POST", "machines/target/cancel");
  await run(["rm", "-r", root]);
  return times["bootsmith: install: done"] - times["bootsmith: install: started"];
}

async function pipelineWrites(rig) {
  const disk = join(rig.lab.folder("disk"), "sda");
  await run(["truncate", "--size", String(DISK_BYTES), disk]);
  const download = `curl -sSf --noproxy '*' http://${SERVER}:${NGINX_PORT}/assets/image.zst`;
  const line = `${download} | zstd -d | dd of="$0" bs=1M iflag=fullblock conv=notrunc,fsync status=none`;
  const time = await seconds(() => run(["bash", "-o", "pipefail", "-c", line, disk]));
  await run(["rm", disk]);
  return time;
}

async function writing(rig, report, raw) {
  await run(["zstd", "-q", raw, "-o", join(rig.assets, "image.zst")]);
  await run(["chmod", "644", join(rig.assets, "image.zst")]);
  const [server, nginx] = [await daemonWith(rig, "image.zst"), await startNginx(rig)];
  const [ours, theirs] = [[], []];
  for (let round = 0; round < (rig.short ? 1 : 3); round++) {
    ours.push(await agentWrites(rig, server));
    theirs.push(await pipelineWrites(rig));
  }
  await Promise.all([server.stop(), nginx.stop()]);
  const ratio = report.samples("The agent's write", ours, "s") / report.samples("curl | zstd -d | dd", theirs, "s");
  report.under("writing an image", ratio, 1.2, "x");
}

/** One partition that holds the image over and over. */
async function largeImage(rig, report, raw) {
  const mebibytes = rig.short ? 40 : Math.ceil(1e10 / 2 ** 20);
  const head = diskImage([{ start: 1, size: 1 }], { table: "mbr" }).subarray(0, 2 ** 20);
  head.writeUInt32LE(mebibytes * 2048, 458);
  const line = `{ cat; while cat "$0"; do :; done | head -c ${mebibytes}M; } | zstd -q -1 -o "$1"`;
  const maker = spawn("sh", ["-c", line, raw, join(rig.assets, "large.zst")], {
    stdio: ["pipe", "inherit", "inherit"],
  });
  maker.stdin.end(head);
  await once(maker, "close");
  const server = await daemonWith(rig, "large.zst");
  await agentWrites(rig, server);
  report.under(`peak resident, unpacking and sending ${mebibytes} MiB`, (await server.stop()).resident / MB, 300, "MB");
}

async function toLogin({ lab, prepared }, report) {
  const own = await bootDebianImage(lab, { firmware: "bios" });
  await own.serial.stop();
  const { lan, server, key, install } = await installLan(lab, prepared);
  const command = install("--name", "nas", "--yes");
  await command.prints(/Switch it on/);
  const guest = await createInstallGuest(lan, { firmware: "bios", mac: MAC });
  const ours = await seconds(async () => {
    const serial = await guest.powerOn();
    await command.prints(/nas: booting/);
    // The first address of the range. It is tried from here on, as the image's own boot is.
    await waitForLogin(server, serial, { address: "10.77.0.100", user: "me", key });
  });
  const ratio =
    report.samples("Power-on to SSH, blank", [ours], "s") / report.samples("The image's own", [own.seconds], "s");
  report.under("power-on to SSH", ratio, 1.5, "x");
}

export async function measure(rig, report) {
  const raw = join(rig.lab.folder("image"), "image.raw");
  if (rig.short) writeFileSync(raw, diskImage());
  else copyFileSync(rig.prepared.raw, raw);
  await writing(rig, report, raw);
  await largeImage(rig, report, raw);
  if (rig.short) report.note("The short form boots no guest.");
  else await toLogin(rig, report);
}
