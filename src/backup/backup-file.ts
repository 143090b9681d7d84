// Gzipped JSON lines: a header, a [key, value] for each record, and a trailer with the count and checksum.
import { createHash } from "node:crypto";
import { pipeline, type Readable } from "node:stream";
import { setImmediate as yieldToPackets } from "node:timers/promises";
import { createGunzip } from "node:zlib";
import { z } from "zod";
import { Refusal } from "../documents/problems.js";
import { FORMAT, EPHEMERAL_TABLES } from "../fleet/records/index.js";
import { FORMAT_KEY } from "../store/database.js";
import { isRecordKey } from "../store/table.js";
import { parseJson } from "../text/json.js";

const WHAT = "Bootsmith backup";
/** How much is read before DHCP has its turn again. */
const PIECE = 2 ** 16;
const MAX_LINE = 2 ** 27;

const Header = z.object({
  what: z.literal(WHAT),
  format: z.int(),
  version: z.string().regex(/^[\w.+-]+$/),
  time: z.iso.datetime(),
});
export type Header = z.output<typeof Header>;

/** The text of a backup, before it is compressed. */
export async function* backupText(
  about: Omit<Header, "what">,
  snapshot: Iterable<[key: string, json: string]>,
): AsyncGenerator<string> {
  const hash = createHash("sha256");
  let piece = `${JSON.stringify({ what: WHAT, ...about })}\n`;
  let entries = 0;
  // A copy of data in another format is for the Bootsmith that wrote it, which may need its indexes.
  const whole = about.format !== FORMAT;
  for (const [key, json] of snapshot) {
    if (!(whole || isRecordKey(key) || key === FORMAT_KEY)) continue;
    if (EPHEMERAL_TABLES.some(({ name }) => key.startsWith(`${name}/`))) continue;
    piece += `[${JSON.stringify(key)},${json}]\n`;
    entries++;
    if (piece.length < PIECE) continue;
    hash.update(piece);
    yield piece;
    piece = "";
    await yieldToPackets();
  }
  yield `${piece}${JSON.stringify({ entries, sha256: hash.update(piece).digest("hex") })}\n`;
}

/** Not `readline`, which also ends a line at characters that JSON leaves unescaped. */
async function* linesOf(file: Readable): AsyncGenerator<string[]> {
  // An error reaches the loop through the last stream.
  const text = pipeline(file, createGunzip({ chunkSize: PIECE }), () => undefined).setEncoding("utf8");
  let rest = "";
  for await (const piece of text as AsyncIterable<string>) {
    const [first = "", ...others] = piece.split("\n");
    const lines = [rest + first, ...others];
    rest = lines.pop() ?? "";
    if (rest.length > MAX_LINE) throw new Error(`a line is over the limit of ${MAX_LINE / 2 ** 20} MiB`);
    yield lines;
  }
  if (rest !== "") throw new Error("its last line is cut short");
}

/** The entries of a file, some at a time. None can be trusted until the iteration has ended without a Refusal. */
export class BackupReader {
  #header: Header | undefined;

  constructor(
    private readonly name: string,
    private readonly open: () => Readable,
  ) {}

  get header(): Header {
    if (!this.#header) throw new Error("it is empty");
    return this.#header;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Map<string, unknown>> {
    const hash = createHash("sha256");
    let entries = 0;
    let ended = false;
    try {
      for await (const lines of linesOf(this.open())) {
        const batch = new Map<string, unknown>();
        for (const line of lines) {
          if (ended) throw new Error("it goes on after its trailer");
          if (!this.#header) {
            this.#header = Header.safeParse(parseJson(line)).data;
            if (!this.#header) throw new Error("it doesn't start with a backup's header");
          } else if (line.startsWith("[")) {
            const entry = parseJson(line);
            if (!Array.isArray(entry) || entry.length !== 2 || typeof entry[0] !== "string")
              throw new Error(`line ${entries + 2} isn't a key and a value`);
            batch.set(entry[0], entry[1]);
            entries++;
          } else {
            ended = line === JSON.stringify({ entries, sha256: hash.copy().digest("hex") });
            if (!ended) throw new Error("its checksum doesn't match");
          }
          hash.update(`${line}\n`);
        }
        if (this.#header) yield batch;
      }
      if (!ended) throw new Error("it ends before its trailer");
    } catch (error) {
      const { syscall, message } = error as NodeJS.ErrnoException;
      const fault = syscall ? "can't be read" : "isn't a whole Bootsmith backup";
      throw new Refusal("invalid", `${this.name} ${fault}: ${message}`);
    }
  }
}
