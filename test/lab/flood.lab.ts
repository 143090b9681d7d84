import { createHash } from "node:crypto";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { launch } from "../cli/process.js";
import { BASICS } from "../support/daemon.js";
import { ACK, dhcpClient, DISCOVER, INFORM, ip, ipxe, nthMac, OFFER } from "../support/dhcp-client.js";
import { parse, pxe, request, REQUEST } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";

const LONG = Boolean(process.env.LONG);
/** MACs in each of the three floods. */
const MACS = LONG ? 200_000 : 7000;
const MACHINES = LONG ? 100_000 : 1000;
const RANGE = 1000;
const BATCH = 250;
const SAMPLES = 4;
const MB = 1e6;

const SITE = `${BASICS}
---
{ kind: Workflow, name: live, repeat: always, steps: [{ do: boot, bootProfile: linux }] }
---
{ kind: Rule, name: all, workflow: live }
`;

async function start(t, leaseTime) {
  const config = {
    data: "data",
    networks: [{ interface: "lo", range: "127.0.1.0-127.0.4.231", leaseTime }],
    ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0 },
    admin: { listen: "127.0.0.1:0" },
    limits: { machines: MACHINES },
  };
  const assets = Object.fromEntries(
    ["undionly.kpxe", "os/vmlinuz", "os/initrd.img"].map((name) => [`assets/${name}`, name]),
  );
  const folder = folderWith(t, { "bootsmith.yaml": JSON.stringify(config), "site.yaml": SITE, ...assets });
  const daemon = launch(t, ["serve", "--config", "bootsmith.yaml", "--apply", "site.yaml"], { cwd: folder });
  const { admin, ports } = JSON.parse((await daemon.prints(/^.*"ready"}$/m))[0]);
  let logged = 0;
  daemon.child.stdout.on("data", (text) => (logged += text.length));
  const headers = { authorization: `Bearer ${readFileSync(join(folder, "data/admin.token"), "utf8").trim()}` };
  const api = async (path, body = undefined) => {
    const response = await fetch(`${admin}/api/v1/${path}`, { headers, method: body ? "POST" : "GET", body });
    if (!response.ok) throw new Error(`${path}: ${await response.text()}`);
    return response.json();
  };
  const dhcp = await dhcpClient(t, ports.dhcp);

  /** Who was last told that it may use each address, and until when at least. */
  const told = new Map();
  const givenTwice = [];
  const acknowledged = (mac, { yiaddr, options }, asked) => {
    const earlier = told.get(yiaddr);
    if (earlier && earlier.mac !== mac && earlier.until > performance.now()) givenTwice.push(yiaddr);
    told.set(yiaddr, { mac, until: asked + options[51].readUInt32BE() * 1000 });
  };

  return {
    api,
    dhcp,
    ports,
    acknowledged,
    givenTwice,
    measure: () => ({
      // Without the pages of the store's file, which the kernel takes back when it needs them.
      memory: Number(/RssAnon:\s*(\d+)/.exec(readFileSync(`/proc/${daemon.child.pid}/status`, "utf8"))[1]) * 1024,
      disk: statSync(join(folder, "data/registry.mdb")).size,
      logged,
    }),
    async count(kind) {
      let total = 0;
      for (let query = ""; query !== undefined;) {
        const { items, next } = await api(kind + query);
        total += items.length;
        query = next && `?after=${encodeURIComponent(next)}`;
      }
      return total;
    },
    /** Address, script, kernel and Ignition. Resolves to the hostname in its config. */
    async boot(mac) {
      const asked = performance.now();
      const lease = await dhcp.lease(mac, ipxe());
      acknowledged(mac, lease, asked);
      const text = async (url) => (await fetch(url)).text();
      const [, kernel, ignition] = /^kernel (\S+).*ignition.config.url=(\S+)/m.exec(await text(lease.file));
      if ((await text(kernel)) !== "os/vmlinuz") throw new Error(`${mac} got no kernel`);
      return (await fetch(JSON.parse(await text(ignition)).storage.files[0].contents.source)).text();
    },
  };
}

