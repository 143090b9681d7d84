import { once } from "node:events";
import { chmodSync, chownSync, mkdirSync, mkdtempSync, rmSync, statSync } from "node:fs";
import { createServer, type Server } from "node:net";
import { join } from "node:path";
import type { Logger } from "pino";
import type { Tokens } from "../admin-api/access.js";
import {
  ABOUT_SOCKET,
  ask,
  entriesIn,
  entryPrefix,
  ownRunFolder,
  ownUid,
  SERVICE_FOLDER,
  soleWriterOf,
  sudoUid,
  TOKENS_SOCKET,
  type About,
} from "./run-folders.js";

/** Node cuts a longer one short without a word. */
const MAX_SOCKET_PATH_BYTES = 103;

async function removeDeadEntries(folder: string): Promise<void> {
  for (const entry of entriesIn(folder)) {
    // One that is still private is being made by another daemon.
    const isPublished = ((statSync(entry, { throwIfNoEntry: false })?.mode ?? 0) & 0o001) !== 0;
    if (isPublished && !(await ask(entry, ABOUT_SOCKET).catch(() => true)))
      rmSync(entry, { recursive: true, force: true });
  }
}

/**
 * Lists this daemon in its run folder, until the function that it returns is called. A daemon that can't be listed
 * warns, and is still found by its data folder.
 */
export async function addRunEntry(about: () => About, tokens: Tokens, log: Logger): Promise<() => void> {
  const folder = ownRunFolder();
  const servers: Server[] = [];
  let entry: string | undefined;
  const remove = (): void => {
    for (const server of servers.splice(0)) server.close();
    if (entry !== undefined) rmSync(entry, { recursive: true, force: true });
  };
  const answerAt = async (path: string, mode: number, answer: () => unknown): Promise<void> => {
    if (Buffer.byteLength(path) > MAX_SOCKET_PATH_BYTES) throw new Error("its path is too long for a socket");
    const server = createServer((socket) => {
      socket.on("error", () => undefined).end(JSON.stringify(answer()), () => socket.destroy());
    });
    servers.push(server);
    await once(server.listen(path), "listening");
    server.on("error", (error) => log.warn("%s: %s", path, error.message));
    chmodSync(path, mode);
  };

  try {
    if (mkdirSync(folder, { recursive: true, mode: 0o755 }) !== undefined) chmodSync(folder, 0o755);
    if (soleWriterOf(folder) !== ownUid()) throw new Error("it must be this user's own, and writable by nobody else");
    await removeDeadEntries(folder);
    // It is private until the sockets have their modes.
    entry = mkdtempSync(join(folder, entryPrefix()));
    await answerAt(join(entry, ABOUT_SOCKET), 0o666, about);
    await answerAt(join(entry, TOKENS_SOCKET), folder === SERVICE_FOLDER ? 0o660 : 0o600, () => tokens);
    const invoker = sudoUid();
    if (invoker !== undefined) {
      chownSync(join(entry, TOKENS_SOCKET), invoker, -1);
      log.info("%s, who ran sudo, can use the commands without it", process.env.SUDO_USER ?? `user ${invoker}`);
    }
    chmodSync(entry, 0o755);
  } catch (error) {
    remove();
    log.warn("can't list this daemon in %s: %s. Other commands need --data", folder, (error as Error).message);
  }
  return remove;
}
