import { pxeClients } from "../load/relay.js";
import { singleTrial, sustainedRates } from "../load/sustained-rate.js";
import { figure } from "../report.js";
import { startBootsmith } from "../servers/bootsmith.js";
import { startKea } from "../servers/peers.js";
import { addBootFiles, lookingRulesSite, RULES, rulesSite } from "../site.js";

export const title = `New leases with PXE options, scattered MACs and ${RULES} rules, each opening a Run`;
export const takesRate = true;

async function check(server, leased) {
  const runs = await server.count("runs", ({ rule }) => rule === "servers");
  if (runs < leased) throw new Error(`${leased} clients got a lease, but the last rule opened only ${runs} Runs`);
}

export async function measure(rig, report) {
  addBootFiles(rig);
  const contenders = [
    { name: "Bootsmith", guess: 4000, start: () => startBootsmith(rig, { site: rulesSite }), check },
    { name: "Kea", guess: 4000, start: () => startKea(rig) },
    {
      name: "Bootsmith with the look",
      guess: 4000,
      start: () => startBootsmith(rig, { site: lookingRulesSite }),
      check,
    },
  ];
  if (rig.rate) return singleTrial(rig, report, contenders[0], pxeClients);
  const [bootsmith, kea, looking] = await sustainedRates(rig, report, contenders, pxeClients, 8);
  report.atLeast("against Kea", bootsmith / kea, 1);
  report.note(`With the look, the rate is ${figure(looking / bootsmith)} times that without`);
}
