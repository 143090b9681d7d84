import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import { parseMac } from "../../net/mac.js";
import type { Event } from "../../resources/event-types.js";
import { Client, pathOf } from "../client/client.js";
import { NotFound, Unreachable } from "../client/exit-codes.js";
import { outputOption, toYaml, type Output } from "../client/output.js";
import type { ShownMachine } from "../client/tables.js";

const RETRY_MS = 1000;
const NAME_WIDTH = 17;

interface Flags {
  follow?: boolean;
  machine?: string;
  warnings?: boolean;
  output: Output;
}

/** In the reader's time zone. Swedish writes dates as ISO 8601 does. */
export const timeOf = (iso: string): string => new Date(iso).toLocaleString("sv");

const FORMATS: Record<Output, (event: Event) => string> = {
  json: (event) => `${JSON.stringify(event)}\n`,
  yaml: (event) => `---\n${toYaml(event)}`,
  table: ({ time, level, machine, mac, message }) =>
    `${timeOf(time)}  ${level}  ${(machine ?? mac ?? "-").padEnd(NAME_WIDTH)}  ${message}\n`,
};

/** A machine's MACs. A MAC that has never been seen is accepted too, so that it can be waited for. */
async function macsOf(client: Client, machine: string): Promise<string[]> {
  try {
    return (await client.call<ShownMachine>("GET", pathOf("Machine", machine))).status.macs;
  } catch (error) {
    const mac = parseMac(machine);
    if (mac === undefined || !(error instanceof NotFound)) throw error;
    return [mac];
  }
}

async function* eventsOf(client: Client, follow: boolean): AsyncGenerator<Event> {
  const input = await client.stream(`events?after=0&follow=${String(follow)}`);
  try {
    for await (const line of createInterface({ input }))
      if (line.startsWith("data: ")) yield JSON.parse(line.slice("data: ".length)) as Event;
  } catch (error) {
    throw new Unreachable("missing", `the daemon broke off (${(error as Error).message})`);
  } finally {
    input.destroy();
  }
}

export const eventsCommand = new Command("events")
  .description("show the latest events")
  .option("-f, --follow", "go on showing more until interrupted, through restarts of the daemon")
  .option("--machine <name>", "only the events of this machine or MAC")
  .option("--warnings", "only warnings")
  .addOption(outputOption("the format; json is one event a line"))
  .action(async ({ follow = false, machine, warnings, output }: Flags, command: Command) => {
    const client = Client.for(command);
    const macs = machine === undefined ? undefined : await macsOf(client, machine);
    let last: Event | undefined;
    const isRead = (): boolean => process.stdout.writable;
    for (let connected = false; isRead(); connected = true) {
      const before = last;
      try {
        for await (const event of eventsOf(connected ? Client.for(command) : client, follow)) {
          // Ids start again when the daemon does.
          if (before && event.id <= before.id && event.time <= before.time) continue;
          last = event;
          if (!isRead()) return;
          if ((macs?.includes(event.mac ?? "") ?? true) && (!warnings || event.level === "warn"))
            process.stdout.write(FORMATS[output](event));
        }
      } catch (error) {
        if (!(error instanceof Unreachable && follow && (connected || last))) throw error;
      }
      if (!follow) return;
      if (!connected || last !== before) console.error("The daemon has gone. Waiting for it...");
      await sleep(RETRY_MS);
    }
  });
