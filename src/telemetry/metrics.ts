import { Counter, Gauge, Histogram, Registry as Collection } from "prom-client";
import { EVENT_TYPES } from "../resources/event-types.js";
import type { Database } from "../store/database.js";
import type { Events } from "./events.js";

const REQUESTS = ["discover", "request", "decline", "release", "inform"];
const UNANSWERED_REASONS = ["refused", "ignored", "malformed", "overload", "routine"];

/** What the daemon counts for Prometheus. No label holds anything that a machine sent. */
export class Metrics {
  readonly collection = new Collection();
  readonly dhcpReceived = this.#tally("dhcp_received_total", "DHCP requests", "type", REQUESTS);
  readonly dhcpSent = this.#tally("dhcp_sent_total", "DHCP replies", "type", ["offer", "ack", "nak"]);
  readonly dhcpUnanswered = this.#tally(
    "dhcp_unanswered_total",
    "DHCP datagrams that got no reply",
    "reason",
    UNANSWERED_REASONS,
  );
  readonly transfers = this.#counter("transfers_total", "Files that were asked for", "protocol", "result");
  readonly transferBytes = this.#counter("transfer_bytes_total", "Bytes of the files sent whole", "protocol");
  readonly transfersActive = this.gauge("transfers_active", "Files being sent", ["protocol"]);

  constructor(db: Database, events: Events) {
    for (const protocol of ["tftp", "http"]) {
      for (const result of ["whole", "partial", "missing"]) this.transfers.inc({ protocol, result }, 0);
      this.transferBytes.inc({ protocol }, 0);
      this.transfersActive.set({ protocol }, 0);
    }
    const runs = this.#tally("runs_total", "Runs that were opened, or ended", "event", [
      "opened",
      "succeeded",
      "failed",
      "cancelled",
    ]);
    const all = this.#tally("events_total", "Events", "type", EVENT_TYPES);
    events.listen(({ type }) => {
      all(type);
      if (type.startsWith("run-")) runs(type.slice("run-".length));
    });
    const commits = this.#tally("commits_total", "Commits to the store", "result", ["done", "conflict", "failed"]);
    const duration = new Histogram({
      name: "bootsmith_commit_duration_seconds",
      help: "From asking for a commit until it is durable",
      buckets: [0.001, 0.005, 0.02, 0.1, 0.5, 2, 10],
      registers: [this.collection],
    });
    db.watchCommits((result, ms) => {
      commits(result);
      if (result === "done") duration.observe(ms / 1000);
    });
  }

  /** `collect` sets it at each scrape. */
  gauge(name: string, help: string, labelNames: string[], collect?: (gauge: Gauge) => void | Promise<void>): Gauge {
    const registers = [this.collection];
    const gauge: Gauge = new Gauge({
      ...{ name: `bootsmith_${name}`, help, labelNames, registers },
      ...(collect && { collect: () => collect(gauge) }),
    });
    return gauge;
  }

  /** A counter for a packet's path. prom-client's check of the labels is slow, so counts reach it only at a scrape. */
  #tally(name: string, help: string, label: string, values: readonly string[]): (value: string) => void {
    // A counter that first shows with its first count has no rise for an alert to see.
    const counts = new Map(values.map((value) => [value, 0]));
    new Counter({
      ...{ name: `bootsmith_${name}`, help, labelNames: [label], registers: [this.collection] },
      collect() {
        for (const [value, count] of counts) this.inc({ [label]: value }, count);
        counts.clear();
      },
    });
    return (value) => void counts.set(value, (counts.get(value) ?? 0) + 1);
  }

  #counter(name: string, help: string, ...labelNames: string[]): Counter {
    return new Counter({ name: `bootsmith_${name}`, help, labelNames, registers: [this.collection] });
  }
}
