import t from "tap";
import { chooseBootFile } from "../../src/boot/boot-file.js";
import { Loaders } from "../../src/boot/loaders.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { DISCOVER, ipxe, pxe, REQUEST } from "../support/dhcp-client.js";

const MAC = "52:54:00:ab:cd:ef";
const DASHED = "52-54-00-ab-cd-ef";
const UBOOT = { 60: "U-Boot.armv8", 93: [0, 22] };
const files = (...names) => Object.fromEntries(names.map((name) => [name, name]));
const masked = (text) => text.replace(/[0-9a-f]{32}/g, "TOKEN").replace(/http:\/\/[\d.:]+/g, "");

/** The basic site with these fields in place of the profile's. */
const profile = (fields) =>
  INSTALL_ALL.replace(/^\{ kind: BootProfile.*$/m, () =>
    JSON.stringify({ kind: "BootProfile", name: "linux", kernel: "os/vmlinuz", ...fields }),
  );

const loadersWith = (has) => Object.assign(new Loaders(undefined, undefined), { has, remedy: (name) => `no ${name}` });

t.test("each client gets the loader that it can run, or a reason", async (t) => {
  const choose = async (program, firmware, arch, loader, present) => {
    const loaders = loadersWith(async (name) => present.includes(name));
    const request = {
      client: { program, archCode: 99, facts: { firmware, arch } },
      order: { action: "run", loader },
      mac: MAC,
      server: "http://s",
    };
    const choice = await chooseBootFile(loaders, request as never);
    return choice.kind === "file" ? choice.name : `${choice.kind}: ${choice.reason}`;
  };
  const all = [
    "undionly.kpxe",
    "ipxe.efi",
    "ipxe-arm64.efi",
    "shimx64.efi",
    "grubx64.efi",
    "shimaa64.efi",
    "grubaa64.efi",
    "pxelinux.0",
    "ldlinux.c32",
  ];
  const noGrub = "GRUB has no network after UEFI HTTP boot: switch the firmware to PXE";
  const without = (...names) => all.filter((name) => !names.includes(name));
  for (const [program, firmware, arch, loader, present, expected] of [
    ["pxe", "bios", "x86_64", "ipxe", all, "undionly.kpxe"],
    ["pxe", "bios", "x86_64", "grub", all, "undionly.kpxe"],
    ["pxe", "bios", "x86_64", "pxelinux", all, "pxelinux.0"],
    ["limited-ipxe", "bios", "x86_64", "ipxe", all, "undionly.kpxe"],
    ["ipxe", "bios", "x86_64", "ipxe", [], `http://s/boot/${DASHED}/script.ipxe`],
    ["pxe", "uefi", "x86_64", "ipxe", all, "ipxe.efi"],
    ["pxe", "uefi", "x86_64", "grub", all, "shimx64.efi"],
    ["http", "uefi", "x86_64", "ipxe", all, "http://s/assets/ipxe.efi"],
    ["http", "uefi", "x86_64", "grub", all, `unbootable: ${noGrub}`],
    ["http", "uefi", "arm64", "ipxe", without("ipxe-arm64.efi"), `unbootable: no ipxe-arm64.efi; ${noGrub}`],
    ["pxe", "uefi", "arm64", "ipxe", all, "ipxe-arm64.efi"],
    ["pxe", "uefi", "arm64", "ipxe", without("ipxe-arm64.efi"), "shimaa64.efi"],
    ["pxe", "uefi", "arm64", "ipxe", ["grubaa64.efi"], "grubaa64.efi"],
    ["pxe", "uefi", "x86_64", "ipxe", without("ipxe.efi"), "unbootable: no snponly.efi"],
    ["pxe", "uefi", "x86_64", "grub", without("grubx64.efi"), "unbootable: no grubx64.efi"],
    ["pxe", "uefi", "i386", "ipxe", all, "unbootable: no ipxe-i386.efi"],
    ["pxe", "uefi", "riscv64", "grub", all, "unbootable: there is no signed shim and GRUB for riscv64"],
    ["pxe", undefined, undefined, "ipxe", all, "unbootable: its architecture (DHCP option 93: 99) is unknown"],
    ["ipxe", undefined, undefined, "ipxe", all, "unbootable: its architecture (DHCP option 93: 99) is unknown"],
  ]) {
    t.equal(await choose(program, firmware, arch, loader, present), expected);
  }
});

t.test("x64 UEFI gets snponly.efi, unless the assets or `loader` choose ipxe.efi", async (t) => {
  const BOTH = ["snponly.efi", "ipxe.efi"];
  for (const [loader, assets, host, expected] of [
    ["ipxe", [], BOTH, "snponly.efi"],
    ["ipxe", BOTH, [], "snponly.efi"],
    ["pxelinux", [], BOTH, "snponly.efi"],
    ["ipxe", ["ipxe.efi"], BOTH, "ipxe.efi"],
    ["ipxe", ["snponly.efi"], ["ipxe.efi"], "snponly.efi"],
    ["ipxe", [], ["ipxe.efi"], "ipxe.efi"],
    ["ipxe-native", ["snponly.efi"], BOTH, "ipxe.efi"],
    ["ipxe-snp", ["ipxe.efi"], BOTH, "snponly.efi"],
    ["ipxe-snp", ["ipxe.efi"], [], "no snponly.efi"],
  ] as [string, string[], string[], string][]) {
    const has = async (name, scope) => assets.includes(name) || (scope !== "assets" && host.includes(name));
    const client = { program: "pxe", facts: { firmware: "uefi", arch: "x86_64" } };
    const request = { client, order: { action: "run", loader } };
    const choice = await chooseBootFile(loadersWith(has), request as never);
    t.match(Object.values(choice), [String, expected], JSON.stringify({ loader, assets, host }));
  }
});

t.test("a rule picks the other iPXE", async (t) => {
  const rule = '{ kind: Rule, name: own-drivers, match: { oui: "02:00:00" }, loader: ipxe-native }';
  const site = await serve(t, { site: `${INSTALL_ALL}---\n${rule}`, assets: files("snponly.efi") });
  t.equal(await site.tftp((await site.dhcp.lease(MAC, pxe(7))).file), "snponly.efi");
  t.equal((await site.dhcp.lease("02:00:00:00:00:01", pxe(7))).file, "ipxe.efi");
  t.equal((await site.dhcp.lease("02:00:00:00:00:02", pxe(0))).file, "undionly.kpxe");
});

t.test("a client that can't be booted gets an address, no file, and an event that says why", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  t.equal((await site.dhcp.lease(MAC, pxe(10))).file, "");
  t.equal((await site.dhcp.lease("52:54:00:00:00:02", pxe(99))).file, "");
  t.match(site.events("unbootable"), [
    { machine: DASHED, msg: /ipxe-arm.efi is missing: put it in / },
    { msg: /option 93: 99/ },
  ]);
});

