import { setImmediate as settled } from "node:timers/promises";
import fc from "fast-check";
import t from "tap";
import { contentOf } from "../../src/assets/content.js";
import { negotiate } from "../../src/tftp/negotiate.js";
import { decode, encodeError } from "../../src/tftp/packets.js";
import { Transfer } from "../../src/tftp/transfer.js";
import { abort, ack, describe, noise, request, streamed } from "./wire.js";

const seed = 1350;
const negotiated = (options, size = 1000, mtu = 1500) => negotiate(new Map(Object.entries(options)), size, mtu);
const read = (name, options = {}) => ({ kind: "read", name, mode: "octet", options: new Map(Object.entries(options)) });

/** A transfer whose packets, timers and endings are only written down. */
async function begin(content, options = {}) {
  const outbox = [];
  const timers = [];
  const endings = [];
  const transfer = new Transfer(content, negotiated(options, content.size), {
    send: (packet) => outbox.push(Buffer.from(packet)),
    setTimer: (ms) => timers.push(ms),
    starting: async () => {},
    ended: ({ kind }, whole) => endings.push({ kind, whole }),
  });
  transfer.start();
  await settled();
  const blocksAfter = async (datagram) => {
    outbox.length = 0;
    transfer.receive(datagram);
    await settled();
    return outbox.map((packet) => packet.readUInt16BE(2));
  };
  return { transfer, outbox, timers, endings, blocksAfter };
}

/**
 * Downloads as edk2 does, which acknowledges every block that it didn't expect. `fate` says what becomes of each packet
 * in either direction. The timer fires when nothing is left on the wire.
 */
async function download(content, options, fate) {
  const { transfer, outbox, endings } = await begin(content, options);
  const { blockSize, windowSize } = negotiated(options);
  const blocks = [];
  const acks = [];
  let unacknowledged = 0;
  let dataPackets = 0;
  const carry = (packets) => {
    const fates = packets.splice(0).map((packet) => ({ packet, fate: fate() }));
    const having = (...wanted) => fates.filter(({ fate }) => wanted.includes(fate)).map(({ packet }) => packet);
    return [...having("arrives", "doubled"), ...having("late", "doubled")];
  };

  while (endings.length === 0) {
    if (outbox.length === 0) await settled();
    if (outbox.length === 0) transfer.timeout();
    dataPackets += outbox.filter((packet) => packet[1] === 3).length;
    for (const packet of carry(outbox)) {
      const expected = packet[1] === 3 && packet.readUInt16BE(2) === (blocks.length + 1) % 65_536;
      if (expected) blocks.push(packet.subarray(4));
      if (expected && ++unacknowledged < windowSize && packet.length === 4 + blockSize) continue;
      unacknowledged = 0;
      acks.push(ack(blocks.length));
    }
    for (const packet of carry(acks)) transfer.receive(packet);
  }
  return { bytes: Buffer.concat(blocks), endings, dataPackets };
}

t.test("any datagram decodes, and a name comes out clean", async (t) => {
  const tail = fc.array(fc.oneof(fc.constantFrom("\0", "\0octet\0", "/", "\\", "\xff"), fc.string({ unit: "binary" })));
  const property = fc.property(fc.nat(7), tail, (opcode, parts) => {
    const packet = decode(Buffer.concat([Buffer.of(0, opcode), Buffer.from(parts.join(""), "latin1")]));
    return packet.kind !== "read" || !/^\/|\/\/|\\|\0/.test(packet.name);
  });
  t.doesNotThrow(() => fc.assert(property, { seed, numRuns: 1000 }));
});

t.test("a request decodes to what was put in", async (t) => {
  const word = fc.stringMatching(/^[a-z][a-z0-9.-]{0,11}$/);
  const property = fc.property(word, fc.dictionary(word, word, { maxKeys: 6 }), (name, options) => {
    const packet = decode(request(name, options, "OcTeT"));
    return (
      packet.kind === "read" &&
      packet.name === name &&
      JSON.stringify([...packet.options]) === JSON.stringify(Object.entries(options))
    );
  });
  t.doesNotThrow(() => fc.assert(property, { seed }));
});

t.test("names and options are forgiven their spelling", async (t) => {
  t.strictSame(decode(request("undionly.kpxe\xff")), read("undionly.kpxe"));
  t.strictSame(decode(request("undionly.kpxe\xff\x01\xff")), read("undionly.kpxe"));
  t.strictSame(decode(request("\\\\boot\\x64//a.efi")), read("boot/x64/a.efi"));
  t.strictSame(decode(request("caf\xc3\xa9")), read("café"));
  t.strictSame(decode(request("caf\xe9")), read("café"));
  t.strictSame(decode(request("a", { BlkSize: 600, blksize: 700 })), read("a", { blksize: "600" }));
  for (const padding of ["\0\0\0", "blksize\0", "blksize\x00600", "junk"]) {
    t.strictSame(decode(Buffer.concat([request("a", { tsize: 0 }), Buffer.from(padding)])), read("a", { tsize: "0" }));
  }
});

t.test("an error message is one short line of ASCII", async (t) => {
  t.equal(describe(encodeError(1, "a\0b\né")), "ERROR 1 a?b??");
  t.equal(encodeError(0, "x".repeat(5000)).length, 260);
});

