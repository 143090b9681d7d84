// Follows the README, getting started and every guide. support/reader.ts says how a page is read.
import { appendFileSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { parse, stringify } from "yaml";
import { guides } from "../docs/markdown.js";
import { diskImage, piImage } from "../support/disk-image.js";
import { writeFiles } from "../support/folder.js";
import { debianCloud, raspberryPiOs } from "../systems/upstream.js";
import { run } from "./support/command.js";
import { serveDebianArchive, WITHOUT_LOADERS } from "./support/debian-archive.js";
import { createHost } from "./support/host.js";
import { IPMI_PASSWORD, startIpmiSim } from "./support/ipmi.js";
import { Lab } from "./support/lab.js";
import { projectRoot } from "./support/paths.js";
import { pretendMachine } from "./support/pretend-machine.js";
import { firstMissing, readerOn } from "./support/reader.js";
import { addDhcpRouter } from "./support/router.js";
import { serverOnLan } from "./support/site.js";

const UPSTREAM = "127.0.0.1:8000";
const PACKAGE = "It takes minutes, and package.lab runs it";
const SERVICE = "It would change the lab's own host. package.system does it in a guest, with dpkg in place of apt";
const LOGIN = "A pretend machine has no sshd. install.system logs in to a real guest with the line that was printed";
const VAGRANT = "It boots whole systems for many minutes, which vagrant.system does";

const nuc = (gibibytes = 16) => ({
  memory: gibibytes * 2 ** 30,
  disks: [{ name: "nvme0n1", size: 500e9, model: "Samsung SSD 980" }],
  files: {
    "sys/firmware/efi": null,
    "sys/class/dmi/id/sys_vendor": "Intel",
    "sys/class/dmi/id/product_name": "NUC11TNHi5",
    "proc/cpuinfo": "model name\t: Core i5-1135G7\nflags\t\t: fpu lm sse2 vmx",
  },
});

/** A reader on a LAN, which has a router unless `router` is false. Small files stand in for all that is downloaded. */
async function readerOnLan(t, { router = true } = {}) {
  const lab = new Lab(t);
  const { lan, server } = await serverOnLan(lab);
  if (router) await addDhcpRouter(lan);
  const [folder, upstream] = [lab.folder("reader"), lab.folder("upstream")];

  const downloads = {
    ...debianCloud(13, "amd64", "20260112-2355", diskImage()),
    ...raspberryPiOs("2026-10-06", piImage()),
  };
  const mirrors = { "http://deb.debian.org": `http://${UPSTREAM}/none` };
  for (const [url, content] of Object.entries(downloads)) {
    const { origin, host, pathname } = new URL(url);
    writeFiles(upstream, { [host + pathname]: content });
    mirrors[origin] = `http://${UPSTREAM}/${host}`;
  }
  const httpd = server.start("upstream", ["busybox", "httpd", "-f", "-p", UPSTREAM, "-h", upstream]);
  await httpd.until("it to listen", async () => (await server.run(["ss", "-ltn"])).includes(UPSTREAM));

  const bootFiles = ["undionly.kpxe", "ipxe.efi", "discovery/x86_64/vmlinuz", "discovery/x86_64/initrd.img"];
  writeFiles(join(folder, "assets"), {
    ...Object.fromEntries([...bootFiles, "discovery/rpi/start4.elf", "discovery/rpi/k.img"].map((at) => [at, at])),
    "discovery/rpi/config.txt": "kernel=k.img\n",
  });
  const settings = stringify({ mirrors, discovery: { build: false }, assets: join(folder, "assets") });
  writeFiles(folder, { "lab.yaml": settings });

  const reader = readerOn(t, server, folder, { config: join(folder, "lab.yaml") });
  return {
    ...{ ...reader, lan, settings },
    serve: (flags = "--interface eth0 --proxy") => reader.start(`bootsmith serve ${flags}`).prints(/\bready\b/),
    pc: (number: number, hardware = nuc()) => pretendMachine(lan, `1c:69:7a:01:02:0${number}`, hardware),
    /** Keeps a machine at each stage until the latest command has shown it. */
    showingStages: (stage: string) => reader.terminal().prints(new RegExp(`: ${stage} `)),
  };
}

/** The two commands to a login. */
async function installNas(t, page: string, notRun: Record<string, string>) {
  const reader = await readerOnLan(t);
  const nas = await reader.pc(3);
  await reader.follow(page, {
    cues: [
      ["Waiting for a new machine", () => nas.powerOn(reader.showingStages)],
      ["[y/N]", () => reader.terminal().type("y\n")],
    ],
    notRun,
  });
}

const walks: Record<string, (t, page: string) => Promise<void>> = {
  "README.md": (t, page) =>
    installNas(t, page, {
      "npm start": "The demo never ends. cli/commands.test runs this script as npm does, and reads its story",
      "npm test": "It takes minutes, and .ci/run runs it in a fresh copy of the project",
    }),

  "docs/getting-started.md": (t, page) =>
    installNas(t, page, {
      "npm run package -- --out .": PACKAGE,
      "sudo apt install ./bootsmith_*.deb": SERVICE,
      "ssh me@10.77.0.205": LOGIN,
    }),

  async "docs/guides/qemu.md"(t, page) {
    const lab = new Lab(t);
    const host = await createHost(lab, "user");
    const clone = lab.folder("clone");
    const needed = [
      "package.json",
      "package-lock.json",
      "scripts",
      "src",
      "dashboard",
      "dist",
      "agent",
      "ipxe",
      "starter",
    ];
    await run(["cp", "-a", ...needed, clone], projectRoot);
    symlinkSync(join(projectRoot, "node_modules"), join(clone, "node_modules"));
    const archive = stringify(await serveDebianArchive(host));
    const reader = readerOn(t, host, clone, { beforeServe: WITHOUT_LOADERS });
    await reader.follow(page, {
      cues: [
        ["sudo apt install qemu-system-x86", () => run(["dpkg", "--status", "qemu-system-x86"])],
        ["Start the daemon", () => appendFileSync(join(clone, "lab/bootsmith.yaml"), archive)],
        ["## Look at it", () => reader.terminal("serve").prints(/Run of workflow "default" Succeeded/)],
      ],
      notRun: {
        "sudo apt install qemu-system-x86": "It would change the lab's own host, where .ci/run has installed it",
      },
      deadlineMs: 600_000,
    });
    t.notMatch(reader.terminal("explain").output, "Problems:");
  },

  async "docs/guides/home-lan.md"(t, page) {
    const reader = await readerOnLan(t);
    const pc = await reader.pc(4);
    function startService() {
      appendFileSync(join(reader.folder, "etc/bootsmith/bootsmith.yaml"), reader.settings);
      return reader.serve("--config ./etc/bootsmith/bootsmith.yaml");
    }
    await reader.follow(page, {
      cues: [
        ["sudo systemctl restart bootsmith", startService],
        ["Switch the PC on", () => pc.powerOn()],
        ["Restart the PC", () => pc.powerOn().then(pc.settled)],
      ],
      notRun: { "sudo systemctl restart bootsmith": SERVICE, "sudo usermod -aG bootsmith $USER": SERVICE },
    });
  },

  async "docs/guides/raspberry-pi.md"(t, page) {
    const reader = await readerOnLan(t);
    const hardware = { disks: [{ name: "mmcblk0", size: 32e9 }], files: { "proc/sys/kernel/arch": "aarch64" } };
    const first = await pretendMachine(reader.lan, "dc:a6:32:00:00:01", hardware, "0a1b2c3d");
    const second = await pretendMachine(reader.lan, "dc:a6:32:00:00:02", hardware, "9a334455");
    await reader.serve();
    await reader.follow(page, {
      cues: [
        ["pi-01: waiting for it to netboot", () => first.powerOn()],
        ["ssh me@", () => second.powerOn()],
      ],
    });
  },

  async "docs/guides/vagrant.md"(t, page) {
    const lab = new Lab(t);
    const commands = [
      ...["vagrant up --provider libvirt", "vagrant ssh node1", "vagrant ssh server -c 'sudo bootsmith get machines'"],
      ...["vagrant destroy --force node1", "vagrant up node1"],
    ];
    const reader = readerOn(t, await createHost(lab, "user"), lab.folder("reader"));
    await reader.follow(page, { notRun: Object.fromEntries(commands.map((command) => [command, VAGRANT])) });
  },

  async "docs/guides/hardware.md"(t, page) {
    const reader = await readerOnLan(t);
    const faulty = nuc(8);
    const [good, bad] = [await reader.pc(1), await reader.pc(2, faulty)];
    await reader.serve();
    await reader.follow(page, {
      cues: [
        ["nuc-1: waiting for it to netboot", () => good.powerOn()],
        ["Switch `nuc-2` on", () => bad.powerOn()],
        ["Switch it off, repair it", () => bad.powerOff().then(() => Object.assign(faulty, nuc(16)))],
        ["Switch it on again", () => bad.powerOn()],
        // It polls in the discovery OS, and the daemon is the first to be stopped.
        ["The check is repeated", bad.powerOff],
      ],
    });
  },

  async "docs/guides/cluster.md"(t, page) {
    const reader = await readerOnLan(t, { router: false });
    const nodes = [await reader.pc(1), await reader.pc(2), await reader.pc(3)];
    async function installAll() {
      for (const node of nodes) await node.powerOn();
      for (const node of nodes) await node.settled();
    }
    const configsReady = () => reader.terminal("serve").prints(/(its config for claim "\w+" is Ready[^]*){3}/);
    async function checkControlNode() {
      const [token] = /token: \S+?\\n/.exec(reader.terminal("render nuc-2").output);
      await reader.start("bootsmith render nuc-1").exit();
      t.match(reader.terminal().output, `content: "${token}"`, "it has the workers' token, and joins no server");
      t.match(reader.terminal().output, "sh -s - server");
    }
    await reader.follow(page, {
      cues: [
        ["A moment later", configsReady],
        ["## Install them", checkControlNode],
        ["Switch the machines on", installAll],
      ],
    });
  },

  async "docs/guides/site-in-git.md"(t, page) {
    const reader = await readerOnLan(t);
    await run(["sh", "-ec", "git init --quiet; git remote add origin git@example.org:ops/lab.git"], reader.folder);
    await reader.serve();
    const variables = { BOOTSMITH_SERVER: "http://127.0.0.1:8081", JOIN_TOKEN: "abc123" };

    async function runJobs() {
      const [CHECKS_TOKEN, DEPLOY_TOKEN] = ["checks", "deploy"].map(
        (name) => /^\S{20,}$/m.exec(reader.terminal(`token create ${name}`).output)[0],
      );
      const jobs = parse(readFileSync(join(reader.folder, ".gitlab-ci.yml"), "utf8"));
      for (const [name, job] of Object.entries<{ variables: object; script: string[] }>(jobs)) {
        const all = Object.entries({ ...variables, CHECKS_TOKEN, DEPLOY_TOKEN, ...job.variables });
        const exports = all.map(([key, value]) => `export ${key}=${value}`);
        t.equal(await reader.start(["set -e", ...exports, ...job.script].join("; ")).exit(), 0, `the job ${name}`);
      }
    }
    await reader.follow(page, {
      cues: [["## See who changed what", runJobs]],
      notRun: { ".gitlab-ci.yml": "There is no GitLab here, so each job's script is run with its variables" },
    });
  },

  async "docs/guides/moving-in.md"(t, page) {
    const reader = await readerOnLan(t);
    const args = ["ignition.config.url=http://matchbox.lan:8080/ignition?mac=${mac:hexhyp}"];
    writeFiles(reader.folder, {
      "matchbox/groups/node1.json": JSON.stringify({ profile: "worker", selector: { mac: "52:54:00:a1:9c:ae" } }),
      "matchbox/profiles/worker.json": JSON.stringify({
        ...{ id: "worker", ignition_id: "worker.ign" },
        boot: { kernel: "/assets/fcos/kernel", initrd: ["/assets/fcos/initramfs.img"], args },
      }),
      "matchbox/ignition/worker.ign": JSON.stringify({ ignition: { version: "3.3.0" } }),
      "assets/fcos/kernel": "kernel",
      "assets/fcos/initramfs.img": "initrd",
    });
    await reader.serve();
    await reader.follow(page);
  },

  async "docs/guides/power.md"(t, page) {
    const reader = await readerOnLan(t);
    const pc = await reader.pc(1);
    const bmc = await reader.lan.addHost("bmc", { address: "10.77.0.5/24" });
    let isNetbooting: () => boolean;
    const { actions } = await startIpmiSim(bmc, "10.77.0.5", { start: (wants) => (isNetbooting = wants), stop() {} });
    writeFiles(reader.folder, { "bmc-password": `${IPMI_PASSWORD}\n` });
    await reader.serve();
    await reader.follow(page, {
      cues: [["nuc-1: switched on; waiting for it to netboot", () => t.ok(isNetbooting()) && pc.powerOn()]],
    });
    t.equal(actions.at(-1), "power 0");
  },

  async "docs/guides/own-media.md"(t, page) {
    const reader = await readerOnLan(t);
    const pc = await reader.pc(1);
    writeFiles(reader.folder, {
      ...{ "iso/boot/linux26": "kernel", "iso/boot/initrd.img": "initrd" },
      "assets/images/mine.raw": diskImage(),
    });
    await run(["xorriso", "-as", "mkisofs", "-R", "-o", "assets/proxmox.iso", "iso"], reader.folder);
    await reader.serve();
    await reader.follow(page, { cues: [["pve-1: waiting for it to netboot", () => pc.powerOn()]] });
  },
};

t.test("every guide is followed, and a line that wasn't printed in its turn is found", async (t) => {
  t.same(Object.keys(walks).sort(), guides().sort());
  t.equal(firstMissing("a  1.2\n...\nc ... 10:00:00\n", "a 1.2\nb\nc d e 11:12:13\n"), undefined);
  t.equal(firstMissing("b\na\n", "a\nb\n"), "a");
  t.equal(firstMissing("a 1.2\n", "a 112\na 1.2.3\n"), "a 1.2");
});

// The QEMU guest takes as long as all the other pages, which are followed beside it.
t.jobs = 2;
for (const [page, walk] of Object.entries(walks)) t.test(page, (t) => walk(t, page));
