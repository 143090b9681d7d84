import type { RunAccess } from "../fleet/netboot/downloads.js";
import { machines } from "../fleet/records/index.js";
import { eventSubjectOf, type Registry } from "../fleet/registry.js";
import { neighbourAt } from "../net/neighbours.js";
import { printable } from "../telemetry/events.js";
import type { FileClient, Delivery } from "./delivery.js";

const KERNEL = /^run\/[^/]*\/kernel\b/;

const shown = (name: string): string => printable(name.replace(/^run\/[^/]*/, "run/TOKEN"), 200);

/** Who asks from an address. On a proxy network only ARP may know. */
function macOf(registry: Registry, { address }: FileClient): string | undefined {
  const told = registry.boots.macAt(address);
  return told ?? (registry.networkAt(address)?.mode === "proxy" ? neighbourAt(address) : undefined);
}

/** Puts a request that is turned down on its machine's timeline. */
export function noteRefusal(registry: Registry, client: FileClient, name: string, reason: string): void {
  const mac = macOf(registry, client);
  const message = `asked for ${shown(name)}: ${reason}`;
  if (mac !== undefined) registry.events.emitThrottled({ type: "not-found", mac, message, unlogged: true });
}

/** Puts a request for a file that the Run lacks on the timeline of the token's machine. */
export function noteMissingFile({ db, events }: Registry, { run, secrets }: RunAccess, path: string): void {
  const machine = db.get(machines, run.machine);
  const has = Object.keys(secrets.rendered.files).join(", ") || "none";
  const message = `asked for ${printable(path, 200)}, which its Run doesn't have. Its files: ${has}`;
  if (machine)
    events.emitThrottled({ ...eventSubjectOf(machine), type: "not-found", level: "warn", run: run.id, message });
}

/** The same delivery, counted and put on its machine's timeline. */
export function tracked(
  registry: Registry,
  protocol: "tftp" | "http",
  name: string,
  client: FileClient,
  delivery: Delivery,
): Delivery {
  const { metrics, boots } = registry;
  if (delivery.kind === "missing") {
    metrics.transfers.inc({ protocol, result: "missing" });
    noteRefusal(registry, client, name, delivery.reason);
    return delivery;
  }
  const mac = macOf(registry, client);
  let ended: ((whole: boolean) => void) | undefined;
  return {
    kind: "content",
    content: delivery.content,
    async starting() {
      if ((await delivery.starting?.()) === false) return false;
      metrics.transfersActive.inc({ protocol });
      ended = mac === undefined ? () => undefined : boots.transfer(mac, KERNEL.test(name) ? undefined : shown(name));
      return true;
    },
    finished(whole) {
      if (ended) metrics.transfersActive.dec({ protocol });
      metrics.transfers.inc({ protocol, result: whole ? "whole" : "partial" });
      if (whole) metrics.transferBytes.inc({ protocol }, delivery.content.size);
      ended?.(whole);
      delivery.finished?.(whole);
    },
  };
}
