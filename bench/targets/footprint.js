import { setTimeout as sleep } from "node:timers/promises";
import { register } from "../load/fleet.js";
import { Relay } from "../load/relay.js";
import { wrk } from "../load/wrk.js";
import { figure, megabytes } from "../report.js";
import { MB } from "../rig.js";
import { HTTP_PORT, launchBootsmith, startBootsmith } from "../servers/bootsmith.js";
import { addBootFiles, rulesSite } from "../site.js";

export const title = "Memory, and the time to start (heap and buffers are the peak of RssAnon)";

async function downloads(rig, report) {
  const size = (rig.short ? 70 : 1000) * MB;
  rig.addAsset("image", size);
  const server = await startBootsmith(rig);
  await sleep(rig.short ? 0 : 5000);
  report.under("resident when idle", server.memory("VmRSS") / MB, 110, "MB");

  const seconds = rig.short ? 1 : 10;
  const { bytes } = await wrk(rig, { port: HTTP_PORT, paths: ["/assets/image"], clients: 200, seconds });
  const { anonymous, resident } = await server.stop();
  report.note(`The first ${seconds} s of 200 downloads: ${megabytes(bytes)}/s, peak resident ${megabytes(resident)}`);
  report.under(`heap and buffers, 200 downloads of ${megabytes(size)}`, anonymous / MB, 400, "MB");
}

async function fleet(rig, report) {
  const machines = rig.short ? 500 : 100_000;
  const first = await startBootsmith(rig, { site: rulesSite });
  await register(0, machines);
  const listed = await first.count("fleet");
  if (listed !== machines) throw new Error(`${machines} machines got a lease, but ${listed} are listed`);
  const { anonymous, resident } = await first.stop();
  report.note(`While all registered and were listed: peak resident ${megabytes(resident)}`);
  report.under(`heap and buffers, ${figure(machines)} machines`, anonymous / MB, 300, "MB");

  const times = [];
  let peak = 0;
  for (let round = 0; round < (rig.short ? 1 : 3); round++) {
    await Relay.with(async (relay) => {
      const server = launchBootsmith(rig, { data: first.data });
      times.push((await relay.firstOffer(machines + round)).ms / 1000);
      await server.ready((output) => output.includes('"msg":"ready"'));
      peak = Math.max(peak, (await server.stop()).resident);
    });
  }
  report.under("serving after", report.samples("From start to a new client's offer", times, "s", peak), 3, "s");
}

export async function measure(rig, report) {
  addBootFiles(rig);
  await downloads(rig, report);
  await fleet(rig, report);
}
