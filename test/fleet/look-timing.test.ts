// Where the look comes in a workflow that isn't a plain install, and what ends it.
import t from "tap";
import { send } from "../support/agent.js";
import { eventually } from "../support/daemon.js";
import { DISCOVER, ipxe, nthMac } from "../support/dhcp-client.js";
import { BOOT, disk, PARTITIONS, pcOn, serveInstall, used } from "../support/pc.js";

const [A, B] = [1, 2].map(nthMac);

async function onProxy(site) {
  await site.dhcp.ask({ type: DISCOVER, mac: A, options: ipxe() }, { wait: 150 });
  return eventually(async () => {
    const { status, text } = await site.http(`/boot/${A}/script.ipxe`);
    return status === 200 && text;
  });
}

t.test("a boot that partitions before a wipe is looked at first", async (t) => {
  const site = await serveInstall(t, { provisions: false, steps: [BOOT, { do: "wipe", all: true }] });
  await site.apply(PARTITIONS);
  t.same([await pcOn(site, A, used()).powerOn(), await pcOn(site, B).powerOn()], ["disk", "installed"]);
});

t.test("a look that lapses during a long script is taken again", async (t) => {
  const site = await serveInstall(t, { repeat: "always", steps: [{ do: "script", run: "burn-in" }, BOOT] });
  await site.apply(PARTITIONS);
  for (const [mac, content, outcome] of [
    [A, undefined, "installed"],
    [B, "system", "disk"],
  ]) {
    const disks = [disk()];
    const pc = pcOn(site, mac, { disks });
    const { url } = await pc.toInstaller();
    site.advance(20 * 60_000);
    disks[0].content = content;
    await send(`${url}/done`);
    t.same([await pc.powerOn(), pc.looks], [outcome, 2]);
  }
});

t.test(
  "kernel arguments that lead to an unattended install, or to a config from elsewhere, get the look",
  async (t) => {
    const site = await serveInstall(t, { repeat: "always" });
    const cases = [
      "ignition.config.url=http://127.0.0.1:1/c",
      "auto=true url=http://127.0.0.1:1/preseed.cfg",
      "ks=http://127.0.0.1:1/ks",
    ];
    for (const [index, args] of cases.entries()) {
      await site.apply({ kind: "BootProfile", name: "linux", kernel: "os/vmlinuz", args: args.split(" ") });
      t.notOk((await pcOn(site, nthMac(index + 1), used()).toInstaller()).kernel, args);
    }
  },
);

t.test("an outsider whose look gives up goes to its disk, with an `always` workflow too", async (t) => {
  const site = await serveInstall(t, { repeat: "always" }, { network: { mode: "proxy" } });
  await site.apply(PARTITIONS);
  const looks = [];
  for (let boot = 0; boot < 5; boot++) {
    looks.push((await onProxy(site)).includes("bootsmith.patience"));
    site.advance(70_000);
  }
  t.same(looks, [true, false, false, false, false]);
});

t.test("an outsider that fails a hardware profile reaches its disk", async (t) => {
  const site = await serveInstall(t, { repeat: "always" }, { network: { mode: "proxy" } });
  await site.apply([
    { kind: "HardwareProfile", name: "nuc", expect: { memory: "64GiB" } },
    { kind: "Rule", name: "nucs", hardwareProfile: "nuc" },
  ]);
  const pc = pcOn(site, A, used());
  const boots = [];
  for (let round = 0; round < 4; round++) {
    const script = await onProxy(site);
    boots.push(script.includes("bootsmith.mac") ? "discovery" : /booting from disk/.test(script) ? "disk" : "waits");
    if (boots.at(-1) !== "discovery") continue;
    for (let polls = 0; polls < 3 && (await pc.work()).action === "wait"; polls++) site.advance(70_000);
  }
  t.ok(boots.includes("disk"), boots.join());
});
