// A plain NBD client, written from the protocol's document. libnbd's are in the lab.
import { once } from "node:events";
import { connect } from "node:net";

const be = (bytes, value) =>
  Buffer.from(
    BigInt(value)
      .toString(16)
      .padStart(2 * bytes, "0"),
    "hex",
  );

export const option = (code, data = Buffer.alloc(0)) =>
  Buffer.concat([Buffer.from("IHAVEOPT"), be(4, code), be(4, data.length), data]);
export const go = (name) => option(7, Buffer.concat([be(4, name.length), Buffer.from(name), be(2, 0)]));
export const request = (command, offset, length, flags = 0) =>
  Buffer.concat([be(4, 0x25609513), be(2, flags), be(2, command), be(8, 77), be(8, offset), be(4, length)]);

/** Connected, and past the greeting. `take` resolves to fewer bytes if the server closes. */
export async function nbdSocket(t, port) {
  const socket = connect(port, "127.0.0.1")
    .setNoDelay()
    .on("error", () => undefined);
  t.teardown(() => void socket.destroy());
  let held = Buffer.alloc(0);
  let wake = () => undefined;
  socket.on("data", (bytes) => ((held = Buffer.concat([held, bytes])), wake())).on("close", () => wake());
  await once(socket, "connect");
  async function take(length) {
    while (held.length < length && !socket.destroyed) await new Promise((resolve) => (wake = resolve));
    const bytes = held.subarray(0, length);
    held = held.subarray(length);
    return bytes;
  }
  await take(18);
  socket.write(be(4, 3));
  const answer = async () => {
    const head = await take(20);
    return head.length === 20 && { type: head.readUInt32BE(12), data: await take(head.readUInt32BE(16)) };
  };
  return { socket, take, answer };
}

/** Undefined if there is no such export. A call resolves to its error number, a read to its bytes, or to "closed". */
export async function openRoot(t, { port, name }) {
  const { socket, take, answer } = await nbdSocket(t, port);
  socket.write(go(name));
  const info = await answer();
  if (!info || info.type !== 3) return undefined;
  await answer();
  const call = async (bytes, length = 0) => {
    socket.write(bytes);
    const head = await take(16);
    return head.length < 16 ? "closed" : head.readUInt32BE(4) || (length ? take(length) : 0);
  };
  return {
    size: Number(info.data.readBigUInt64BE(2)),
    readOnly: Boolean(info.data.readUInt16BE(10) & 2),
    socket,
    call,
    read: (offset, length) => call(request(0, offset, length), length),
    write: (offset, text) => call(Buffer.concat([request(1, offset, text.length), Buffer.from(text)])),
    flush: () => call(request(3, 0, 0)),
  };
}
