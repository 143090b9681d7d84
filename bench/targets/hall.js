import { setTimeout as sleep } from "node:timers/promises";
import { fetchConfig, fetchHttp, fetchScript, fetchTftp } from "../load/firmware.js";
import { withRelayThread } from "../load/relay-thread.js";
import { figure, median, megabytes, percentile } from "../report.js";
import { MB } from "../rig.js";
import { startBootsmith } from "../servers/bootsmith.js";
import { addBootFiles, rulesSite } from "../site.js";

export const title = "A hall powers on: DHCP, loader, DHCP, script, initrd, kernel and Ignition";

export const takesRate = true;

const SIZES = { loader: 0.2 * MB, kernel: 8 * MB, initrd: 1 * MB };
const RESTART_MS = 3000;
const DEADLINE_MS_EACH = 60;
const HALL = 2000;

/** A client that gives up counts too, with the time that it waited. */
async function timedLease(relay, client, firmware, delays) {
  const started = performance.now();
  try {
    const lease = await relay.lease(client, firmware);
    delays.push(...lease.delays);
    return lease;
  } catch (error) {
    delays.push(performance.now() - started);
    throw error;
  }
}

async function boot(relay, client, delays) {
  const whole = (name, size) => {
    if (size !== SIZES[name]) throw new Error(`the ${name} had ${size} bytes`);
  };
  const firmware = await timedLease(relay, client, "uefi", delays.firmware);
  whole("loader", await fetchTftp(firmware.file, firmware.address));
  const ipxe = await timedLease(relay, client, "ipxe", delays.ipxe);
  const urls = await fetchScript(ipxe);
  for (const name of ["initrd", "kernel"]) whole(name, (await fetchHttp(urls[name], ipxe.address)).size);
  const { text } = await fetchConfig(urls.ignition, ipxe.address);
  if (!JSON.parse(text).ignition.version) throw new Error("the config isn't Ignition's");
}

async function hall(rig, report, machines, spreadSeconds) {
  const server = await startBootsmith(rig, { site: rulesSite });
  const delays = { firmware: [], ipxe: [] };
  const restarts = new Map();
  const times = [];

  await withRelayThread((relay) => {
    const started = performance.now();
    // Firmware whose netboot fails goes round its boot order, and comes back to it.
    async function powerOn(client) {
      if (spreadSeconds > 0) await sleep((client / machines) * spreadSeconds * 1000);
      while (performance.now() - started < Math.max(machines, HALL) * DEADLINE_MS_EACH) {
        try {
          await boot(relay, client, delays);
          return times.push((performance.now() - started) / 1000);
        } catch ({ message }) {
          const [reason] = message.split("\n");
          restarts.set(reason, (restarts.get(reason) ?? 0) + 1);
          await sleep(RESTART_MS);
        }
      }
    }
    return Promise.all(Array.from({ length: machines }, (_, client) => powerOn(client)));
  });
  const runs = await server.count("runs", ({ rule, status }) => rule === "servers" && status.state === "Succeeded");
  const { resident } = await server.stop();

  const sizes = Object.entries(SIZES).map(([name, size]) => `${name} ${megabytes(size)}`);
  const when = spreadSeconds > 0 ? `over ${spreadSeconds} s` : "in the same instant";
  report.note(`${machines} machines ${when}; ${sizes.join(", ")}; peak resident ${megabytes(resident)}`);
  for (const [reason, count] of restarts) report.note(`${count} boots started over after: ${reason}`);
  if (times.length < (rig.short ? machines : 1) || runs < times.length)
    throw new Error(`${times.length} machines finished, but ${runs} Runs succeeded`);
  report.note(`Half had finished after ${figure(median(times))} s, and the last after ${figure(times.at(-1))} s`);
  for (const [who, all] of Object.entries(delays)) {
    const [middle, p99, longest] = [0.5, 0.99, 1].map((share) => figure(percentile(all, share)));
    report.note(`DHCP replies to ${who}: median ${middle} ms, p99 ${p99} ms, longest ${longest} ms`);
  }
  report.atLeast("finished", times.length, machines, "machines");
  if (machines > HALL) return;
  const p99 = percentile(Object.values(delays).flat(), 0.99);
  report.under("p99 of all DHCP replies", p99, spreadSeconds > 0 ? 100 : 250, "ms");
  if (spreadSeconds === 0) report.under("the last against the median", times.at(-1) / median(times), 1.5, "x");
}

export async function measure(rig, report) {
  addBootFiles(rig, SIZES);
  // Real machines don't leave their self-tests in the same instant, but that is the harder case, and the target's.
  await hall(rig, report, rig.short ? 30 : (rig.rate ?? HALL), 0);
  if (rig.short || rig.rate) return;
  await hall(rig, report, HALL, 10);
  await hall(rig, report, 5 * HALL, 0);
}
