import { type Content, contentOf } from "../assets/content.js";

/** The translation is made in memory, since `tsize` has to give its length. Boot firmware asks for octet mode. */
export const MAX_NETASCII_BYTES = 2 * 2 ** 20;

const CR = 0x0d;
const LF = 0x0a;

/** LF becomes CR LF and CR becomes CR NUL, so a Unix client gets the same bytes back. `content` stays open. */
export async function toNetascii(content: Content): Promise<Content> {
  const plain = Buffer.alloc(content.size);
  if ((await content.read(plain, 0)) < plain.length) throw new Error("The file shrank while it was being read");

  const translated = Buffer.alloc(2 * plain.length);
  let length = 0;
  for (const byte of plain) {
    if (byte === LF) translated[length++] = CR;
    translated[length++] = byte;
    if (byte === CR) translated[length++] = 0;
  }
  return contentOf(translated.subarray(0, length));
}
