import { createSocket } from "node:dgram";
import { once } from "node:events";
import { createServer, type AddressInfo } from "node:net";
import t from "tap";
import { Timekeeper } from "../../src/cluster/timekeeper.js";
import { LmdbFile } from "../../src/store/lmdb-file.js";
import { runInProcess } from "../cli/in-process.js";
import { serve } from "../support/daemon.js";
import { DISCOVER, nthMac } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";

t.test("/healthz is 503 until DHCP is answered", async (t) => {
  const site = await serve(t);
  const url = `${site.daemon.adminUrl}/healthz`;
  const { keep } = Timekeeper.prototype;
  let early;
  // A start calls it when every port is open, and before any is answered.
  Timekeeper.prototype.keep = async function (events) {
    if (!early && (await site.dhcp.silence({ type: DISCOVER, mac: nthMac(1) }))) {
      const response = await fetch(url);
      early = { status: response.status, body: await response.json() };
    }
    return keep.call(this, events);
  };
  t.teardown(() => (Timekeeper.prototype.keep = keep));
  await site.restart({ admin: { listen: { host: "127.0.0.1", port: Number(new URL(url).port) } } });
  t.match(early, { status: 503, body: { faults: [{ message: "the daemon is starting" }] } });
  t.equal((await fetch(url)).status, 200);
  t.same(site.events("fault"), []);
});

t.test("a start whose first write fails ends, and names the cause", async (t) => {
  const site = await serve(t);
  await site.daemon.close();
  const { write } = LmdbFile.prototype;
  LmdbFile.prototype.write = () => Promise.reject(Object.assign(new Error("full"), { code: 28 }));
  t.teardown(() => (LmdbFile.prototype.write = write));
  await t.rejects(site.restart(), { message: "no space left on device" });
});

t.test("the advice for a port in use is what firmware can follow", async (t) => {
  const [udp, tcp] = [createSocket("udp4").bind(0, "127.0.0.1"), createServer().listen(0, "127.0.0.1")];
  await Promise.all([once(udp, "listening"), once(tcp, "listening")]);
  t.teardown(() => [udp, tcp].forEach((socket) => socket.close()));
  const { port } = udp.address();
  const config = {
    networks: [{ interface: "lo", range: "127.0.0.100-127.0.0.200" }],
    ports: { dhcp: port, pxe: port, tftp: port, http: 0 },
    admin: { listen: "127.0.0.1:0" },
  };
  const cwd = folderWith(t, { "config.json": JSON.stringify(config) });
  const doctor = async (httpPort) => {
    const args = ["doctor", "--config", "config.json", "--http-port", httpPort, "-o", "json"];
    const { items } = JSON.parse((await runInProcess(args, { cwd })).stdout);
    return (wanted) => items.filter(({ check }) => check === wanted).map(({ message }) => message);
  };
  const taken = String((tcp.address() as AddressInfo).port);
  const messages = (await doctor(taken))("ports");
  t.match(messages, [
    /DHCP on lo .*only at port 67.*dnsmasq.*libvirt/,
    /PXE on lo .*only at port 4011/,
    /TFTP on lo .*only at port 69.*tftpd-hpa/,
    new RegExp(`HTTP on lo at TCP port ${taken}: .*--http-port`),
  ]);
  t.notMatch(messages.join(), /ports\.(dhcp|pxe|tftp)/);
  for (const bad of ["http", "65536", ""]) t.match((await doctor(bad))("settings"), [/^--http-port: /], bad);
});
