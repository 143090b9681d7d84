import { accessSync, constants, existsSync, readFileSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { Tokens } from "../../admin-api/access.js";
import {
  ADMIN_CERTIFICATE_FILE,
  ADMIN_TOKEN_FILE,
  ADMIN_URL_FILE,
  LOCK_FILE,
  VIEWER_TOKEN_FILE,
} from "../../daemon/data-files.js";
import {
  ABOUT_SOCKET,
  ask,
  entriesIn,
  SERVICE_FOLDER,
  TOKENS_SOCKET,
  trustedRunFolders,
  type About,
} from "../../daemon/run-folders.js";
import { Refusal } from "../../documents/problems.js";
import { Unreachable } from "./exit-codes.js";
import type { Endpoint } from "./send.js";

const DEFAULT_DATA = "./data";
const DEFAULT_URL = "http://127.0.0.1:8081";
const SERVICE_CONFIG = "/etc/bootsmith/bootsmith.yaml";
const TOKEN_FILES = { admin: ADMIN_TOKEN_FILE, viewer: VIEWER_TOKEN_FILE };

/** What the caller knows of the daemon. */
export interface Wanted {
  readonly server?: string;
  readonly data?: string;
  readonly token?: string;
  readonly role: keyof Tokens;
}

export interface FoundDaemon extends Endpoint {
  readonly token: string;
  /** The data folder of a daemon on this host. */
  readonly data?: string;
}

type Listed = About & { readonly entry: string };

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code;
const urlOf = (server: string): string => (server.includes("://") ? server : `http://${server}`).replace(/\/+$/, "");
const givenToken = ({ token, role }: Wanted): string | undefined =>
  token ?? ((role === "admin" && process.env.BOOTSMITH_TOKEN?.trim()) || undefined);

/** Undefined if the file isn't there, or isn't this user's to read. */
function readIn(data: string, name: string): string | undefined {
  try {
    return readFileSync(join(data, name), "utf8").trim();
  } catch (error) {
    if (["ENOENT", "ENOTDIR", "EACCES"].includes(codeOf(error) ?? "")) return undefined;
    throw new Refusal("missing", `can't read ${join(data, name)}: ${(error as Error).message}`);
  }
}

function tokenFrom(data: string, wanted: Wanted): string {
  try {
    return givenToken(wanted) ?? readFileSync(join(data, TOKEN_FILES[wanted.role]), "utf8").trim();
  } catch (error) {
    const remedy =
      codeOf(error) === "EACCES"
        ? "Run this command with sudo, or as the folder's owner"
        : "Name the daemon's data folder with --data";
    const cause = (error as Error).message;
    throw new Refusal("missing", `can't read the ${wanted.role} token (${cause}). ${remedy}, or set BOOTSMITH_TOKEN`);
  }
}

/** A daemon that was killed leaves its address behind, but not its locks. */
async function isInUse(data: string): Promise<boolean> {
  const { isLocked } = await import("../../daemon/lock-probe.js");
  return [join(data, LOCK_FILE), data].some((path) => {
    try {
      return isLocked(path);
    } catch (error) {
      if (codeOf(error) === "ENOENT" || codeOf(error) === "EACCES") return false;
      throw error;
    }
  });
}

function fromFolder(data: string, url: string, wanted: Wanted): FoundDaemon {
  const pin = { pem: readIn(data, ADMIN_CERTIFICATE_FILE) ?? "", place: `in ${join(data, ADMIN_CERTIFICATE_FILE)}` };
  if (url.startsWith("https:") && !pin.pem)
    throw new Refusal("missing", `can't read the daemon's certificate ${pin.place}. Restart the daemon`);
  return { url, token: tokenFrom(data, wanted), pin };
}

async function runningIn(data: string, wanted: Wanted): Promise<FoundDaemon | undefined> {
  const url = readIn(data, ADMIN_URL_FILE);
  const isRunning = async (): Promise<boolean> => (await isInUse(data)) && readIn(data, ADMIN_URL_FILE) === url;
  return url && (await isRunning()) ? { ...fromFolder(data, url, wanted), data, isRunning } : undefined;
}

async function askListed<Answer>(entry: string, socket: string): Promise<Answer | undefined> {
  try {
    return await ask<Answer>(entry, socket);
  } catch (error) {
    if (codeOf(error) === "EACCES") return undefined;
    throw new Unreachable(
      "missing",
      `the daemon that is listed at ${entry} doesn't answer: ${(error as Error).message}`,
    );
  }
}

async function listedDaemons(): Promise<Listed[]> {
  const entries = trustedRunFolders().flatMap((folder) => {
    try {
      return entriesIn(folder);
    } catch (error) {
      if (codeOf(error) === "EACCES" || codeOf(error) === "ENOENT") return [];
      throw error;
    }
  });
  const answers = await Promise.all(
    entries.map(async (entry) => [entry, await askListed<About>(entry, ABOUT_SOCKET)] as const),
  );
  return answers.flatMap(([entry, about]) => (about ? { ...about, entry } : []));
}

async function fromList({ entry, data, url, pid, certificate }: Listed, wanted: Wanted): Promise<FoundDaemon> {
  const isRunning = async (): Promise<boolean> => (await askListed(entry, ABOUT_SOCKET)) !== undefined;
  const token = givenToken(wanted) ?? (await askListed<Tokens>(entry, TOKENS_SOCKET))?.[wanted.role];
  const pin = certificate === undefined ? undefined : { pem: certificate, place: "that the daemon has loaded" };
  if (token !== undefined) return { url, token, pin, data, isRunning };
  if (!(await isRunning())) throw new Unreachable("missing", `no daemon answers at ${url}: it has just stopped`);
  const orJoin =
    dirname(entry) === SERVICE_FOLDER ? ", join its group (`sudo usermod -aG bootsmith $USER`, then log in again)" : "";
  throw new Refusal(
    "missing",
    `the daemon at ${url} (process ${pid}) was started by another user. Run this command with sudo${orJoin}, or set BOOTSMITH_TOKEN to the token in ${join(data, ADMIN_TOKEN_FILE)}`,
  );
}

function isSameFolder(one: string, other: string): boolean {
  try {
    const [a, b] = [statSync(one, { bigint: true }), statSync(other, { bigint: true })];
    return a.dev === b.dev && a.ino === b.ino;
  } catch {
    // This user may be unable to look into the folders above it.
    return resolve(one) === resolve(other);
  }
}

function onlyOne(daemons: readonly Listed[]): Listed | undefined {
  if (daemons.length <= 1) return daemons[0];
  const lines = daemons.map(({ data, url, pid }) => `  --data ${data}    (${url}, process ${pid})`).sort();
  throw new Refusal(
    "conflict",
    [`${daemons.length} daemons are running. Say which one you mean:`, ...lines].join("\n"),
  );
}

/** The daemon at an address that the user gave. A listed daemon's token goes only to that daemon's own address. */
async function atAddress(url: string, wanted: Wanted): Promise<FoundDaemon> {
  const data = wanted.data ?? DEFAULT_DATA;
  const lacksToken = !givenToken(wanted) && (wanted.data === undefined || !readIn(data, TOKEN_FILES[wanted.role]));
  const listed = lacksToken ? (await listedDaemons()).find((daemon) => daemon.url === url) : undefined;
  return listed ? fromList(listed, wanted) : { url, token: tokenFrom(data, wanted) };
}

function isClosed(folder: string): boolean {
  try {
    accessSync(folder, constants.X_OK);
    return false;
  } catch (error) {
    return codeOf(error) === "EACCES";
  }
}

/** With no daemon in sight, a token that is given, or was copied to a folder, is for the usual address. */
function atUsualAddress(data: string, wanted: Wanted): FoundDaemon {
  const isDataFolder = existsSync(join(data, LOCK_FILE));
  const url = readIn(data, ADMIN_URL_FILE);
  if (!isDataFolder && (givenToken(wanted) ?? readIn(data, TOKEN_FILES[wanted.role])))
    return fromFolder(data, url ?? DEFAULT_URL, wanted);
  if (isClosed(data))
    throw new Refusal(
      "missing",
      `can't read the data folder ${resolve(data)}. Run this command with sudo, or as its owner`,
    );
  const where = isDataFolder || wanted.data !== undefined ? `for the data folder ${resolve(data)}` : "on this host";
  // Beside the service, `serve` would start on an empty registry.
  const start = existsSync(SERVICE_CONFIG)
    ? `Name an interface in ${SERVICE_CONFIG} if it has none, and run \`sudo systemctl start bootsmith\``
    : "Start one with `bootsmith serve`";
  throw new Unreachable(
    "missing",
    `no daemon answers ${where}. ${start}. If another user runs it, run this command as that user; if it is elsewhere, set BOOTSMITH_SERVER and BOOTSMITH_TOKEN`,
  );
}

/** By the data folder, then the list of running daemons. */
export async function findOnThisHost(wanted: Wanted): Promise<FoundDaemon | undefined> {
  const data = wanted.data ?? DEFAULT_DATA;
  const running = await runningIn(data, wanted);
  if (running) return running;
  const daemons = await listedDaemons();
  const listed =
    daemons.find((daemon) => isSameFolder(daemon.data, data)) ??
    (wanted.data === undefined ? onlyOne(daemons) : undefined);
  return listed && fromList(listed, wanted);
}

/** By the flags, then the environment, then what runs on this host. */
export async function findDaemon(wanted: Wanted): Promise<FoundDaemon> {
  const named = wanted.server ?? (process.env.BOOTSMITH_SERVER || undefined);
  if (named !== undefined) return atAddress(urlOf(named.trim()), wanted);
  return (await findOnThisHost(wanted)) ?? atUsualAddress(wanted.data ?? DEFAULT_DATA, wanted);
}
