import { randomBytes } from "node:crypto";
import { createReadStream, createWriteStream, openSync, rmSync, statSync } from "node:fs";
import { PassThrough, type Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { Command } from "commander";
import { replaceFile } from "../../daemon/replace-file.js";
import { BackupReader } from "../../backup/backup-file.js";
import { Refusal } from "../../documents/problems.js";
import { Client } from "../client/client.js";
import { checkPrivateOutput } from "../client/private-output.js";
import { withProgress } from "../client/progress.js";

/** Resolves to the number of entries. */
async function verify(file: Readable): Promise<number> {
  let entries = 0;
  for await (const { size } of new BackupReader("what the daemon sent", () => file)) entries += size;
  return entries;
}

async function print(body: Readable): Promise<void> {
  const copy = body.pipe(new PassThrough());
  await Promise.all([pipeline(body, process.stdout, { end: false }), verify(copy)]);
}

async function save(body: Readable, file: string): Promise<void> {
  const draft = `${file}.${randomBytes(4).toString("hex")}.partial`;
  try {
    // Opened here, since the stream might make the file after a failure had removed it.
    const output = createWriteStream(draft, { fd: openSync(draft, "wx", 0o600), flush: true });
    const entries = await withProgress("Saving", async (say) => {
      const saving = pipeline(body, output);
      body.on("data", () => say(`Saving: ${(output.bytesWritten / 1e6).toFixed(1)} MB`));
      await saving;
      say("Reading it back");
      return verify(createReadStream(draft));
    });
    replaceFile(draft, file);
    console.log(`${file} holds ${entries} entries, and was read back whole`);
  } finally {
    rmSync(draft, { force: true });
  }
}

export const backupCommand = new Command("backup")
  .description("save all the daemon's data, secrets included, while it serves")
  .argument("<file>", "the file to write, or - for standard output")
  .action(async (file: string, _flags: unknown, command: Command) => {
    if (file === "-" && process.stdout.isTTY)
      throw new Refusal("invalid", "a backup is compressed: name a file, or redirect standard output");
    try {
      // The rename would replace a device or a pipe, such as /dev/stdout, rather than write to it.
      if (file !== "-" && statSync(file, { throwIfNoEntry: false })?.isFile() === false)
        throw new Refusal("invalid", `${file} isn't a regular file: name one, or - for standard output`);
      const client = Client.for(command);
      await checkPrivateOutput(client, file === "-" ? undefined : file);
      const body = await client.stream("backup");
      await (file === "-" ? print(body) : save(body, file));
    } catch (error) {
      if (error instanceof Refusal) throw error;
      const { syscall, message } = error as NodeJS.ErrnoException;
      throw new Refusal("conflict", `no backup was made: ${syscall ? message : `the daemon broke off (${message})`}`);
    }
  });
