import { setTimeout as sleep } from "node:timers/promises";
import { Command } from "commander";
import type { Logs } from "../../resources/run-status.js";
import { Client, pathOf } from "../client/client.js";

const POLL_MS = 500;

/** Prints each attempt's output between a heading and its outcome. */
function printer(): (item: Logs["items"][number]) => void {
  let shown: { run: string; attempt: string } | undefined;
  return ({ run, workflow, step, name, attempt: count, text, dropped, outcome }) => {
    const attempt = `step ${step} (${name})${count > 1 ? `, attempt ${count}` : ""}`;
    if (shown?.run !== run) console.log(`=== Run ${run} of workflow "${workflow}"`);
    if (text !== "" && (shown?.run !== run || shown.attempt !== attempt)) console.log(`--- ${attempt}`);
    if (dropped > 0) console.log(`--- ${dropped} bytes weren't kept`);
    if (text !== "") console.log(text.replace(/\n$/, ""));
    if (outcome !== undefined) console.log(`--- ${attempt} ${outcome}`);
    shown = { run, attempt };
  };
}

export const logsCommand = new Command("logs")
  .description("show what a machine's steps printed, and how each ended")
  .argument("<machine>", "a name or a MAC")
  .option("--run <name>", "only this Run's output")
  .option("-f, --follow", "go on showing more until interrupted")
  .action(async (machine: string, { run, follow }: { run?: string; follow?: boolean }, command: Command) => {
    const client = Client.for(command);
    const query = new URLSearchParams(run === undefined ? {} : { run });
    const print = printer();
    while (process.stdout.writable) {
      const { items, next } = await client.call<Logs>("GET", `${pathOf("Machine", machine)}/logs?${query.toString()}`);
      items.forEach(print);
      if (next !== undefined) query.set("after", next);
      if (items.length > 0) continue;
      if (!follow) break;
      await sleep(POLL_MS);
    }
    if (!query.has("after")) console.error(`No step has ended or printed anything on ${machine}.`);
  });
