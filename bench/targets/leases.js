import { perfdhcp } from "../load/perfdhcp.js";
import { singleTrial, sustainedRates } from "../load/sustained-rate.js";
import { startBootsmith } from "../servers/bootsmith.js";
import { startDnsmasq, startKea } from "../servers/peers.js";

export const title = "New leases a second at under 1% dropped (perfdhcp)";
export const takesRate = true;

export async function measure(rig, report) {
  let checked = false;
  async function check(server, leased) {
    if (checked) return;
    checked = true;
    const machines = await server.count("machines");
    if (machines < leased) throw new Error(`${leased} clients got a lease, but only ${machines} were registered`);
  }
  const contenders = [
    { name: "Bootsmith", guess: 4000, start: () => startBootsmith(rig), check },
    { name: "Kea", guess: 4000, start: () => startKea(rig) },
    { name: "dnsmasq", guess: 250, start: () => startDnsmasq(rig) },
  ];
  if (rig.rate) return singleTrial(rig, report, contenders[0], perfdhcp);
  const [bootsmith, kea, dnsmasq] = await sustainedRates(rig, report, contenders, perfdhcp, 8);
  report.atLeast("against Kea", bootsmith / kea, 1.3);
  report.atLeast("against dnsmasq", bootsmith / dnsmasq, 10);
}
