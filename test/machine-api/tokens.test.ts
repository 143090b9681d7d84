import t from "tap";
import { machineOn, send, serveDiscovery } from "../support/agent.js";
import { pool } from "../support/claims.js";
import { BASICS } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";
import { reportOf } from "../support/hardware.js";
import { tftpGet } from "../support/tftp-client.js";

const HOUR = 3_600_000;
const SITE = `${BASICS}---\n${JSON.stringify([
  ...pool(2),
  { kind: "Template", name: "note", format: "text", body: "{{ .machine.name }}" },
  {
    kind: "BootProfile",
    name: "noted",
    kernel: "os/vmlinuz",
    initrd: "os/initrd.img",
    ignition: "node",
    installIgnition: "node",
    args: "{{ .urls.templates.note }} {{ .urls.installIgnition }}",
  },
  { kind: "Workflow", name: "boot", overwrite: true, steps: [{ do: "boot", bootProfile: "noted", until: "callback" }] },
  { kind: "Workflow", name: "wipe", steps: [{ do: "wipe", all: true }] },
])}`;

const FILES = ["kernel/vmlinuz", "kernel-loaded", "ignition", "install-ignition", "templates/note"];
const REPORTS = ["log?offset=0", "disks", "inventory", "done", "fail"];
const REPORT = reportOf({ cores: 1, memory: 2 ** 30, disks: [{ name: "sda", size: 1e9 }], nics: [{ mac: nthMac(1) }] });

/** Tries every route that takes a token. Resolves to those that know it. */
async function opens({ ports }, token, step = 1) {
  const known = [];
  const ask = async (method, path, body = undefined) => {
    const response = await fetch(`http://127.0.0.1:${ports.http}/run/${token}/${path}`, { method, body });
    await response.arrayBuffer();
    if (response.status !== 404) known.push(`${method} ${path}`);
  };
  for (const path of FILES) for (const method of ["HEAD", "GET"]) await ask(method, path);
  for (const name of ["kernel/vmlinuz", "initrd"])
    if (await tftpGet(ports.tftp, `run/${token}/${name}`, "127.0.0.1")) known.push(`TFTP ${name}`);
  for (const path of REPORTS) await ask("POST", `steps/${step}/attempts/1/${path}`, REPORT);
  return known;
}

const run = (site, name, workflow) => site.api("POST", `machines/${name}/run`, { workflow, force: true });

/** Starts the machine's next Run. Resolves to its token. */
async function start(site, number, workflow) {
  const machine = machineOn(site, nthMac(number));
  const text = workflow === "boot" ? (await machine.netboot()).script : (await machine.discover("wipe")).url;
  return /[\da-f]{32}/.exec(text)[0];
}

const stateOf = (site, name) => Promise.all([`runs?machine=${name}`, `machines/${name}/logs`].map(site.get));

t.test("a token moves only its own Run, and for the hour after its end only reads", async (t) => {
  const site = await serveDiscovery(t, SITE);
  for (const name of ["m1", "m2"]) await run(site, name, "boot");
  const [first, second] = [await start(site, 1, "boot"), await start(site, 2, "boot")];
  const other = await stateOf(site, "m2");
  t.equal((await opens(site, first)).length, 2 * FILES.length + 2 + REPORTS.length);
  t.equal((await site.http(`/run/${first}/templates/note`)).text, "m1");
  t.match(await site.runs("m1"), [{ status: { state: "Succeeded" } }]);

  const ended = await stateOf(site, "m1");
  site.advance(HOUR / 2);
  t.ok((await opens(site, first)).includes("GET ignition"));
  const names = other[0].items.map(({ name }) => name);
  for (const guess of [...names, second.slice(0, -1), `${second}0`, "TOKEN", site.daemon.token])
    t.same(await opens(site, guess), [], "nothing else is a token");
  t.strictSame([await stateOf(site, "m1"), await stateOf(site, "m2")], [ended, other]);
});

/** Before a disk is touched, inventory is taken. */
const LAST_STEP = { boot: 1, wipe: 2 };

async function succeed({ ports }, token, workflow) {
  for (const report of ["disks", "done"])
    await send(`http://127.0.0.1:${ports.http}/run/${token}/steps/${LAST_STEP[workflow]}/attempts/1/${report}`, REPORT);
}

const ENDINGS = {
  "an hour after success": async (site, token, workflow) => (await succeed(site, token, workflow), site.advance(HOUR)),
  "an hour after `cancel`": async (site) => (await site.post("machines/m1/cancel"), site.advance(HOUR)),
  "at reprovision": (site) => site.post("machines/m1/reprovision"),
  "at release": (site) => site.post("claims/c/release"),
  "at release, within the hour": async (site, token, workflow) => (
    await succeed(site, token, workflow),
    site.post("claims/c/release")
  ),
  "at reprovision for a claim, within the hour": async (site, token, workflow) => {
    await succeed(site, token, workflow);
    await site.post("machines/m1/reprovision");
  },
  "when the next Run starts, within the hour": async (site, token, workflow) => {
    await succeed(site, token, workflow);
    await run(site, "m1", workflow);
    await start(site, 1, workflow);
  },
};

t.test("a token opens nothing once it has ended", async (t) => {
  const site = await serveDiscovery(t, SITE);
  const tokens = [];
  const forget = async () => {
    await site.api("DELETE", "claims/c");
    await site.api("DELETE", "machines/m1?forget=true");
    await site.apply(pool(1));
  };
  for (const workflow of ["boot", "wipe"]) {
    for (const [when, end] of Object.entries(ENDINGS)) {
      await site.apply({ kind: "Claim", name: "c", candidates: "m1", workflow });
      const token = await start(site, 1, workflow);
      await end(site, token, workflow);
      const before = await stateOf(site, "m1");
      t.strictSame(
        [await opens(site, token, LAST_STEP[workflow]), await stateOf(site, "m1")],
        [[], before],
        `${workflow}: ${when}`,
      );
      tokens.push(token);
      await forget();
    }
    await run(site, "m1", workflow);
    const token = await start(site, 1, workflow);
    await forget();
    t.same(await opens(site, token, LAST_STEP[workflow]), [], `${workflow}: when its machine is deleted`);
  }
  t.equal(new Set(tokens).size, tokens.length);
});
