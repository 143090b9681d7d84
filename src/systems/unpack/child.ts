// The program that unpacks one image for the daemon. It reads an UnpackTask from its standard input, and prints lines
// of progress, "BYTES SIZE", and last its Outcome as JSON.
import { readFileSync, writeSync } from "node:fs";
import { BadImage } from "./input.js";
import { unpack, type DiskLayout, type UnpackTask } from "./unpack.js";

export type Outcome = DiskLayout | { readonly error: string; readonly code?: string; readonly badImage: boolean };

const PROGRESS_MS = 250;

/** If the daemon was killed this throws, which is what ends the work. */
function print(text: string): void {
  const line = Buffer.from(`${text}\n`);
  for (let done = 0; done < line.length;) done += writeSync(1, line, done);
}

let reportedAt = 0;
try {
  const layout = await unpack(JSON.parse(readFileSync(0, "utf8")) as UnpackTask, (bytes, size) => {
    if (performance.now() - reportedAt < PROGRESS_MS) return;
    reportedAt = performance.now();
    print(`${bytes} ${size}`);
  });
  print(JSON.stringify(layout));
} catch (error) {
  const { message, code } = error as NodeJS.ErrnoException;
  print(JSON.stringify({ error: message, code, badImage: error instanceof BadImage } satisfies Outcome));
}
