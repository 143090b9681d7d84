// A machine on a LAN of the lab that takes a second to install. Unlike one of `bootsmith simulate`, the daemon takes it
// for a real one. It makes the requests of its firmware and of the agent, and runs and writes nothing.
import { randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { DISCOVER, hex, ipxe, pxe, request } from "../../support/dhcp-client.js";
import { reportOf, type Hardware } from "../../support/hardware.js";
import { sshKey } from "../../support/install.js";
import { sendUdp, udhcpcCommand } from "./dhcp-clients.js";
import type { Lan } from "./lan.js";
import { SERVER } from "./site.js";

const UEFI = 7;
const POLL_MS = 500;

/** Hears `writing` and `booting`, and the machine stays at that stage until it resolves. */
type Pace = (stage: string) => unknown;

/** A UEFI PC, or with `piSerial` a Raspberry Pi 4. */
export async function pretendMachine(lan: Lan, mac: string, hardware: Hardware, piSerial?: string) {
  const host = await lan.addHost("machine", { mac });
  const curl = ["curl", "--silent", "--show-error", "--noproxy", "*"];
  const get = (url: string) => host.run([...curl, "--fail-with-body", "--retry", "3", "--retry-all-errors", url]);
  const post = (url: string, body = "") => host.run([...curl, "--data-raw", body, url]);
  const boot = `http://${SERVER}:8080/boot/${mac}`;
  const discover = (options) => sendUdp(host, `${SERVER}:67`, "-", [request({ type: DISCOVER, mac, options })]);

  /** Each resolves to the kernel's arguments, or to the script that it got in their place. */
  async function netbootPc() {
    await discover(ipxe(UEFI));
    const script = await get(`${boot}/script.ipxe`);
    for (const [, url] of script.matchAll(/^(?:kernel|initrd) .*?(http:\S+)/gm)) await get(url);
    return /^kernel .*/m.exec(script)?.[0] ?? script;
  }
  async function netbootPi() {
    const id = [Buffer.from("\0RPi4"), hex("00c03114").reverse(), hex(mac).subarray(2), hex(piSerial).reverse()];
    await discover({ ...pxe(), 97: Buffer.concat(id) });
    const tftp = (name: string) => get(`tftp://${SERVER}/${piSerial}/${name}`);
    await tftp("start4.elf");
    await tftp(/^kernel=(\S+)/m.exec(await tftp("config.txt"))[1]);
    return `kernel ${await tftp("cmdline.txt")}`;
  }

  /** Resolves to `reboot`, `wait`, or `up` once it has installed a system. */
  async function runAgent(session: string, pace: Pace) {
    const report = reportOf({ nics: [{ mac }], ...hardware });
    for (;;) {
      const answer = await post(`${boot}/agent?session=${session}`);
      const [action, step, url] = ["action", "step", "url"].map(
        (name) => new RegExp(`^${name}='?([^'\\n]*)`, "m").exec(answer)?.[1],
      );
      if (action !== "step") return action;
      if (step === "inventory") {
        await post(`${url}/inventory`, report);
        continue;
      }
      await post(`${url}/disks`, report);
      await pace("writing");
      await post(`${url}/written`);
      await pace("booting");
      await post(`${url}/done`, String(new URLSearchParams({ pub_key_ed25519: sshKey(2) })));
      return "up";
    }
  }

  let session: string;
  /** Goes on as far as it can. Resolves to whether it then waits, in iPXE or in the discovery OS. */
  async function advance(pace: Pace) {
    for (;;) {
      if (!session) {
        const started = await (piSerial ? netbootPi() : netbootPc());
        if (!started.includes("bootsmith.mac=")) return started.includes(" waits: ");
        session = randomUUID();
      }
      const action = await runAgent(session, pace);
      if (action !== "reboot") return action === "wait";
      session = undefined;
    }
  }

  let isOn = false;
  let polling: Promise<void>;
  async function powerOff() {
    isOn = false;
    await polling;
  }
  lan.lab.defer(powerOff);

  return {
    /** Switches it on, or restarts it. Resolves once it has a system, has gone to its disk, or waits and polls. */
    async powerOn(pace: Pace = () => {}) {
      await powerOff();
      await host.run([...udhcpcCommand, "-q", "-T", "1", "-t", "60", "-n"]);
      session = undefined;
      isOn = await advance(pace);
      polling = (async () => {
        while (isOn) {
          await sleep(POLL_MS);
          if (isOn && !(await advance(pace))) return;
        }
      })();
    },
    powerOff,
    /** Resolves once it no longer waits. */
    settled: () => polling,
  };
}
