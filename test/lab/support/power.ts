import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Host } from "./host.js";
import { startLibvirt } from "./libvirt.js";

/** Uses a way from a host, with no daemon. Gives each call's state, or "done", or "KIND: MESSAGE". */
export async function usePower(
  host: Pick<Host, "lab" | "run">,
  settings: object,
  calls: string[],
  context = {},
  path = process.env.PATH,
) {
  const file = join(host.lab.folder("power"), "calls.json");
  writeFileSync(file, JSON.stringify({ settings, context, calls }));
  const script = join(import.meta.dirname, "use-power.js");
  return JSON.parse(await host.run([`PATH=${path}`, process.execPath, script, file])) as string[];
}

const FORWARDER = `net.createServer((client) => stream.pipeline(client, net.connect(process.argv[1]), client, () => {}))
  .listen(16509, () => console.log("listening"))`;

/** A libvirt daemon that answers at `address`, since the URI of a machine's `power` can't name a socket. */
export async function startHypervisor(host: Host, address: string) {
  const libvirt = await startLibvirt(host);
  const socket = new URL(libvirt.uri).searchParams.get("socket");
  await host.start("libvirt's port", [process.execPath, "--eval", FORWARDER, socket]).prints(/listening/);
  return {
    ...libvirt,
    uri: `qemu+tcp://${address}/system`,
    /** `os`, `devices` and `more` are XML, and `memory` is in MiB. */
    async add(how: "define" | "create", name: string, { os = "", devices = "", memory = 16, more = "" } = {}) {
      const file = join(host.lab.folder("domain"), "domain.xml");
      const hardware = `<devices>${devices}<controller type="usb" model="none"/><memballoon model="none"/></devices>`;
      const system = `<os><type arch="x86_64" machine="pc">hvm</type>${os}</os><memory unit="MiB">${memory}</memory>`;
      writeFileSync(file, `<domain type="qemu"><name>${name}</name>${system}${more}${hardware}</domain>`);
      await libvirt.virsh(how, file);
    },
  };
}
