import t from "tap";
import { DISK_MARKER } from "./support/disk.js";
import { createGuest } from "./support/guest.js";
import { writtenByIgnition } from "./support/ignition-os.js";
import { Lab } from "./support/lab.js";
import { ignitionSite, netbootLan } from "./support/site.js";

const file = (mode, content, owner = 0) => ({ type: "file", mode, owner, content });

// Each is syntax to iPXE, and comes before the config's URL.
const AWKWARD = 'lab.a="b ; c && d || e #f"';
const site = ignitionSite.replace("args: [", `args: ['${AWKWARD}', initrd=main, `);

function checkRenderedFor(t, mac, root) {
  const hostname = mac.replaceAll(":", "-");
  const unit = `[Service]\nExecStart=/bin/echo ${hostname}\n[Install]\nWantedBy=multi-user.target\n`;
  const expected = {
    "/etc/hostname": file("644", hostname),
    "/srv/state": { type: "directory", mode: "750", owner: 1500, content: "" },
    "/srv/state/identity": file("600", `mac: ${mac}\ntext: "100% [naïve] #1 a+b"\n`),
    "/etc/identity": { type: "link", mode: "777", owner: 0, content: "/srv/state/identity" },
    "/etc/systemd/system/greet.service": file("644", unit),
    "/etc/systemd/system-preset/20-ignition.preset": file("644", "enable greet.service\n"),
    "/home/operator/.ssh/authorized_keys.d/ignition": file("600", `ssh-ed25519 AAAA operator@${hostname}\n`, 1500),
  };
  for (const [path, entry] of Object.entries(expected)) t.strictSame(root[path], entry, path);
  t.match(root["/etc/passwd"].content, /^operator:[^:]*:1500:/m, "the user exists");
}

for (const { firmware, mac, fact } of [
  { firmware: "bios", mac: "52:54:00:ab:00:01", fact: "bios" },
  { firmware: "uefi-pxe", mac: "52:54:00:ab:00:02", fact: "uefi" },
] as const) {
  t.test(`an unknown ${firmware} machine boots to its rendered Ignition, and from then on to its disk`, async (t) => {
    const { lan, daemon } = await netbootLan(new Lab(t), {}, site);
    const guest = await createGuest(lan, { firmware, mac, disk: true });
    t.strictSame(await daemon.list("machines"), []);

    const first = await guest.powerOn();
    checkRenderedFor(t, mac, await writtenByIgnition(first));
    t.match(first.output, `initrd=initrd.img ${AWKWARD} console=ttyS0`, "the kernel gets its arguments as written");
    const machines = await daemon.list("machines");
    t.equal(machines.length, 1, "firmware, loader and kernel are one machine");
    t.has(machines[0], { name: mac.replaceAll(":", "-"), macs: [mac] });
    t.match(JSON.stringify(machines[0]), `"firmware":"${fact}"`);
    t.equal((await daemon.list("leases")).length, 1, "and hold one address");
    const runs = await daemon.list("runs");
    t.equal(runs.length, 1);
    t.has(runs[0], { machine: machines[0].name, workflow: "default", status: { state: "Succeeded" } });

    const serial = await guest.powerOn();
    await serial.prints(new RegExp(DISK_MARKER));
    t.match(serial.output, /Configuring \(net0|Start PXE over IPv4/, "the network was tried first");
    t.strictSame(await daemon.list("runs"), runs, "no Run is opened");
  });
}

t.test("a BIOS ROM that isn't iPXE chainloads it, once", async (t) => {
  const mac = "52:54:00:ab:00:03";
  const { lan, daemon } = await netbootLan(new Lab(t));
  const guest = await createGuest(lan, { firmware: "bios", mac, plainRom: true });

  const serial = await guest.powerOn();
  checkRenderedFor(t, mac, await writtenByIgnition(serial));
  t.equal(serial.output.match(/\[PXE-NBP\]/g)?.length, 1);
  const runs = await daemon.list("runs");
  t.strictSame(
    runs.map((run) => run.status.state),
    ["Succeeded"],
  );
});
