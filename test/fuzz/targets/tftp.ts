import assert from "node:assert/strict";
import { contentOf } from "../../../src/assets/content.js";
import { negotiate } from "../../../src/tftp/negotiate.js";
import { toNetascii } from "../../../src/tftp/netascii.js";
import { decode, encodeError, encodeOptionAck, ErrorCode } from "../../../src/tftp/packets.js";

const NAMES = ["undionly.kpxe", "/grub/grub.cfg", "\\boot\\x64", "a//../b", "pxelinux.0\xff\x01", "\xc3\xa9\r\n", ""];
const OPTIONS = ["blksize", "BLKSIZE", "tsize", "timeout", "windowsize", "rollover", "__proto__", ""];
const NUMBERS = ["0", "1", "7", "8", "512", "1468", "65464", "65536", "-1", "1e3", "0x10", "007", "9".repeat(400), ""];

export function generate(dice) {
  if (dice.oneIn(8)) return Buffer.concat([Buffer.of(0, dice.below(8)), dice.bytes(dice.below(12))]);
  const options = dice.upTo(5, () => [dice.pick(OPTIONS), dice.oneIn(2) ? dice.pick(NUMBERS) : dice.below(2000)]);
  const fields = [
    dice.spoil(2, dice.pick(NAMES)),
    dice.pick(["octet", "OCTET", "netascii", "NetASCII"]),
    ...options.flat(),
  ];
  return Buffer.from(dice.spoil(2, `\0\x01${fields.join("\0")}\0`, ["\0", "mail\0", ...OPTIONS, ...NUMBERS]), "latin1");
}

const assertOneLine = (message) =>
  assert.match(encodeError(ErrorCode.other, message).toString("latin1", 4), /^[ -~]*\0$/);

export async function check(bytes) {
  const packet = decode(bytes);
  if (packet.kind === "malformed") assertOneLine(packet.reason);
  if (packet.kind !== "read") return packet.kind === "ack" || packet.kind === "error";
  assert.doesNotMatch(packet.name, /^\/|\\|\/\/|\0/);
  assertOneLine(packet.name);

  const mtu = [576, 1500, 9000, 65536][bytes.length % 4];
  const { blockSize, windowSize, acknowledged } = negotiate(packet.options, bytes.length % 5, mtu);
  assert(Number.isInteger(blockSize) && blockSize >= 8 && blockSize + 32 <= mtu, `the block size is ${blockSize}`);
  assert(
    Number.isInteger(windowSize) && windowSize >= 1 && windowSize * blockSize <= 65536,
    `the window is ${windowSize}`,
  );
  for (const [option, value] of acknowledged) {
    assert(packet.options.has(option), `${option} wasn't asked for`);
    assert(option === "tsize" || value <= Number(packet.options.get(option)), `${option} was raised`);
  }
  assert.match(encodeOptionAck(acknowledged).toString("latin1", 2), /^([a-z]+\0\d+\0)*$/);

  if (packet.mode === "netascii") {
    const sent = (await toNetascii(contentOf(bytes))).bytes.toString("latin1");
    assert.equal(
      sent.replace(/\r[\n\0]/g, (pair) => (pair === "\r\n" ? "\n" : "\r")),
      bytes.toString("latin1"),
    );
  }
  return true;
}
