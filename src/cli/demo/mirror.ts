// Stands in for every server that the catalogue names, so that the demo downloads nothing from outside.
import { createHash, randomBytes } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { Readable } from "node:stream";
import { createGzip } from "node:zlib";
import { ORIGIN } from "../../debian/archive.js";
import { catalogue } from "../../resources/catalogue.js";
import { serveOnLoopback, type LoopbackServer } from "./loopback-server.js";
import type { Wait } from "./pace.js";

const MIB = 2 ** 20;
const IMAGE_MIB = 64;
const VERSION = "stand-in";
const DOWNLOAD_SECONDS = 20;
const PIECES = 40;

/** A disk that boots nothing. Its data lies far enough apart for an install to write it in several steps. */
function* diskImage(): Generator<Buffer> {
  const head = Buffer.alloc(MIB);
  // Boot code that only halts, an EFI system partition and a root.
  head.set([0xfa, 0xf4]);
  const partitions = [
    { at: 446, type: 0xef, start: 1, size: 1 },
    { at: 462, type: 0x83, start: 2, size: IMAGE_MIB - 2 },
  ];
  for (const { at, type, start, size } of partitions) {
    head.writeUInt8(type, at + 4);
    head.writeUInt32LE((start * MIB) / 512, at + 8);
    head.writeUInt32LE((size * MIB) / 512, at + 12);
  }
  head.writeUInt16BE(0x55aa, 510);
  yield head;
  const zeros = Buffer.alloc(MIB);
  for (let mib = 1; mib < IMAGE_MIB; mib++) yield mib % 10 === 2 ? randomBytes(MIB) : zeros;
}

/** Debian's systems have a stand-in. Every other request gets a 404. */
export async function startMirror(wait: Wait): Promise<LoopbackServer & { mirrors: Record<string, string> }> {
  let made: Promise<Buffer> | undefined;
  const image = (): Promise<Buffer> => (made ??= buffer(Readable.from(diskImage()).pipe(createGzip({ level: 1 }))));
  const server = await serveOnLoopback(async ({ url = "" }, response) => {
    const [, file] = /^\/cloud\.debian\.org\/.*\/([^/]+)$/.exec(url) ?? [];
    if (file?.endsWith(".json")) {
      response.end(JSON.stringify({ items: [{ metadata: { labels: { "cloud.debian.org/version": VERSION } } }] }));
    } else if (file === "SHA512SUMS") {
      const sum = createHash("sha512")
        .update(await image())
        .digest("hex");
      const names = ["12", "13"].flatMap((os) => ["amd64", "arm64"].map((arch) => `debian-${os}-generic-${arch}`));
      response.end(names.map((name) => `${sum}  ${name}-${VERSION}.qcow2\n`).join(""));
    } else if (file?.endsWith(".qcow2")) {
      const bytes = await image();
      const piece = Math.ceil(bytes.length / PIECES);
      response.writeHead(200, { "content-length": bytes.length });
      for (let at = 0; at < bytes.length; at += piece) {
        response.write(bytes.subarray(at, at + piece));
        await wait(DOWNLOAD_SECONDS / PIECES);
      }
      response.end();
    } else response.writeHead(404).end();
  });
  const origins = [ORIGIN, ...(JSON.stringify([...catalogue().values()]).match(/https?:\/\/[\w.-]+/g) ?? [])];
  const mirrors = Object.fromEntries(origins.map((origin) => [origin, `${server.url}/${new URL(origin).host}`]));
  return { ...server, mirrors };
}
