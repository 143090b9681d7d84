// QEMU's only BIOS network ROM is iPXE, which a server has no need to chainload. This filter takes iPXE's marks out of
// the ROM's DHCP requests, so that it passes for a vendor's PXE ROM and has to fetch and run a loader like one.
import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { join } from "node:path";
import type { Lab } from "./lab.js";

const IPXE_OPTIONS = [77, 175];
const [DHCP_PORT, TFTP_PORT] = [67, 69];
// Offsets in a frame whose IPv4 header has no options, as iPXE's never has.
const UDP = 14 + 20;
const DHCP_OPTIONS = UDP + 8 + 240;

const udpPort = (frame: Buffer) =>
  frame.length >= UDP + 8 && frame.readUInt16BE(12) === 0x0800 && frame[23] === 17 && frame.readUInt16BE(UDP + 2);

function removeIpxeOptions(frame: Buffer) {
  for (let at = DHCP_OPTIONS; at < frame.length && frame[at] !== 255;) {
    const size = frame[at] === 0 ? 1 : 2 + frame[at + 1];
    if (IPXE_OPTIONS.includes(frame[at])) frame.copyWithin(at, at + size).fill(0, frame.length - size);
    else at += size;
  }
  // Zero means that the datagram has no checksum.
  frame.writeUInt16BE(0, UDP + 6);
}

/** QEMU sends each frame after its length, and takes it back in the same form. */
function filter(from: Socket, to: Socket) {
  let pending = Buffer.alloc(0);
  let inRom = true;
  from.on("data", (data) => {
    pending = Buffer.concat([pending, data]);
    while (pending.length >= 4 && pending.length >= 4 + pending.readUInt32BE()) {
      const record = pending.subarray(0, 4 + pending.readUInt32BE());
      pending = pending.subarray(record.length);
      const frame = record.subarray(4);
      // Whatever asks for an address after the first download is the loader.
      if (udpPort(frame) === TFTP_PORT) inRom = false;
      if (inRom && udpPort(frame) === DHCP_PORT) removeIpxeOptions(frame);
      to.write(record);
    }
  });
}

async function listen(lab: Lab) {
  const path = join(lab.folder("rom"), "frames");
  const server = createServer().listen(path);
  await once(server, "listening");
  lab.defer(() => server.close());
  // A guest that is switched off resets its sockets.
  const socket = once(server, "connection").then(([peer]) => peer.on("error", () => peer.destroy()));
  return { path, socket };
}

/** Starts the filter for one power-on, and gives the QEMU arguments that pass what a guest sends to `netdev` through it. */
export async function plainRom(lab: Lab, netdev: string) {
  const [sent, filtered] = [await listen(lab), await listen(lab)];
  void Promise.all([sent.socket, filtered.socket]).then(([from, to]) => filter(from, to));
  return [
    ...["-chardev", `socket,id=sent,path=${sent.path}`],
    ...["-chardev", `socket,id=filtered,path=${filtered.path}`],
    ...["-object", `filter-redirector,id=rom,netdev=${netdev},queue=rx,outdev=sent,indev=filtered`],
  ];
}