t.test("the loader is the machine's, else a rule's, else the network's, under any distribution's name", async (t) => {
  const choices = [
    { kind: "Rule", name: "plain", match: { oui: "02:00:00" }, loader: "ipxe" },
    { kind: "Machine", name: "own", macs: ["02:00:00:00:00:02"], loader: "grub" },
  ];
  const assets = files("debian-installer/amd64/bootnetx64.efi", "grubnetx64.efi.signed");
  const site = await serve(t, {
    site: `${INSTALL_ALL}---\n${JSON.stringify(choices)}`,
    network: { loader: "grub" },
    assets,
  });
  const loaders = [MAC, "02:00:00:00:00:01", "02:00:00:00:00:02"].map(
    async (mac) => (await site.dhcp.lease(mac, pxe(7))).file,
  );
  t.same(await Promise.all(loaders), ["shimx64.efi", "ipxe.efi", "shimx64.efi"]);
  t.same([await site.tftp("shimx64.efi"), await site.tftp("/grubx64.efi")], Object.keys(assets));
});

t.test("iPXE names each initrd, and takes an architecture's own fields", async (t) => {
  const arch = {
    aarch64: {
      kernel: "arm/Image",
      initrd: ["os/initrd.img", "arm/initrd.img", "arm/a b#.img"],
      args: ["initrd=main", "initrd=initrd.img"],
    },
  };
  const site = await serve(t, {
    site: profile({ arch }),
    assets: files("arm/Image", "arm/initrd.img", "arm/a b#.img"),
  });
  const { script } = await site.netboot(MAC, ipxe(11));
  t.equal(
    masked(script),
    `#!ipxe
imgfree
initrd --name initrd.img /assets/os/initrd.img
initrd --name 1-initrd.img /assets/arm/initrd.img
initrd --name a_b_.img /assets/arm/a%20b%23.img
kernel /run/TOKEN/kernel/Image initrd=initrd.img initrd=1-initrd.img initrd=a_b_.img
boot
`,
  );
  t.equal((await site.http(`http://127.0.0.1:${site.ports.http}//assets//arm/a%20b%23.img`)).text, "arm/a b#.img");
});

