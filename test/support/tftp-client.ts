import { createSocket } from "node:dgram";
import { on, once } from "node:events";

/**
 * Reads a file of under one block as a boot ROM does, asking its size first, from a loopback address of the caller's
 * choice. Undefined if there is no such file. A `probe` leaves once it has the size.
 */
export async function tftpGet(port, name, from, { probe = false } = {}) {
  const socket = createSocket("udp4");
  await once(socket.bind(0, from), "listening");
  const send = (bytes, to) => new Promise((sent) => socket.send(Buffer.from(bytes), to, "127.0.0.1", sent));
  try {
    const messages = on(socket, "message", { signal: AbortSignal.timeout(10_000) });
    await send(`\0\x01${name}\0octet\0tsize\x000\0`, port);
    for await (const [bytes, peer] of messages) {
      if (bytes[1] === 5) return undefined;
      if (bytes[1] === 6 && probe) {
        await send("\0\x05\0\0Early terminate\0", peer.port);
        return bytes.subarray(2, -1).toString().replace("\0", " ");
      }
      await send([0, 4, 0, bytes[1] === 3 ? 1 : 0], peer.port);
      if (bytes[1] === 3) return bytes.subarray(4).toString();
    }
  } finally {
    socket.close();
  }
}
