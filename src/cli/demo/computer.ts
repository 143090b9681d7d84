// A pretend computer that can be switched on and off, and takes its time over each step.
import type { MachineStatus } from "../../resources/status.js";
import { post, reportDone, type Attempt, type PretendHardware } from "../../simulate/agent.js";
import type { Server } from "../../simulate/dhcp-client.js";
import { simulate, type Simulation } from "../../simulate/machine.js";
import { isPiModel } from "../../simulate/raspberry-pi.js";
import { pathOf, type Client } from "../client/client.js";
import { NotFound } from "../client/exit-codes.js";
import type { Wait } from "./pace.js";

export interface ComputerSpec {
  readonly mac: string;
  readonly platform: Simulation["platform"];
  readonly hardware: PretendHardware;
  /** Its first script fails. */
  readonly flaky?: boolean;
}

/** What the computers are connected to. */
export interface Lan {
  readonly server: Server;
  readonly client: Client;
  readonly wait: Wait;
}

const SCRIPT_LINES = 8;

export class Computer {
  readonly #lan: Lan;
  readonly #spec: ComputerSpec;
  readonly #hardware: PretendHardware & { used?: boolean };
  #flaky: boolean;
  #power: AbortController | undefined;

  constructor(lan: Lan, spec: ComputerSpec) {
    this.#lan = lan;
    this.#spec = spec;
    this.#hardware = { ...spec.hardware };
    this.#flaky = spec.flaky ?? false;
  }

  get isOn(): boolean {
    return this.#power !== undefined;
  }

  switchOn(): void {
    if (this.#power) return;
    this.#power = new AbortController();
    // It ends by an error when it is switched off, or when the demo stops.
    this.#run(this.#power.signal).catch(() => undefined);
  }

  switchOff(): void {
    this.#power?.abort();
    this.#power = undefined;
  }

  /** Netboots until it has a system to run. */
  async #run(off: AbortSignal): Promise<void> {
    const { server, wait } = this.#lan;
    const { mac, platform } = this.#spec;
    for (;;) {
      await wait(2, off);
      const outcome = await simulate({
        ...{ server, mac, platform, hardware: this.#hardware, passesForReal: true },
        tell: () => off.throwIfAborted(),
        perform: (attempt) => this.#perform(attempt, off),
      }).catch(() => "waiting");
      if (outcome === "booted" && !isPiModel(platform)) this.#hardware.used = true;
      if (outcome !== "waiting") return;
      do await wait(1, off);
      while (await this.#mustWait());
    }
  }

  /** In place of a boot loader's polling, which would fill the log. */
  async #mustWait(): Promise<boolean> {
    try {
      const path = pathOf("Machine", this.#spec.mac);
      return (await this.#lan.client.call<{ status: MachineStatus }>("GET", path)).status.nextBoot.action === "wait";
    } catch (error) {
      if (error instanceof NotFound) return false;
      throw error;
    }
  }

  async #perform(attempt: Attempt, off: AbortSignal): Promise<void> {
    const wait = (seconds: number): Promise<void> => this.#lan.wait(seconds, off);
    if (attempt.step === "script") return this.#runScript(attempt, wait);
    if (attempt.step === "install") return this.#install(attempt, wait);
    await wait(2);
    await reportDone(attempt);
    if (attempt.step !== "inventory") this.#hardware.used = attempt.step !== "wipe";
  }

  async #runScript({ url }: Attempt, wait: (seconds: number) => Promise<void>): Promise<void> {
    let offset = 0;
    const print = async (line: string): Promise<void> => {
      await post(`${url}/log?offset=${offset}`, `${line}\n`);
      offset += line.length + 1;
    };
    await print("This machine is simulated: it runs no script, and makes its output up.");
    for (let line = 1; line <= SCRIPT_LINES; line++) {
      await wait(1);
      if (this.#flaky && line > SCRIPT_LINES / 2) {
        this.#flaky = false;
        const error = "dd: error reading '/dev/nvme1n1': Input/output error";
        await print(error);
        await post(`${url}/fail?exit=1`, error);
        return;
      }
      await print(`${line * 64} MiB read`);
    }
    await post(`${url}/done`);
  }

  /** It follows the plan as agent/parts/install.sh does, but throws the bytes away. Then it calls back as the system would. */
  async #install({ url, report }: Attempt, wait: (seconds: number) => Promise<void>): Promise<void> {
    await post(`${url}/disks`, report);
    const plan = await (await fetch(`${url}/plan`)).text();
    for (const [, offset = ""] of plan.matchAll(/^(?:copy|start) (\d+)/gm)) {
      await (await fetch(`${url}/bytes/${offset}`)).body?.pipeTo(new WritableStream());
      this.#hardware.used = true;
      await wait(1.5);
    }
    await post(`${url}/written`);
    await wait(4);
    await post(`${url}/done`);
  }
}
