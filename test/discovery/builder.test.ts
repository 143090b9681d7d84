import { readdirSync, readFileSync } from "node:fs";
import { getPriority } from "node:os";
import { join } from "node:path";
import t from "tap";
import { DiscoveryNeed } from "../../src/discovery/need.js";
import { buildsDiscoveryOs, Config } from "../../src/resources/config.js";
import { eventually, serve } from "../support/daemon.js";
import { ipxe, nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { builderWith, registryIn, workflow } from "./builder-rig.js";
import { readInitrd } from "./parts.js";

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
    ["a declared Pi", `${workflow()}\n---\n{ kind: Machine, name: pi, serial: 0a1b2c3d }`, ["x86_64", "rpi"]],
  ];
  for (const [name, site, architectures] of cases) {
    const { registry, apply } = await registryIn(t, folderWith(t));
    const following = new DiscoveryNeed(registry);
    await apply(site);
    t.same(following.targets(), architectures, `${name}, applied`);
    t.same(new DiscoveryNeed(registry).targets(), architectures, `${name}, stored`);
  }
});

t.test("a stored arm64 machine adds its architecture", async (t) => {
  const site = await serve(t, { site: workflow() });
  await site.dhcp.lease(nthMac(1), ipxe(11));
  await site.daemon.close();
  const { registry } = await registryIn(t, join(site.config.data, ".."));
  t.same(new DiscoveryNeed(registry).targets(), ["x86_64", "arm64"]);
});

t.test("serve builds unless it is told not to, or serves only loopback", async (t) => {
  const builds = (name, discovery = {}) =>
    buildsDiscoveryOs(Config.parse({ networks: [{ interface: name }], discovery }));
  t.equal(builds("eth1"), true);
  t.equal(builds("eth1", { build: false }), false);
  t.equal(builds("lo"), false);
});

t.test("applying a site builds the image at low priority, and doctor shows how it goes", async (t) => {
  const { at, builder, apply, told, doctor, archive, asked, child } = await builderWith(t);
  const release = archive.hang();
  await builder.review();
  t.equal(builder.status("x86_64"), undefined);

  await apply(workflow());
  await asked();
  t.equal(getPriority(child()), Math.min(getPriority() + 10, 19));
  await eventually(() => builder.status("x86_64").message.endsWith("reading the index of Debian's trixie"));
  t.match(await doctor(), [
    { result: "note", message: /for x86_64 is being built.*reading the index of Debian's trixie/ },
  ]);

  release();
  await eventually(() => told().includes("ready"));
  t.same(told(), ["build", "ready"]);
  t.equal(builder.status("x86_64"), undefined);
  t.match(await doctor(), [{ result: "ok", message: "built for x86_64" }]);
  t.same(readdirSync(at("assets/discovery/x86_64")), ["initrd.img", "vmlinuz"]);
  const paths = [...readInitrd(readFileSync(at("assets/discovery/x86_64/initrd.img"))).keys()];
  t.same(
    paths.filter((path) => path.includes("firmware/")),
    ["usr/lib/firmware/nic.bin"],
    "only what a NIC's driver names",
  );
  t.same(readdirSync(at("tmp")), []);
});

t.test("a request is Building at once, and stopping ends its process and leaves nothing", async (t) => {
  const { at, builder, told, archive, asked, child } = await builderWith(t);
  archive.hang();
  for (const arch of ["arm64", "x86_64", "riscv64"]) builder.request(arch);
  t.match(builder.status("arm64"), { state: "Building" });
  t.equal(builder.status("riscv64"), undefined);
  await asked();
  t.ok(child());
  t.match(builder.status("x86_64"), { state: "Building", message: "waiting for its turn" });

  await builder.stop();
  t.equal(child(), 0);
  t.same(told(), ["build", "cancelled"]);
  t.same(readdirSync(at("tmp")), []);
  t.same(readdirSync(at("assets/discovery"), { recursive: true }), ["arm64"]);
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
