import { gunzipSync } from "node:zlib";
import t from "tap";
import { serveDiscovery } from "../support/agent.js";
import { BASICS } from "../support/daemon.js";
import { ipxe, nthMac } from "../support/dhcp-client.js";

t.test("a named initrd arrives as a file of that name, and each firmware has its own kernel", async (t) => {
  const site = await serveDiscovery(t, BASICS, { assets: { "pve.iso": "12345", "os/bios": "for BIOS" } });
  const initrd = [
    "os/initrd.img",
    { path: "pve.iso", name: "proxmox.iso" },
    { path: "http://10.9.9.9/b", name: "BCD" },
  ];
  const profile = {
    kind: "BootProfile",
    name: "linux",
    kernel: "os/vmlinuz",
    initrd,
    firmware: { BIOS: { kernel: "os/bios" } },
  };
  await site.apply([profile, { kind: "Rule", name: "all", workflow: "install" }]);
  const { script, kernel } = await site.netboot(nthMac(1));
  t.match(script, "initrd --name BCD http://10.9.9.9/b BCD\n");
  const sent = await fetch(/initrd --name proxmox.iso (\S+)\n/.exec(script)[1]);
  const text = String(gunzipSync(await sent.arrayBuffer()));
  t.match(text.replaceAll("\0", "_"), /^070701.{48}00000005.{48}proxmox.iso_+12345___070701.{104}TRAILER!!!_+$/);
  t.equal((await site.http(kernel)).text, "for BIOS");
  t.equal((await site.http((await site.netboot(nthMac(2), ipxe(7))).kernel)).text, "os/vmlinuz");
  const { body } = await site.api("POST", "apply", { ...profile, initrd: [{ path: "pve.iso", name: "a b" }] });
  t.match(body.message, /initrd\[0\]\.name: must be up to 64 letters/);
});

t.test("a menu offers its workflows, and then the machine does what it would have done", async (t) => {
  const site = await serveDiscovery(t, BASICS);
  const rescue = { kind: "Workflow", name: "rescue", provisions: false, steps: [{ do: "boot", bootProfile: "linux" }] };
  const [mac, fresh] = [nthMac(1), nthMac(2)];
  await site.apply([
    rescue,
    { kind: "Workflow", name: "unlisted", steps: [{ do: "wipe", all: true }] },
    { kind: "Rule", name: "menu", menu: ["rescue", "install", "memtest86plus"] },
    { kind: "Rule", name: "work", match: { mac: fresh }, workflow: "install" },
    { kind: "Machine", name: "done", macs: [mac], provisioned: true },
  ]);
  const { script, file } = await site.netboot(mac);
  const choose = async (name, url = file) => (await site.http(`${url}?menu=${name}`)).text;
  t.match(script, /item 1 rescue\nitem 2 install\nitem 3 memtest86plus\nchoose --default 0 --timeout 5000/);
  t.match(await choose(""), /booting from disk: it is provisioned/);
  t.match(
    await choose("install"),
    /^echo Bootsmith: install may overwrite the system.*\nmenu /ms,
    "a choice has no --force",
  );
  await site.post("machines/done/reprovision");
  t.match(await choose("install"), /may overwrite the system/, "nor does it take one from a `reprovision`");
  await site.post("machines/done/cancel");
  t.match(await choose("unlisted"), /^menu /m);
  t.strictSame(await site.runs("done"), []);
  t.match(await choose("rescue"), /^kernel /m);
  t.has(await site.runs("done"), [{ workflow: "rescue", cause: "asked" }]);

  const other = await site.netboot(fresh);
  t.has((await site.runs(fresh))[0].status, { state: "Pending" }, "showing the menu starts nothing");
  t.match(await choose("", other.file), /^kernel /m);
  t.ok((await site.netboot(fresh)).kernel, "a Run under way isn't stopped by the menu");
  const { body } = await site.api("POST", "apply", { kind: "Rule", name: "menu", menu: ["debian-13"] });
  t.match(body.message, /menu\[0\]: Workflow "debian-13" doesn't exist/);
});
