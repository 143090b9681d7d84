import t from "tap";
import { INSTALL_ALL, serve } from "../support/daemon.js";
import { pxe } from "../support/dhcp-client.js";

const MAC = "52:54:00:ab:cd:ef";

t.test("an unknown machine boots to its own Ignition, and then its disk", async (t) => {
  const site = await serve(t, { site: INSTALL_ALL });
  const first = await site.dhcp.lease(MAC, pxe());
  t.equal(await site.tftp(first.file), "undionly.kpxe");
  t.match(await site.runs(MAC), [{ workflow: "install", rule: "all", status: { state: "Pending" } }]);

  const boot = await site.netboot(MAC);
  t.equal(boot.address, first.yiaddr);
  const server = `http://127.0.0.1:${site.ports.http}`;
  t.equal(
    boot.script.replace(/[0-9a-f]{32}/g, "TOKEN").replaceAll(server, ""),
    `#!ipxe
imgfree
initrd --name initrd.img /assets/os/initrd.img
kernel /run/TOKEN/kernel/vmlinuz initrd=initrd.img console=ttyS0 ignition.firstboot ignition.platform.id=metal ignition.config.url=/run/TOKEN/ignition
boot
`,
  );
  t.equal((await site.http(boot.kernel)).text, "os/vmlinuz");
  t.strictSame(JSON.parse((await site.http(boot.ignition)).text), {
    ignition: { version: "3.3.0" },
    storage: { files: [{ path: "/etc/hostname", contents: { compression: "", source: "data:,52-54-00-ab-cd-ef" } }] },
  });
  t.match(await site.get(`machines/${MAC}`), {
    name: "52-54-00-ab-cd-ef",
    status: { state: "Provisioned", arch: "x86_64" },
  });

  t.equal((await site.dhcp.lease(MAC, pxe())).file, "");
  t.same(
    (await site.runs(MAC)).map(({ status }) => status.state),
    ["Succeeded"],
  );
});