t.test("no two initrds get names that UEFI would take for one", async (t) => {
  const initrd = ["2-a.img", "A.img", "b/a.img"];
  const site = await serve(t, { site: profile({ initrd }), assets: files(...initrd) });
  t.equal((await site.netboot(MAC)).args, "initrd=2-a.img initrd=A.img initrd=2-2-a.img");
});

t.test("no argument is a comment, an operator or a continued line to iPXE", async (t) => {
  const site = await serve(t, { site: profile({ args: ['x="a ; b" #c d#e || && f;g ${uuid} h\\'] }) });
  t.equal((await site.netboot(MAC)).args, 'x="a ${}; b" ${}#c d#e ${}|| ${}&& f;g ${uuid} h\\${}');
});

t.test("a command line that Linux would cut short boots nothing", async (t) => {
  const withBytes = (bytes) =>
    profile({ initrd: ["os/initrd.img"], args: ["é" + "x".repeat(bytes - 2 - "initrd=initrd.img ".length)] });
  const site = await serve(t, { site: withBytes(1901) });
  t.match((await site.netboot(MAC)).script, /waits: .* 1901 bytes of kernel arguments, over the limit of 1900\n/);
  await site.apply(withBytes(1900));
  t.ok((await site.netboot(MAC)).kernel);
});

t.test("a profile with no kernel for an architecture boots nothing there", async (t) => {
  const site = await serve(t, { site: profile({ kernel: undefined, arch: { x86_64: { kernel: "os/vmlinuz" } } }) });
  t.match((await site.netboot(MAC, ipxe(11))).script, /has no kernel for this machines architecture\n:poll/);
});

t.test("a provisioned machine gets no boot file, unless the user chooses exit or sanboot", async (t) => {
  const site = await serve(t);
  const ending = async (localBoot, arch) => {
    await site.apply({ kind: "Machine", name: "m", macs: [MAC], provisioned: true, localBoot });
    return (await site.netboot(MAC, ipxe(arch))).script?.split("\n").slice(2).join("\n");
  };
  t.equal(await ending(undefined, 0), undefined);
  t.equal(await ending("exit", 0), "exit\n");
  t.equal(await ending("sanboot", 0), "sanboot --no-describe --drive 0x80\nexit\n");
  t.equal(await ending("sanboot", 7), "exit 1\n");
});

t.test("autoexec.ipxe leads to the script of the NIC in use, unless the assets have their own", async (t) => {
  const site = await serve(t);
  const expected = "#!ipxe\nautoboot || chain --autofree --replace /boot/${netX/mac:hexhyp}/script.ipxe\n";
  t.equal(masked(await site.tftp("autoexec.ipxe")), expected);
  t.equal(masked((await site.http("/assets/autoexec.ipxe")).text), expected);
  t.equal(await (await serve(t, { assets: files("autoexec.ipxe") })).tftp("autoexec.ipxe"), "autoexec.ipxe");
});

