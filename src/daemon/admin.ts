import { randomBytes, X509Certificate } from "node:crypto";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { isIPv6 } from "node:net";
import { join, resolve } from "node:path";
import { Server as TlsServer } from "node:tls";
import type { Tokens } from "../admin-api/access.js";
import { buildAdminApi, type AdminOptions } from "../admin-api/app.js";
import type { KeyPair } from "../admin-api/server.js";
import { isLoopback } from "../net/address.js";
import type { Config } from "../resources/config.js";
import { Refusal } from "../documents/problems.js";
import { AdminCertificate } from "./admin-certificate.js";
import { ADMIN_TOKEN_FILE, ADMIN_URL_FILE, VIEWER_TOKEN_FILE } from "./data-files.js";
import { addRunEntry } from "./run-entry.js";
import type { About } from "./run-folders.js";
import { adminPurpose, closeTcp, listenTcp } from "./sockets.js";

export interface AdminListener {
  readonly url: string;
  readonly token: string;
  /** Replies that are under way have `graceMs` to finish. */
  close(graceMs: number): Promise<unknown>;
}

function tokenAt(path: string): string {
  if (!existsSync(path)) {
    writeFileSync(`${path}.new`, `${randomBytes(32).toString("hex")}\n`, { mode: 0o600, flush: true });
    renameSync(`${path}.new`, path);
  }
  const token = readFileSync(path, "utf8").trim();
  if (/^[!-~]+$/.test(token)) return token;
  throw new Refusal("conflict", `${path} doesn't hold a token. Delete it to have a new one made`);
}

function tokensIn(data: string): Tokens {
  const file = join(data, VIEWER_TOKEN_FILE);
  const tokens = { admin: tokenAt(join(data, ADMIN_TOKEN_FILE)), viewer: tokenAt(file) };
  if (tokens.viewer !== tokens.admin) return tokens;
  throw new Refusal("conflict", `${file} holds the admin token. Delete it to have a new one made`);
}

/** Serves the admin API. The data folder must be open. */
export async function openAdmin(config: Config, options: Omit<AdminOptions, "tokens" | "tls">): Promise<AdminListener> {
  const { log } = options;
  const tokens = tokensIn(config.data);
  const certificate = config.admin.tls && new AdminCertificate(config.admin.tls, config, log);
  let tls: KeyPair | undefined;
  await certificate?.load((pair) => (tls = pair));
  const app = await buildAdminApi({ ...options, tokens, tls });
  await app.ready();
  const { host, port } = config.admin.listen;
  const bound = await listenTcp(app.server, host, port, adminPurpose(host));
  if (!certificate && !isLoopback(host) && host !== "::1" && host !== "localhost")
    log.warn("the admin API on %s has no TLS, so its tokens cross the network in the clear. Set admin.tls", host);

  const stop = new AbortController();
  const renewing = certificate?.follow((pair) => {
    if (app.server instanceof TlsServer) app.server.setSecureContext(pair);
    tls = pair;
  }, stop.signal);
  const reachable = { "0.0.0.0": "127.0.0.1", "::": "::1" }[host] ?? host;
  const url = `${certificate ? "https" : "http"}://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${bound}`;
  const about = (): About => ({
    data: resolve(config.data),
    url,
    pid: process.pid,
    certificate: tls && new X509Certificate(tls.cert).toString(),
  });
  // A daemon on a port of the kernel's choosing is a demo or a test, which no command should come upon.
  const removeRunEntry = port === 0 ? undefined : await addRunEntry(about, tokens, log);
  return {
    url,
    token: tokens.admin,
    close(graceMs) {
      // The files that point at the port go first, since another user may take the port once it is free.
      removeRunEntry?.();
      rmSync(join(config.data, ADMIN_URL_FILE), { force: true });
      stop.abort();
      return Promise.all([closeTcp(app.server, graceMs), app.close(), renewing]);
    },
  };
}
