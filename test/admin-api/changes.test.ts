import t from "tap";
import { BASICS, serve } from "../support/daemon.js";
import { nthMac } from "../support/dhcp-client.js";

t.test("a poll tells which machines changed, and says all when it can't know", async (t) => {
  const site = await serve(t, { site: BASICS });
  let cursor = "";
  const poll = async () => {
    const { next, ...changes } = await site.get(`changes?after=${cursor}`);
    cursor = next;
    return changes;
  };
  t.has(await poll(), { all: true }, "the first");
  t.same(await poll(), { all: false, macs: [], types: [] });
  await site.dhcp.lease(nthMac(1));
  const { all, macs, types } = await poll();
  t.same({ all, macs }, { all: false, macs: [nthMac(1)] });
  t.ok(types.includes("lease") && types.includes("leased"));
  await site.api("DELETE", `machines/${nthMac(1)}`);
  t.has(await poll(), { all: true }, "after a deletion");
  await site.restart();
  t.has(await poll(), { all: true }, "after a restart");
});