t.test("GRUB finds its config under any prefix, and its arguments are quoted", async (t) => {
  const args = ["ds=nocloud;s={{ .machine.name }}", `note="a $b"`, '"c=d e"', "label=f\\x20g"];
  const assets = files("os/extra", "debian-installer/amd64/grub/grub.cfg");
  const site = await serve(t, { site: profile({ initrd: ["os/initrd.img", "os/extra"], args }), assets });
  await site.dhcp.lease(MAC, pxe(7));
  const entry = await site.tftp("grub.cfg");
  t.match(entry, /^while true; do\n {2}source \(tftp,127.0.0.1\)\/boot\/\$net_default_mac\/grub.cfg\n/);
  t.match(entry, /Esc was pressed[^]*chainloader/);
  t.notMatch(entry, /\b(exit|reboot)\b/, "one leads to edk2's menu, and the other back here");
  for (const name of ["/grub/grub.cfg", "debian-installer/amd64/grub/grub.cfg", `grub.cfg-01-${DASHED}`])
    t.equal(await site.tftp(name), entry);
  t.match(await site.runs(MAC), [{ status: { state: "Pending" } }]);

  const config = await site.tftp(`/boot/${MAC}/grub.cfg`);
  t.equal(
    masked(config),
    `if linux (tftp,127.0.0.1)/run/TOKEN/kernel/linux 'ds=nocloud;s=${DASHED}' 'note=a $b' 'c=d e' 'label=f\\x20g'; then
  if initrd (tftp,127.0.0.1)/run/TOKEN/initrd; then boot; fi
fi
`,
  );
  const [kernel, initrd] = config.match(/\/run\/[\w/]+/g);
  t.equal(await site.tftp(kernel), "os/vmlinuz");
  await eventually(() => site.events("run-succeeded").length);
  t.equal(await site.tftp(initrd), "os/initrd.img\0\0\0os/extra");
  t.match(await site.tftp(`boot/${MAC}/grub.cfg`), /^echo '[^']*'\n[^]*\nreboot\n$/);
  t.equal(await site.tftp(kernel.replace(/[0-9a-f]{32}/, "0".repeat(32))), undefined);
});

t.test("GRUB exits where a restart would load it again", async (t) => {
  const site = await serve(t, { network: { localBoot: "exit" } });
  await site.dhcp.lease(MAC, pxe(7));
  t.match(await site.tftp(`boot/${MAC}/grub.cfg`), /\nexit 1\n$/);
});

t.test("an argument that GRUB would alter boots nothing, and its value isn't shown", async (t) => {
  const site = await serve(t);
  for (const arg of [`x='["a"]'`, `x=["a"]`, `x="it's two"`, "x=a\\b", `x=a"b c"d`]) {
    await site.apply(profile({ args: ["quiet", arg] }));
    await site.dhcp.lease(MAC, pxe(7));
    t.match(await site.tftp(`boot/${MAC}/grub.cfg`), /^echo .* waits: GRUB would .* argument x: write it/, arg);
  }
  t.equal((await site.netboot(MAC, ipxe(7))).args, `quiet x=a"b c"d`, "iPXE passes it as it is");
});

t.test("U-Boot's quotes and backslashes are escaped, and PXELINUX's aren't", async (t) => {
  const args = String.raw`x='["a"]' y=a\b\\'`;
  const site = await serve(t, { site: profile({ args: [args] }) });
  const appended = async (mac, client) => {
    await site.dhcp.lease(mac, client);
    return /append (.*)/.exec(await site.tftp(`pxelinux.cfg/01-${mac.replaceAll(":", "-")}`))[1];
  };
  t.equal(await appended(MAC, UBOOT), String.raw`x=\'["a"]\' y=a\\b\\\'`);
  t.equal(await appended("52:54:00:00:00:02", pxe()), args);
});

