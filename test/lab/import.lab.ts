import { writeFileSync } from "node:fs";
import { join } from "node:path";
import t from "tap";
import { runOn } from "../backup/commands.js";
import { imported } from "../import/run.js";
import { serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { discoveryLan, diskFile, MiB } from "./support/discovery.js";
import { createGuest } from "./support/guest.js";
import { ignitionOs, writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";

const MAC = "52:54:00:00:00:01";
const MATCHBOX = "http://boot.example.org:8080";

t.test("an imported Matchbox site takes a blank guest through the look to Ignition", async (t) => {
  const { stdout } = await imported(t, {
    "groups/web.json": {
      id: "web",
      profile: "debian",
      selector: { mac: MAC },
      metadata: { domain_name: "web.example.org", motd: `${MATCHBOX}/generic` },
    },
    "profiles/debian.json": {
      boot: {
        kernel: "/assets/vmlinuz",
        initrd: ["--name main /assets/initrd.img"],
        args: [
          ...["initrd=main", "console=ttyS0 quiet panic=-1 cryptomgr.notests mitigations=off", "ignition.firstboot"],
          ...[
            "ignition.platform.id=metal",
            `ignition.config.url=${MATCHBOX}/ignition?uuid=\${uuid}&mac=\${mac:hexhyp}`,
          ],
        ],
      },
      ignition_id: "node.yaml",
      generic_id: "motd.tmpl",
    },
    "ignition/node.yaml": `variant: fcos
version: 1.4.0
storage:
  files:
    - path: /etc/hostname
      contents:
        inline: {{.domain_name}}
    - path: /etc/motd
      contents:
        source: {{.motd}}?{{.request.raw_query}}
`,
    "generic/motd.tmpl": '{{index . "domain_name"}} is {{.mac}}',
  });
  const lab = new Lab(t);
  const { lan } = await discoveryLan(lab, stdout, { "./": await ignitionOs() });
  const disks = [{ bus: "virtio", file: diskFile(lab, 16 * MiB) } as const];
  const serial = await (await createGuest(lan, { firmware: "bios", mac: MAC, disks, reboots: true })).powerOn();
  const root = await writtenByIgnition(serial);
  t.match(serial.output, "bootsmith: discovery OS", "the guest was looked at first");
  t.same([root["/etc/hostname"].content, root["/etc/motd"].content], ["web.example.org", `web.example.org is ${MAC}`]);
});

t.test("10,000 rows import and apply", async (t) => {
  const rows = Array.from(
    { length: 10_000 },
    (_, n) => `m${n};${nthMac(n)};10.1.${n >> 7}.${1 + (n & 127)};r${n % 100}`,
  );
  const { stdout } = await imported(
    t,
    { "m.csv": ["Name;MAC Address;IP;Rack", ...rows].join("\r\n") },
    "--provisioned",
  );
  const file = join(folderWith(t), "machines.yaml");
  writeFileSync(file, stdout);
  const site = await serve(t);
  t.equal((await runOn(site, "apply", "-f", file)).stdout.match(/ created$/gm).length, 10_000);
  t.match(await site.get("machines/m9999"), {
    ip: "10.1.78.16",
    labels: { rack: "r99" },
    status: { state: "Provisioned" },
  });
});
