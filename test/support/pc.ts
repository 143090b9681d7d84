// A PC with disks, which goes from power-on to wherever the daemon sends it, and tells what came of that.
import { machineOn, send, serveDiscovery, uuidOption } from "./agent.js";
import { BASICS } from "./daemon.js";
import type { Hardware } from "./hardware.js";

export const nthUuid = (n) => `0a1b2c3d-1111-2222-3333-${String(n).padStart(12, "0")}`;

export const disk = (content = undefined, name = "sda") => ({ name, size: 500e9, content });

export const BOOT = { do: "boot", bootProfile: "linux" };

/** A daemon whose one rule gives every machine the workflow `install`, which has these fields. */
export async function serveInstall(t, workflow = {}, options = {}) {
  const site = await serveDiscovery(t, BASICS, options);
  await site.apply([
    { kind: "Workflow", name: "install", steps: [BOOT], ...workflow },
    { kind: "Rule", name: "all", workflow: "install" },
  ]);
  return site;
}

/** `mac` is the NIC that it netboots from. Several of these may share one `hardware`. */
export function pcOn(site, mac, hardware: Hardware = {}) {
  hardware.disks ??= [disk()];
  hardware.nics ??= [{ mac }];
  const box = machineOn(site, mac, hardware);
  const netboot = () => box.netboot(hardware.uuid ? uuidOption(hardware.uuid) : {});
  const fill = () => (hardware.disks[0].content = "system");
  const pc = {
    ...box,
    netboot,
    looks: 0,
    act: (verb, body = undefined) => site.api("POST", `machines/${mac}/${verb}`, body),
    state: async () => (await box.status()).state,
    /** Goes through any look, and resolves to the first boot that isn't the discovery OS, or to the agent's last answer. */
    async toInstaller() {
      for (let boots = 0; boots < 4; boots++) {
        const boot = await netboot();
        if (!boot.discovers) return boot;
        pc.looks++;
        const answer = await box.work("script");
        if (answer.action !== "reboot") return { ...answer, waits: answer.reason };
      }
      throw new Error("it is sent to the discovery OS again and again");
    },
    /** Resolves to `installed`, `waits` or `disk`. */
    async powerOn() {
      const { kernel, ignition, waits } = await pc.toInstaller();
      if (!kernel) return waits ? "waits" : "disk";
      if ((await site.http(kernel)).status !== 200) return "disk";
      fill();
      await site.http(ignition);
      return "installed";
    },
    /** Runs the script step that was asked for, to this outcome. */
    async script(outcome) {
      await send(`${(await pc.toInstaller()).url}/${outcome}`);
    },
  };
  return pc;
}

/** Hardware whose disk holds a system. */
export const used = (hardware = {}) => ({ disks: [disk("system")], ...hardware });

/** Gives the profile `linux` a config that partitions. */
export const PARTITIONS = [
  {
    ...{ kind: "Template", name: "live", format: "ignition" },
    body: JSON.stringify({
      ignition: { version: "3.3.0" },
      storage: { disks: [{ device: "/dev/sda", wipeTable: true }] },
    }),
  },
  { kind: "BootProfile", name: "linux", kernel: "os/vmlinuz", ignition: "live" },
];