t.test("GRUB is never sent to a URL", async (t) => {
  const site = await serve(t, { site: profile({ kernel: "http://127.0.0.1:1/linux" }) });
  await site.dhcp.lease(MAC, pxe(7));
  t.match(await site.tftp(`boot/${MAC}/grub.cfg`), /^echo '[^']* make it an Asset'\necho 'Press Esc[^']*'\n$/);
});

t.test("a missing image's event says where an Asset's download shows", async (t) => {
  const site = await serve(t, { site: profile({ kernel: "os/absent" }) });
  await site.netboot(MAC, ipxe());
  t.match(site.events("not-ready"), [{ msg: /os\/absent isn't in the assets folder.*`bootsmith get assets`/ }]);
});

t.test("GRUB and U-Boot beside another DHCP server come with a warning about that server's next-server", async (t) => {
  const site = await serve(t, {
    site: `${INSTALL_ALL}---\n{ kind: Machine, name: m, macs: ["${MAC}"], loader: grub }`,
    network: { mode: "proxy" },
    assets: files("shimx64.efi", "grubx64.efi"),
  });
  const { file } = await site.dhcp.ask({ type: REQUEST, mac: MAC, options: pxe(7) }, { to: site.ports.pxe });
  t.equal(file, "shimx64.efi");
  await site.dhcp.ask({ type: DISCOVER, mac: "52:54:00:00:00:02", options: UBOOT });
  t.match(site.events("next-server"), [
    { machine: "m", msg: /through GRUB.* names 127.0.0.1 as its next-server/ },
    { machine: "52-54-00-00-00-02", msg: /through U-Boot/ },
  ]);
});

t.test("U-Boot is told the server, and finds a config under its MAC alone, with no colon in a name", async (t) => {
  const site = await serve(t, {
    site: profile({ initrd: ["os/initrd.img"], args: ["console=ttyAMA0"] }),
    assets: files("pxelinux.cfg/default"),
  });
  const { siaddr, file } = await site.dhcp.lease(MAC, UBOOT);
  t.same([siaddr, file], ["127.0.0.1", ""]);
  const config = await site.tftp(`pxelinux.cfg/01-${DASHED}`);
  t.equal(
    masked(config),
    "default bootsmith\nlabel bootsmith\n  kernel run/TOKEN/kernel/linux\n  initrd run/TOKEN/initrd\n  append console=ttyAMA0\n",
  );
  t.equal(await site.tftp(/kernel (\S+)/.exec(config)[1]), "os/vmlinuz");
  await eventually(() => site.events("run-succeeded").length);
  for (const name of [`01-${DASHED}`, "7F000064", "default"])
    t.equal(await site.tftp(`pxelinux.cfg/${name}`), undefined);
});

t.test("an old U-Boot is known by its vendor class, and one of unknown architecture gets no kernel", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  await site.dhcp.lease(MAC, { 60: "U-Boot.armv7", 93: [1, 0] });
  t.equal((await site.get(`machines/${MAC}`)).status.arch, "arm");
  await site.dhcp.lease("52:54:00:00:00:02", { 60: "U-Boot" });
  t.equal(await site.tftp("pxelinux.cfg/01-52-54-00-00-00-02"), undefined);
  t.match(site.events("not-ready"), [{ msg: "its architecture is unknown" }]);
});

t.test("PXELINUX polls while it waits, and boots its disk when it has nothing to run", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, config: { enrollment: "approve" } });
  await site.dhcp.lease(MAC, pxe());
  t.match(
    await site.tftp(`pxelinux.cfg/01-${DASHED}`),
    `default disk\nonerror disk\nontimeout again\nprompt 1\ntimeout 30\nlabel again\n  config pxelinux.cfg/01-${DASHED}\nlabel disk\n  localboot 0\n`,
  );
  await site.apply({ kind: "Machine", name: "m", macs: [MAC], provisioned: true });
  t.match(await site.tftp(`pxelinux.cfg/01-${DASHED}`), /localboot 0\n$/);
});
