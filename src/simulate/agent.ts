import { randomUUID } from "node:crypto";
import { Refusal } from "../documents/problems.js";

export interface PretendHardware {
  readonly cores: number;
  /** In bytes. */
  readonly memory: number;
  readonly disks: readonly number[];
  /** Its disks aren't blank. */
  readonly used?: boolean;
}

export const USUAL_HARDWARE: PretendHardware = { cores: 4, memory: 16 * 2 ** 30, disks: [512e9] };

export const PI_HARDWARE: PretendHardware = { cores: 4, memory: 4 * 2 ** 30, disks: [32e9] };

interface PretendMachine {
  readonly mac: string;
  readonly arch: string;
  readonly hardware: PretendHardware;
  readonly pi?: { readonly name: string; readonly serial: string };
}

const MAX_STEPS = 200;

/** As agent/parts/inventory.sh would print it. */
function reportOf({ mac, arch, hardware: { cores, memory, disks, used }, pi }: PretendMachine): string {
  const product: Record<string, string> = pi
    ? {
        "sys/firmware/devicetree/base/model": `Raspberry Pi ${pi.name}`,
        "sys/firmware/devicetree/base/serial-number": `10000000${pi.serial}`,
      }
    : { "sys/class/dmi/id/sys_vendor": "Bootsmith", "sys/class/dmi/id/product_name": "Simulated machine" };
  const files: Record<string, string> = {
    "proc/sys/kernel/arch": arch,
    "proc/cpuinfo": "model name\t: Simulated CPU\nflags\t\t: fpu lm sse2 vmx",
    "proc/meminfo": `MemTotal: ${memory / 1024} kB`,
    "sys/devices/system/cpu/siblings": Array.from({ length: cores }, (_, core) => core).join("\n"),
    ...product,
    "sys/class/net/eth0/device": "",
    "sys/class/net/eth0/type": "1",
    "sys/class/net/eth0/address": mac,
    "sys/class/net/eth0/addr_assign_type": "0",
    "sys/class/net/eth0/speed": "1000",
  };
  disks.forEach((size, index) => {
    const fields = {
      device: "",
      size: String(Math.ceil(size / 512)),
      ro: "0",
      removable: "0",
      "queue/rotational": "0",
      // Zeros at both ends make a blank disk.
      ends: used ? "0 00\n*\n510 55aa" : `0 00\n*\n${2 * Math.min(Math.ceil(size / 512) * 512, 2 ** 20)}`,
    };
    const disk = pi ? `mmcblk${index}` : `nvme${index}n1`;
    for (const [name, value] of Object.entries(fields)) files[`sys/block/${disk}/${name}`] = value;
  });
  const entries = Object.entries(files).flatMap(([path, text]) => [
    path,
    ...(text ? text.split("\n").map((line) => ` ${line}`) : []),
  ]);
  return ["bootsmith-inventory 1", ...entries, "end\n"].join("\n");
}

export async function post(url: string, body = ""): Promise<string> {
  const response = await fetch(url, { method: "POST", body });
  const text = await response.text();
  // A 409 is the daemon's verdict on a step, which the next poll tells of.
  if (!response.ok && response.status !== 409)
    throw new Refusal("conflict", `the agent's request failed with ${response.status}: ${text.trim()}`);
  return text;
}

/** One attempt at a step of the agent's. */
export interface Attempt {
  readonly step: string;
  readonly url: string;
  /** The machine's inventory. */
  readonly report: string;
}

/** Reports it as done without running or writing anything. */
export async function reportDone({ step, url, report }: Attempt): Promise<void> {
  if (step === "script") await post(`${url}/log?offset=0`, "A simulated machine runs no script.\n");
  else await post(`${url}/${step === "inventory" ? step : "disks"}`, report);
  if (step !== "inventory") await post(`${url}/done`);
}

/** Takes the discovery OS's steps. */
export async function pretendAgent(
  server: string,
  machine: PretendMachine,
  tell: (what: string) => void,
  perform = reportDone,
): Promise<"wait" | "reboot"> {
  const { mac } = machine;
  const session = randomUUID();
  for (let steps = 0; steps < MAX_STEPS; steps++) {
    const answer = await post(`${server}/boot/${mac}/agent?session=${session}`);
    const [action, url = "", step = ""] = ["action", "url", "step"].map(
      (name) => new RegExp(`^${name}='?([^'\\n]*)`, "m").exec(answer)?.[1],
    );
    if (action !== "step") return action === "reboot" ? "reboot" : "wait";
    await perform({ step, url, report: reportOf(machine) });
    tell(step === "inventory" ? "reports its hardware" : `reports its ${step} step as done`);
  }
  return "wait";
}
