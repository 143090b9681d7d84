import type { NetbootClient } from "../net/client.js";
import type { Event } from "../resources/event-types.js";
import type { Progress, Stage } from "../resources/status.js";
import { GenerationalCache } from "../store/generational-cache.js";
import { isoTime, type Clock } from "../store/clock.js";
import type { Events } from "./events.js";
import { timeoutAt, wentElsewhere, type Position } from "./stalls.js";

const KEPT = 16_384;
const STALLS_AT_ONCE = 100;
/** A client that asks again within this is still at the same attempt. */
const ATTEMPT_MS = 120_000;

const STAGE_OF_EVENT = new Map<string, Stage>([
  ["kernel", "kernel"],
  ["config", "config"],
  ["step-taken", "agent"],
  ["run-succeeded", "done"],
  ["run-failed", "failed"],
]);

interface Boot {
  readonly position: Position;
  readonly since: number;
  /** When it last showed life. */
  heard: number;
  transfers: number;
  stall: string | undefined;
}

/** A DHCP reply, as far as it moves a boot on. */
export interface Reply {
  readonly mac: string;
  readonly client: NetbootClient | undefined;
  /** The address that it is given. */
  readonly address: string | undefined;
  /** The one that its requests will come from, if that is known. */
  readonly source: string | undefined;
  /** Empty if it knows what to ask for, and absent if it gets nothing to boot. */
  readonly file: string | undefined;
}

/** Follows each MAC from stage to stage, in memory, and tells when one stalls. Nothing here decides anything. */
export class BootTracker {
  readonly #events: Events;
  readonly #clock: Clock;
  readonly #latest = new GenerationalCache<Boot>(KEPT, () => 1);
  /** The boots that are expected to reach a next stage. */
  readonly #watched = new Map<string, Boot>();
  readonly #macs = new GenerationalCache<string>(KEPT, () => 1);

