import t from "tap";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { DISCOVER, hex, ipxe, pxe, REQUEST } from "../support/dhcp-client.js";

const MAC = "52:54:00:ab:cd:ef";
const HTTP_BOOT = { 60: "HTTPClient:Arch:00016:UNDI:003000", 93: [0, 16] };
const installed = (fields = {}) =>
  JSON.stringify({ kind: "Machine", name: "m", macs: [MAC], provisioned: true, ...fields });

// Sub-option 9 is a menu of one item, of type 0. Sub-option 10 is a prompt of 0 seconds.
const text = Buffer.from("Boot from disk").toString("hex");
const DISK_MENU = { 60: Buffer.from("PXEClient"), 43: hex(`09 11 0000 0e ${text} 0a 0f 00 ${text} ff`) };

const bootParts = ({ siaddr, file, options }) => ({ siaddr, file, 43: options[43], 60: options[60] });
const NOTHING = { siaddr: "0.0.0.0", file: "", 43: undefined, 60: undefined };

const askBootServer = (site, options) =>
  site.dhcp.ask({ type: REQUEST, mac: MAC, ciaddr: "127.0.0.50", options }, { to: site.ports.pxe });

t.test("UEFI PXE with nothing to run gets a menu that chooses the disk, and no file", async (t) => {
  const site = await serve(t, { site: installed() });
  for (const arch of [7, 11])
    t.strictSame(bootParts(await site.dhcp.lease(MAC, pxe(arch))), { ...NOTHING, ...DISK_MENU });
  t.equal((await site.get(`machines/${MAC}/explain`)).progress.stage, "disk");
});

t.test("UEFI HTTP boot gets a URL with nothing behind it", async (t) => {
  for (const network of [{}, { mode: "proxy" }]) {
    const site = await serve(t, { site: installed(), network });
    const { file, options } = await site.dhcp.ask({ type: DISCOVER, mac: MAC, options: HTTP_BOOT });
    t.equal(String(options[60]), "HTTPClient");
    t.match(file, /\/boot-from-disk$/);
    t.equal((await site.http(file)).status, 404);
  }
});

t.test("BIOS, iPXE and U-Boot get a plain lease, and under `none` so does UEFI", async (t) => {
  const site = await serve(t, { site: installed() });
  for (const client of [pxe(0), ipxe(0), ipxe(7), { 60: "U-Boot.armv8", 93: [0, 22] }])
    t.strictSame(bootParts(await site.dhcp.lease(MAC, client)), NOTHING);
  await site.apply(installed({ localBoot: "none" }));
  for (const client of [pxe(7), HTTP_BOOT]) t.strictSame(bootParts(await site.dhcp.lease(MAC, client)), NOTHING);
  await site.apply(installed({ localBoot: "exit" }));
  t.equal((await site.dhcp.lease(MAC, pxe(7))).file, "ipxe.efi");
});

t.test("a proxy gives the menu on port 4011, and has no word for somebody else's PC", async (t) => {
  const site = await serve(t, { site: installed(), network: { mode: "proxy" } });
  const offer = await site.dhcp.ask({ type: DISCOVER, mac: MAC, options: pxe(7) });
  t.strictSame(bootParts(offer), { ...NOTHING, 60: DISK_MENU[60] });
  t.strictSame(bootParts(await askBootServer(site, pxe(7))), { ...NOTHING, ...DISK_MENU });
  for (const options of [pxe(7), HTTP_BOOT])
    t.ok(await site.dhcp.silence({ type: DISCOVER, mac: "52:54:00:00:00:02", options }));
});

t.test("a machine that a rule installed on a proxy network gets the menu too", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL, network: { mode: "proxy" } });
  const { file } = await site.dhcp.ask({ type: DISCOVER, mac: MAC, options: ipxe(7) });
  const [, kernel, config] = /^kernel (\S+) .*ignition.config.url=(\S+)/m.exec((await site.http(file)).text);
  for (const url of [kernel, config]) await site.http(url);
  await eventually(() => site.events("run-succeeded").length);
  t.strictSame(bootParts(await askBootServer(site, pxe(7))), { ...NOTHING, ...DISK_MENU });
});

t.test("GRUB starts the disk's loader, restarts only where that can't loop, and exits only if told to", async (t) => {
  const ending = async (settings) => {
    const site = await serve(t, settings);
    await site.dhcp.silence({ type: DISCOVER, mac: MAC, options: pxe(7) });
    await eventually(() => site.events("netboot").length);
    const script = await site.tftp(`boot/${MAC}/grub.cfg`);
    return script.match(/\b(chainloader|reboot|exit)\b/g).join(" ");
  };
  t.equal(await ending({ site: installed() }), "chainloader reboot");
  t.equal(await ending({ network: { mode: "proxy" } }), "chainloader");
  t.equal(await ending({ site: installed({ localBoot: "none" }) }), "reboot");
  t.equal(await ending({ site: installed({ localBoot: "exit" }) }), "exit");
});
