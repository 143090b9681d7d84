import { join } from "node:path";
import t from "tap";
import { encodeTime } from "ulid";
import { openDataFolder } from "../../src/daemon/data-folder.js";
import { newMachine } from "../../src/fleet/machine/transition.js";
import { audits, claims, machines, runs } from "../../src/fleet/records/index.js";
import { newId } from "../../src/store/database.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { DISCOVER, nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";

const MINUTE = 60_000;
const YEAR = 365 * 1440 * MINUTE;
const TODAY = Date.UTC(2030, 5, 1);

/** A daemon on a host whose time stands still until the test moves it. One machine has the only address, and a Run. */
async function installing(t, date) {
  const host = { uptime: 5000, date };
  const clocks = { steady: () => host.uptime, wall: () => host.date, boot: "0" };
  const site = await serve(t, { site: INSTALL_ALL, network: { range: "127.0.0.100-127.0.0.100" }, clocks });
  const { ignition } = await site.netboot(nthMac(1));
  const state = async () => [
    (await site.get("leases/127.0.0.100")).status.state,
    (await site.get("runs")).items[0].status.state,
  ];
  return {
    site,
    host,
    state,
    token: async () => (await site.http(ignition)).status,
    pass(ms) {
      host.uptime += ms;
      host.date += ms;
    },
    async reboot(date) {
      await site.daemon.close();
      Object.assign(host, { uptime: 5000, date });
      clocks.boot += "1";
      await site.restart();
    },
  };
}

const STORIES = {
  "set forward while it runs": [TODAY, ({ host }) => (host.date += 9 * YEAR), /jumped forward, from 2030-.* to 2039-/],
  "set back while it runs": [TODAY, ({ host }) => (host.date -= 9 * YEAR), /jumped back, from 2030-.* to 2021-/],
  "set while it is stopped": [
    TODAY,
    async ({ site, host }) => {
      await site.daemon.close();
      host.date += YEAR;
      await site.restart();
    },
    /jumped forward/,
  ],
  "in 1970 at its first start": [5000, ({ host }) => (host.date = TODAY), /jumped forward, from 1970-/],
  "in 1970 after a reboot": [TODAY, ({ reboot }) => reboot(5000), /says 1970-.*before the daemon last ran, at 2030-/],
  "years ahead after a reboot": [TODAY, ({ reboot }) => reboot(TODAY + 9 * YEAR), /the host has restarted/],
  "years ahead, and right after a reboot": [TODAY + 9 * YEAR, ({ reboot }) => reboot(TODAY), /says 2030-.* at 2039-/],
} as const;

t.jobs = 8;

for (const [name, [date, jump, message]] of Object.entries(STORIES)) {
  t.test(`with the clock ${name}, a lease and a Run last as long as they would have`, async (t) => {
    const world = await installing(t, date);
    const { site, state, token, pass } = world;
    await jump(world);
    await eventually(() => site.events("clock").length > 0);
    t.match(site.events("clock"), [{ msg: message }]);
    pass(MINUTE);
    t.ok(await site.dhcp.silence({ type: DISCOVER, mac: nthMac(2) }), "the address is offered to nobody else");
    t.same(await state(), ["Active", "Running"]);
    const { expires } = (await site.get("leases/127.0.0.100")).status;
    t.equal(Date.parse(expires), world.host.date + 59 * MINUTE, "its end is shown by the clock as it is now");

    pass(60 * MINUTE);
    await eventually(async () => (await state()).join() === "Expired,Failed");
    t.equal((await site.dhcp.lease(nthMac(2))).yiaddr, "127.0.0.100");
    pass(1440 * MINUTE);
    t.equal(await token(), 404);
    t.equal(site.events("clock").length, 1);
  });
}

t.test("time for which the daemon is stopped counts, if the host stays up", async (t) => {
  const { site, state, pass } = await installing(t, TODAY);
  await site.daemon.close();
  pass(61 * MINUTE);
  await site.restart();
  t.equal((await state())[0], "Expired");
  t.same(site.events("clock"), []);
});

t.test("dates are shown by the clock as it is set now, also after the host was off for a year", async (t) => {
  const { site, host, pass, reboot } = await installing(t, TODAY);
  const opened = async () => Date.parse((await site.get("runs")).items[0].status.opened);
  pass(120 * MINUTE);
  host.date -= 5 * MINUTE;
  await eventually(() => site.events("clock").length > 0);
  t.equal(await opened(), TODAY - 5 * MINUTE);
  await reboot(TODAY + YEAR);
  t.equal(await opened(), TODAY + YEAR - 120 * MINUTE);
  await site.dhcp.lease(nthMac(2));
  t.equal(Date.parse((await site.get(`machines/${nthMac(2)}`)).status.firstSeen), TODAY + YEAR);
});

t.test("a clock that is corrected soon after the start corrects the dates since then", async (t) => {
  const { site, host, pass } = await installing(t, 5000);
  pass(MINUTE);
  host.date = TODAY;
  await eventually(() => site.events("clock").length > 0);
  t.equal(Date.parse((await site.get("runs")).items[0].status.opened), TODAY - MINUTE);
});

t.test("a mark that has eras and no skew still gives the time", async (t) => {
  const { site, host, state, reboot } = await installing(t, TODAY);
  await site.daemon.close();
  const data = await openDataFolder(site.config.data, "none");
  const mark = { id: "mark", time: TODAY + MINUTE, boot: "0", uptime: 5000, eras: [{ from: TODAY, skew: 0 }] };
  await data.db.transact((tx) => tx.put({ name: "clock", indexes: {} }, mark));
  await data.close();
  await reboot(TODAY + YEAR);
  t.same(await state(), ["Active", "Running"]);
  t.equal(Date.parse((await site.get("leases/127.0.0.100")).status.expires), host.date + 59 * MINUTE);
});

t.test("new ids sort after those that were made while the clock was ahead", async (t) => {
  const folder = join(folderWith(t), "data");
  for (const [index, { name }] of [machines, runs, claims, audits].entries()) {
    const ids = [1, 2].map((n) => `${encodeTime(Date.now() + (2 * index + n) * YEAR)}${"z".repeat(16)}`.toLowerCase());
    const data = await openDataFolder(folder, "none");
    await data.db.transact((tx) =>
      ids.forEach((id) => tx.put({ name, indexes: {} }, newMachine(id, { kind: "Machine", name: id, macs: [] }))),
    );
    await data.close();
    await (await openDataFolder(folder, "none")).close();
    t.ok(newId() > ids[1], name);
  }
});