t.test("only what was asked for is acknowledged, and never more", async (t) => {
  const granted = (options, size = 1000, mtu = 1500) => Object.fromEntries(negotiated(options, size, mtu).acknowledged);
  t.strictSame(granted({ tsize: "0", multicast: "", constructor: "1" }), { tsize: 1000 });
  t.strictSame(granted({ blksize: "1024", timeout: "5" }), { blksize: 1024, timeout: 5 });
  t.strictSame(granted({ blksize: "65464", windowsize: "65535" }), { blksize: 1468, windowsize: 32 });
  t.strictSame(granted({ blksize: "99999", windowsize: "4" }, 1, 65_536), { blksize: 65_464, windowsize: 1 });
  t.strictSame(granted({ blksize: "7", windowsize: "0", timeout: "0" }), {});
  t.strictSame(granted({ blksize: "1e3", windowsize: "-4", timeout: "31" }), {});
  t.strictSame(granted({ tsize: "0" }, 0), {}, "curl rejects a tsize of 0");
});

t.test("a file arrives intact through loss, duplication and reordering", async (t) => {
  const fates = fc.array(fc.constantFrom("arrives", "arrives", "lost", "doubled", "late"), {
    maxLength: 80,
    size: "max",
  });
  const shape = {
    size: fc.nat(400),
    blksize: fc.integer({ min: 8, max: 16 }),
    windowsize: fc.integer({ min: 1, max: 8 }),
  };
  const property = fc.asyncProperty(fc.record(shape), fc.boolean(), fates, async (shape, inMemory, fates) => {
    const file = noise(shape.size);
    // Three losses can't use up the tries, however they fall.
    let losses = 3;
    const script = fates.filter((fate) => fate !== "lost" || losses-- > 0);
    const options = { blksize: `${shape.blksize}`, windowsize: `${shape.windowsize}` };
    const content = inMemory ? contentOf(file) : streamed(file);
    const { bytes, endings } = await download(content, options, () => script.shift() ?? "arrives");
    return bytes.equals(file) && endings.length === 1 && endings[0].kind === "complete";
  });
  await t.resolves(fc.assert(property, { seed, numRuns: 300 }));
});

t.test("no Sorcerer's Apprentice", async (t) => {
  const content = contentOf(noise(8 * 1000 - 1));
  const lockStep = await download(content, { blksize: "8" }, () => "doubled");
  t.equal(lockStep.dataPackets, 1000, "although every packet came twice");
  for (const mishap of ["late", "doubled", "lost"]) {
    for (let at = 2; at < 8; at++) {
      let count = 0;
      const windowed = await download(content, { blksize: "8", windowsize: "4" }, () =>
        count++ === at ? mishap : "arrives",
      );
      t.ok(windowed.dataPackets <= 1004, `packet ${at}, ${mishap}, costs one window at most`);
    }
  }
});

t.test("block numbers roll over to 0, also in a file that is read in chunks", async (t) => {
  const file = noise(9 * 66_000);
  let count = 0;
  const fate = () => (++count % 997 === 0 ? "lost" : "arrives");
  const { bytes, endings } = await download(streamed(file), { blksize: "9", windowsize: "7" }, fate);
  t.ok(bytes.equals(file));
  t.strictSame(endings, [{ kind: "complete", whole: true }]);
});

t.test("a window starts after the latest ACK", async (t) => {
  const { blocksAfter } = await begin(contentOf(noise(100)), { blksize: "8", windowsize: "4" });
  t.strictSame(await blocksAfter(ack(1)), [], "the OACK takes only ACK 0");
  t.strictSame(await blocksAfter(ack(0)), [1, 2, 3, 4]);
  t.strictSame(await blocksAfter(ack(5)), [], "a block that wasn't sent");
  t.strictSame(await blocksAfter(ack(2)), [3, 4, 5, 6]);
  t.strictSame(await blocksAfter(ack(2)), [], "a repeat");
  t.strictSame(await blocksAfter(ack(1)), [], "an old one");
  t.strictSame(await blocksAfter(ack(6)), [7, 8, 9, 10]);
});

t.test("tries are bounded, and back off unless the client chose the timeout", async (t) => {
  const silence = async (options, acks) => {
    const { transfer, outbox, timers, endings, blocksAfter } = await begin(contentOf(noise(2000)), options);
    for (const block of acks) await blocksAfter(ack(block));
    timers.splice(0, timers.length - 1);
    for (let count = 0; count < 20; count++) transfer.timeout();
    t.strictSame(endings, [{ kind: "dropped", whole: false }]);
    return { sent: outbox.map(describe), seconds: timers.map((ms) => ms / 1000) };
  };
  t.strictSame(await silence({}, []), { sent: Array(4).fill("DATA 1 (512)"), seconds: [1, 2, 4, 8] });
  t.strictSame(await silence({}, [1]), { sent: Array(6).fill("DATA 2 (512)"), seconds: [1, 2, 4, 8, 16, 32] });
  t.strictSame(await silence({ timeout: "3" }, []), { sent: Array(4).fill("OACK timeout 3"), seconds: [3, 3, 3, 3] });
});

t.test("a file is whole if only the last ACK is lacking, but not if the client objects", async (t) => {
  const silent = await begin(contentOf("short"));
  for (let count = 0; count < 4; count++) silent.transfer.timeout();
  t.strictSame(silent.endings, [{ kind: "dropped", whole: true }]);

  const objecting = await begin(contentOf("short"));
  objecting.transfer.receive(abort(3));
  t.strictSame(objecting.endings, [{ kind: "aborted", whole: false }]);
});

t.test("a read that never returns fails the transfer", async (t) => {
  const { transfer, outbox, endings } = await begin({ ...streamed(noise(9)), read: () => new Promise(() => {}) });
  for (let count = 0; count < 4; count++) transfer.timeout();
  t.strictSame(outbox.map(describe), ["ERROR 0 The server failed to send the file: see its log"]);
  t.strictSame(endings, [{ kind: "failed", whole: false }]);
});
