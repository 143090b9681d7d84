import type { Logger } from "pino";
import type { Registry } from "../fleet/registry.js";

/** Counts the requests that get no reply, and tells why. */
export class UnansweredRequests {
  constructor(
    private readonly registry: Pick<Registry, "events" | "metrics">,
    private readonly log: Logger,
  ) {}

  /** For a refusal that the user may need to know about, so it is logged. */
  refused(mac: string, reason: string): void {
    const { events, metrics } = this.registry;
    metrics.dhcpUnanswered("refused");
    events.emitThrottled({ type: "unanswered", mac, message: `isn't answered: ${reason}` });
  }

  ignored(mac: string | undefined, reason: string, kind?: "malformed" | "overload" | "routine"): void {
    const { events, metrics } = this.registry;
    metrics.dhcpUnanswered(kind ?? "ignored");
    this.log.debug({ mac }, "no DHCP reply: %s", reason);
    if (mac !== undefined && kind !== "routine")
      events.emitThrottled({ type: "unanswered", mac, message: `isn't answered: ${reason}`, unlogged: true });
  }

  shed(mac: string): void {
    this.ignored(mac, "too many requests are waiting", "overload");
    this.#overloaded("DHCP requests come faster than they can be answered, so some clients will have to ask again");
  }

  heldBack(mac: string): void {
    this.ignored(mac, "too many machines are downloading", "overload");
    this.#overloaded(
      "downloads are near limits.transfers or limits.connections, so new netboots wait for their offers",
    );
  }

  #overloaded(message: string): void {
    this.registry.events.emitThrottled({ type: "overloaded", level: "warn", message });
  }
}