/** Sends DISCOVERs for new MACs, a batch at a time, and with `takes` asks for whatever is offered. */
async function flooder(t, site, options, takes) {
  const socket = createSocket({ type: "udp4", recvBufferSize: 2 ** 20 });
  await once(socket.bind(0, "127.0.0.1"), "listening");
  t.teardown(() => socket.close());
  const send = (fields) => socket.send(request(fields), site.ports.dhcp, "127.0.0.1");
  const macOf = (xid) => `02${createHash("sha1").update(`${xid}`).digest("hex").slice(0, 10)}`;
  const asked = new Map();
  const counts = { sent: 0, offers: 0, leases: 0 };
  socket.on("message", (bytes) => {
    const reply = parse(bytes);
    const { type, xid, yiaddr } = reply;
    if (type === OFFER) counts.offers++;
    if (type === OFFER && takes) {
      asked.set(xid, performance.now());
      send({ type: REQUEST, mac: macOf(xid), xid, options: { ...options, 50: ip(yiaddr), 54: reply.options[54] } });
    } else if (type === ACK) {
      counts.leases++;
      site.acknowledged(macOf(xid), reply, asked.get(xid));
    }
  });
  async function flood(macs) {
    for (const end = counts.sent + macs; counts.sent < end;) {
      for (let n = 0; n < BATCH; n++) send({ type: DISCOVER, mac: macOf(++counts.sent), xid: counts.sent, options });
      // DISCOVERs are taken in order, so when this one is answered the batch has been decided, and none was shed.
      while (!(await site.dhcp.ask({ type: DISCOVER, mac: nthMac(9) }, { wait: 2000 })) && counts.sent++ < end);
    }
  }
  return { flood, counts };
}

const FLOODS = [
  { name: "DISCOVERs alone", options: {}, takes: false },
  { name: "whole exchanges", options: {}, takes: true },
  { name: "PXE clients", options: pxe(), takes: true },
];
const LEASE_SECONDS = LONG ? 30 : 2;

for (const { name, options, takes } of FLOODS) {
  t.test(`a flood of ${name} keeps no known machine from booting, and levels off`, async (t) => {
    const site = await start(t, `${LEASE_SECONDS}s`);
    // One of each for every sample, so that each first comes when the flood has had every chance at its address.
    const declared = Array.from({ length: SAMPLES + 1 }, (_, n) => nthMac(100 + n));
    const netbooted = declared.map((_, n) => nthMac(200 + n));
    const documents = declared.map((mac, n) => ({ kind: "Machine", name: `declared-${n}`, macs: [mac] }));
    await site.api(
      "apply",
      JSON.stringify([...documents, { kind: "Machine", name: "pace", macs: [nthMac(9)], ip: "127.0.0.9" }]),
    );
    for (const mac of netbooted) await site.boot(mac);
    const bootKnown = async (n) =>
      t.same(await Promise.all([declared[n], netbooted[n]].map(site.boot)), [
        `declared-${n}`,
        netbooted[n].replaceAll(":", "-"),
      ]);
    const { firstSeen } = (await site.api(`machines/${netbooted[SAMPLES]}`)).status;
    if (takes) await sleep(LEASE_SECONDS * 1000);

    const { flood, counts } = await flooder(t, site, options, takes);
    const samples = [];
    for (let n = 0; n < SAMPLES; n++) {
      await flood(MACS / SAMPLES - BATCH);
      await Promise.all([flood(BATCH), bootKnown(n)]);
      const { memory, disk, logged } = (samples[n] = site.measure());
      const [ram, file, log] = [memory, disk, logged].map((bytes) => (bytes / MB).toFixed(1));
      t.comment(`figure: ${name}, ${counts.sent} MACs: memory ${ram} MB, store ${file} MB, log ${log} MB`);
    }
    await bootKnown(SAMPLES);
    t.ok((takes ? counts.leases : counts.offers) > RANGE * 0.9 && counts.offers < counts.sent, "the pool ran out");
    t.equal((await site.api(`machines/${netbooted[SAMPLES]}`)).status.firstSeen, firstSeen, "its record stayed");
    t.equal(await site.count("machines"), MACHINES);
    t.ok((await site.count("runs")) <= MACHINES + netbooted.length);
    t.ok((await site.count("leases")) <= RANGE);
    const [before, last] = samples.slice(-2);
    t.ok(last.disk < before.disk * 1.1 + 2 * MB, "the store has levelled off");
    t.ok(last.memory < Math.max(...samples.slice(0, -1).map(({ memory }) => memory)) + 64 * MB, "so has memory");

    const newcomer = nthMac(1);
    await site.dhcp.ask({ type: DISCOVER, mac: newcomer, options: ipxe() }, { wait: 200 });
    await site.dhcp.ask({ type: INFORM, mac: newcomer, ciaddr: "127.0.0.8" });
    t.match(
      await site.api(`machines/${newcomer}`),
      { status: { state: "Pending" } },
      "a new machine registers at once",
    );
    // It has an address when one of the flood's lapses, which for an offer takes 30 s.
    if (takes || LONG) {
      for (let tries = 0; tries < 200; tries++)
        if (await site.dhcp.ask({ type: DISCOVER, mac: newcomer, options: ipxe() }, { wait: 250 })) break;
      t.equal(await site.boot(newcomer), newcomer.replaceAll(":", "-"));
    }
    t.same(site.givenTwice, []);
  });
}
