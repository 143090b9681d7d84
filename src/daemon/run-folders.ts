// Where running daemons are listed, so that commands find them from any folder. Each daemon has an entry: a folder
// with two Unix sockets, which answer with one JSON document. A dead daemon answers nothing, and leaves no token behind.
import { existsSync, lstatSync, readdirSync, statSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";

/** Answers any user with `About`. */
export const ABOUT_SOCKET = "about";
/** Answers with the tokens. Only root and the socket's owner can connect, and for the service, its group. */
export const TOKENS_SOCKET = "tokens";

const ROOT_FOLDER = "/run/bootsmith";
/** The systemd unit's RuntimeDirectory. */
export const SERVICE_FOLDER = "/run/bootsmith/service";
const NETWORK_NAMESPACE = "/proc/self/ns/net";
const ANSWER_MS = 10_000;

export interface About {
  readonly data: string;
  readonly url: string;
  readonly pid: number;
  /** In PEM, if the admin API has TLS. */
  readonly certificate?: string;
}

export const ownUid = (): number => process.geteuid?.() ?? -1;

/** The user who became root with sudo. */
export function sudoUid(): number | undefined {
  const { SUDO_UID = "" } = process.env;
  return ownUid() === 0 && /^[1-9]\d*$/.test(SUDO_UID) ? Number(SUDO_UID) : undefined;
}

/** Undefined unless it is a folder, and no symlink, that only its owner can write to. */
export function soleWriterOf(folder: string): number | undefined {
  try {
    const stats = lstatSync(folder);
    return stats.isDirectory() && (stats.mode & 0o022) === 0 ? stats.uid : undefined;
  } catch {
    return undefined;
  }
}

const runtimeFolder = (uid: number): string => `/run/user/${uid}`;
/** The second is for a user with no login session. It ignores TMPDIR, which two shells may disagree on. */
const foldersOf = (uid: number): [string, string] => [`${runtimeFolder(uid)}/bootsmith`, `/tmp/bootsmith-${uid}`];

/** Where this process lists its daemon. */
export function ownRunFolder(): string {
  const uid = ownUid();
  if (process.env.BOOTSMITH_RUN_DIR) return process.env.BOOTSMITH_RUN_DIR;
  if (uid === 0) return ROOT_FOLDER;
  if (soleWriterOf(SERVICE_FOLDER) === uid) return SERVICE_FOLDER;
  return foldersOf(uid)[soleWriterOf(runtimeFolder(uid)) === uid ? 0 : 1];
}

/** The folders that commands look in: those in which no other user can have planted an entry. */
export function trustedRunFolders(): string[] {
  const users = [ownUid(), sudoUid()].filter((uid) => uid !== undefined);
  const isTrusted = (folder: string): boolean => [0, ...users].some((uid) => uid === soleWriterOf(folder));
  if (process.env.BOOTSMITH_RUN_DIR) return [process.env.BOOTSMITH_RUN_DIR].filter(isTrusted);
  // Whoever owns the service's folder was given it by root.
  const hasService = soleWriterOf(ROOT_FOLDER) === 0 && soleWriterOf(SERVICE_FOLDER) !== undefined;
  return [...[ROOT_FOLDER, ...users.flatMap(foldersOf)].filter(isTrusted), ...(hasService ? [SERVICE_FOLDER] : [])];
}

/** A daemon's address means nothing in another network namespace, so an entry's name starts with its own. */
export const entryPrefix = (): string => `net${existsSync(NETWORK_NAMESPACE) ? statSync(NETWORK_NAMESPACE).ino : 0}-`;

export function entriesIn(folder: string): string[] {
  const prefix = entryPrefix();
  return readdirSync(folder)
    .filter((name) => name.startsWith(prefix))
    .map((name) => join(folder, name));
}

/** Undefined if the entry's daemon has gone. Throws EACCES at a user who may not ask. */
export async function ask<Answer>(entry: string, name: string): Promise<Answer | undefined> {
  const socket = connect(join(entry, name));
  socket.setTimeout(ANSWER_MS, () => socket.destroy(new Error(`nothing came for ${ANSWER_MS / 1000} s`)));
  try {
    const answer = await text(socket);
    return answer === "" ? undefined : (JSON.parse(answer) as Answer);
  } catch (error) {
    if (["ECONNREFUSED", "ECONNRESET", "ENOENT"].includes((error as NodeJS.ErrnoException).code ?? ""))
      return undefined;
    throw error;
  }
}