  constructor(events: Events, clock: Clock) {
    this.#events = events;
    this.#clock = clock;
    events.listen((event) => this.#hear(event));
  }

  offered(reply: Reply): void {
    const { mac, client, address, file } = reply;
    const before = this.#latest.get(mac);
    // A kernel, or an installed system, that asks for its address is no news.
    if (!client && before?.position.firmware) return;
    // iPXE and a Pi 3's bootcode.bin ask DHCP again. Any other client is the firmware, whose loader has failed.
    const asksAgain = client?.program === "ipxe" || client?.program === "rpi";
    if (before?.position.stage === "loader" && !asksAgain) this.#stall(mac, before);
    if (client && file === undefined) return this.#reach(mac, { stage: "disk", firmware: "unknown" });
    if (client) {
      const what = [address, file || "this server's files"].filter(Boolean).join(" and ");
      this.#events.emitThrottled({ type: "offered", mac, message: `was offered ${what}` });
    }
    const { stage, file: earlier } = before?.position ?? {};
    if (before && stage === "offer" && earlier === file && this.#clock() - before.since < ATTEMPT_MS) return;
    // A Raspberry Pi uses an offer without asking for it.
    this.#told(client?.program === "rpi" ? "lease" : "offer", reply);
  }

  acknowledged(reply: Reply): void {
    const { mac, client, file } = reply;
    if (client && file !== undefined) this.#told("lease", reply);
    else if (!client) this.answered(mac);
  }

  /** It has heard its offer, whatever it made of it. */
  answered(mac: string): void {
    const boot = this.#watched.get(mac) ?? this.#latest.get(mac);
    if (boot?.position.stage === "offer") this.#reach(mac, { stage: "lease", firmware: boot.position.firmware });
  }

  /** It has taken the offer of a DHCP server that isn't ours, and with it none of our boot files. */
  lostTo(mac: string, server: string): void {
    const before = this.#latest.get(mac)?.position;
    this.answered(mac);
    const boot = this.#latest.get(mac);
    if (boot && before?.stage === "offer" && before.firmware) this.#stall(mac, boot, wentElsewhere(server));
  }

  /** A boot loader was told to run a step, to poll or to boot the disk. */
  instructed(mac: string, stage: "script" | "waiting" | "disk", message: string, awaits?: Position["awaits"]): void {
    const before = this.#latest.get(mac)?.position;
    if (before?.stage !== stage || stage === "waiting") this.#events.emitThrottled({ type: "script", mac, message });
    if (before?.stage !== stage) this.#reach(mac, { stage, firmware: before?.firmware ?? "unknown", awaits });
  }

  macAt(address: string): string | undefined {
    return this.#macs.get(address);
  }

  /** A file's first byte is leaving. Returns what to call after its last. A kernel has no name. */
  transfer(mac: string, name: string | undefined): (whole: boolean) => void {
    const boot = this.#watched.get(mac);
    if (!boot) return () => undefined;
    boot.transfers++;
    return (whole) => {
      boot.transfers--;
      boot.heard = this.#clock();
      const { stage, firmware, awaits } = boot.position;
      // A boot step's kernel moves its Run on, which tells of it. The discovery OS's doesn't.
      if (name === undefined && whole && awaits === "agent" && this.#watched.get(mac) === boot)
        this.#events.emit({ type: "kernel", mac, message: "was sent the discovery OS's kernel" });
      if (name === undefined || !firmware) return;
      const message = whole ? `was sent ${name}` : `stopped before ${name} was whole`;
      this.#events.emitThrottled({ type: "file", mac, message });
      if (whole && this.#watched.get(mac) === boot && (stage === "offer" || stage === "lease"))
        this.#reach(mac, { stage: "loader", firmware, file: name });
    };
  }

  /** The progress of whichever of these MACs moved last. */
  progressOf(macs: readonly string[]): Progress | undefined {
    const [boot] = macs.flatMap((mac) => this.#latest.get(mac) ?? []).sort((a, b) => b.since - a.since);
    if (!boot || !(boot.position.firmware ?? boot.stall)) return undefined;
    return { stage: boot.position.stage, since: isoTime(boot.since, this.#clock), stall: boot.stall };
  }

  /** Reports the boots that are overdue. Call it often. */
  findStalls(): void {
    const now = this.#clock();
    let left = STALLS_AT_ONCE;
    for (const [mac, boot] of this.#watched) {
      if (boot.transfers > 0 || now - boot.heard < (timeoutAt(boot.position)?.seconds ?? Infinity) * 1000) continue;
      this.#stall(mac, boot);
      if (--left === 0) return;
    }
  }

  #stall(mac: string, boot: Boot, cause?: string): void {
    if (boot.stall !== undefined) return;
    boot.stall = cause ?? timeoutAt(boot.position)?.cause(boot.position) ?? "";
    this.#watched.delete(mac);
    this.#events.emit({ type: "stalled", level: "warn", mac, message: boot.stall });
  }

  #told(stage: Stage, { mac, client, address, source, file }: Reply): void {
    if (client && source !== undefined) this.#macs.set(source, mac);
    this.#reach(mac, { stage, firmware: client && (client.facts.firmware ?? "unknown"), address, file });
  }

  #hear({ type, level, mac }: Event): void {
    const stage = type === "kernel" && level === "warn" ? undefined : STAGE_OF_EVENT.get(type);
    const before = stage && mac !== undefined ? this.#latest.get(mac)?.position : undefined;
    if (stage && mac !== undefined) this.#reach(mac, { stage, firmware: "unknown", awaits: before?.awaits });
  }

  #reach(mac: string, position: Position): void {
    const now = this.#clock();
    const boot = { position, since: now, heard: now, transfers: 0, stall: undefined };
    this.#latest.set(mac, boot);
    if (timeoutAt(position) && (this.#watched.size < KEPT || this.#watched.has(mac))) this.#watched.set(mac, boot);
    else this.#watched.delete(mac);
  }
}
