// A site with a machine in each state that a rebuilt server must respect, and a record in every table.
import { machineOn, send, serveDiscovery, uuidOption } from "../support/agent.js";
import { BASICS, eventually } from "../support/daemon.js";
import { ipxe, nthMac } from "../support/dhcp-client.js";

const ROLES = [
  ...["installed", "selfMade", "twin", "deleted", "deletedTwin", "installing", "silent", "failed", "held", "waiting"],
  ...["listed", "diskless", "byInventory", "wiped", "first", "gone", "third", "reserved", "released", "live", "free"],
  ...["trustedNic", "reportedNic", "phone"],
];
export const MACS = Object.fromEntries(ROLES.map((role, at) => [role, nthMac(at + 1)]));
const UUIDS = { selfMade: "a1", twin: "a1", deleted: "b2", deletedTwin: "b2" };

export const firmwareOf = (role) => ({
  ...ipxe(),
  ...(UUIDS[role] && uuidOption(`4c4c4544-0042-3510-8052-b4c04f5644${UUIDS[role]}`)),
});

/** The roles that run a live system, which isn't an installer. */
export const LIVE = ["diskless", "byInventory", "live"];

export const ASSETS = { "os/live": "live" };

const macs = (...roles) => JSON.stringify(roles.map((role) => MACS[role]));
const declared = (role, fields = "") => `- { kind: Machine, name: ${role}, macs: ${macs(role)}, ${fields} }`;

const SITE = `${BASICS}---
- { kind: BootProfile, name: live, kernel: os/live }
- { kind: Workflow, name: live, repeat: always, steps: [{ do: boot, bootProfile: live }] }
- { kind: Workflow, name: slow, overwrite: true, steps: [{ do: boot, bootProfile: linux, until: callback }] }
- { kind: Workflow, name: burn, steps: [{ do: script, run: "echo 0644 'no'\\n" }] }
- { kind: Workflow, name: shred, provisions: false, steps: [{ do: boot, bootProfile: linux }] }
- { kind: Provider, name: vault, url: "http://127.0.0.1:1/" }
- { kind: HardwareProfile, name: big, expect: { memory: { min: 16GiB } } }
- { kind: Rule, name: all, priority: -1, match: { mac: { not: "${MACS.wiped}" } }, workflow: install }
- { kind: Rule, name: live, match: { mac: ${macs("diskless")} }, workflow: live }
- { kind: Rule, name: big, match: { name: byInventory, memory: { min: 16GiB } }, workflow: live }
- { kind: Rule, name: slow, match: { mac: ${macs("installing", "silent")} }, workflow: slow }
- { kind: Rule, name: burn, match: { name: failed }, workflow: burn }
- { kind: Rule, name: shred, match: { name: wiped }, workflow: shred }
${declared("installed", "ip: 127.0.0.50, labels: { rack: '010' }, vars: { on: 'no', text: \"a\\u2028b\" }")}
${declared("held", "hold: true")}
${["installing", "silent", "failed", "byInventory", "wiped", "first", "gone", "third"].map((role) => declared(role)).join("\n")}
${["reserved", "released", "live"].map((role) => declared(role)).join("\n")}
- { kind: Claim, name: workers, count: 3, candidates: [first, gone, third], workflow: install, providers: [networking, secret] }
- { kind: Claim, name: spare, candidates: [reserved] }
- { kind: Claim, name: ended, candidates: [released, free], workflow: install }
- { kind: Claim, name: kiosk, candidates: [live], workflow: live }
- { kind: Claim, name: wanting, count: 2, candidates: [free, nobody], workflow: install }
`;

export const serveEmpty = (t, site = "") =>
  serveDiscovery(t, site, { assets: ASSETS, config: { enrollment: "approve" } });

export async function serveEveryState(t) {
  const site = await serveEmpty(t);
  await site.apply(SITE);
  const netboot = (role) => site.netboot(MACS[role], firmwareOf(role));
  const approve = async (role) => {
    await netboot(role);
    await site.post(`machines/${MACS[role]}/approve`);
  };
  const boot = async (role) => {
    const { kernel, ignition } = await netboot(role);
    if (!kernel) throw new Error(`${role} was given no kernel`);
    await site.http(kernel);
    if (ignition) await site.http(ignition);
    return ignition;
  };

  await boot("silent");
  site.advance(86_400_000);
  await eventually(async () => (await site.get("machines/silent")).status.state === "Failed");

  const failing = machineOn(site, MACS.failed, { nics: [{ mac: MACS.failed }, { mac: MACS.reportedNic }] });
  await site.api("POST", "machines/failed/run", { workflow: "inventory" });
  await send(`${(await failing.discover("script")).url}/fail`);
  await site.api("PUT", "machines/byInventory/inventory", { memory: "32GiB" });
  await site.api("PUT", "machines/installed/inventory", { nics: [{ mac: MACS.trustedNic }] });

  for (const role of ["selfMade", "deleted", "diskless"]) await approve(role);
  const config = await boot("installed");
  for (const role of ["selfMade", "deleted", "installing", "wiped", "first", "gone", "third", "released", ...LIVE])
    await boot(role);
  await site.api("DELETE", `machines/${MACS.deleted}`);
  await site.api("POST", "claims/workers/release", { machine: "gone" });
  await site.post("claims/ended/release");
  await site.apply(declared("free"));

  for (const role of ["twin", "waiting", "listed"]) await netboot(role);
  await site.apply(await site.get(`machines/${MACS.listed}`));
  await site.dhcp.lease(MACS.phone);
  return Object.assign(site, { configPath: new URL(config).pathname });
}
