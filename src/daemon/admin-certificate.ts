import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFile, realpath, rename, writeFile } from "node:fs/promises";
import { join, sep } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import type { Logger } from "pino";
import type { KeyPair } from "../admin-api/server.js";
import { Refusal } from "../documents/problems.js";
import { ADMIN_CERTIFICATE_FILE } from "./data-files.js";

const CHECK_MS = 2000;

async function orRefuse<R>(what: string, attempt: () => R | Promise<R>): Promise<R> {
  try {
    return await attempt();
  } catch (error) {
    throw new Refusal("invalid", `${what} (${(error as Error).message})`);
  }
}

/** The admin listener's certificate and key, as their files have them. */
export class AdminCertificate {
  #served: KeyPair | undefined;

  constructor(
    private readonly files: KeyPair,
    private readonly folders: { readonly data: string; readonly assets: string },
    private readonly log: Logger,
  ) {}

  /** Hands the files to `use` if they have changed. Throws if they can't be served. */
  async load(use: (pair: KeyPair) => void): Promise<void> {
    const read = (name: keyof KeyPair): Promise<string> =>
      orRefuse(`admin.tls.${name}: can't read ${this.files[name]}`, () => readFile(this.files[name], "utf8"));
    const pair = { cert: await read("cert"), key: await read("key") };
    if (pair.cert === this.#served?.cert && pair.key === this.#served.key) return;
    const certificate = await this.#check(pair);
    use(pair);
    await this.#publish(certificate.toString());
    this.#served = pair;
    const { validFrom, validTo } = certificate;
    if (Date.parse(validFrom) <= Date.now() && Date.now() <= Date.parse(validTo))
      this.log.info("the admin API's certificate is valid until %s", validTo);
    else this.log.warn("clients will refuse %s, which is valid from %s to %s", this.files.cert, validFrom, validTo);
  }

  /** Picks up renewals until `signal` is aborted. The files are replaced one at a time, so a bad pair is waited out. */
  async follow(use: (pair: KeyPair) => void, signal: AbortSignal): Promise<void> {
    let told: string | undefined;
    while (await sleep(CHECK_MS, true, { signal }).catch(() => false)) {
      const fault = await this.load(use).then(
        () => undefined,
        (error: unknown) => (error as Error).message,
      );
      if (fault !== undefined && fault !== told) this.log.warn("%s; the last good certificate is served", fault);
      told = fault;
    }
  }

  async #check(pair: KeyPair): Promise<X509Certificate> {
    const { cert, key } = this.files;
    const certificate = await orRefuse(
      `admin.tls.cert: ${cert} isn't a PEM certificate`,
      () => new X509Certificate(pair.cert),
    );
    const privateKey = await orRefuse(`admin.tls.key: ${key} isn't a PEM private key without a passphrase`, () =>
      createPrivateKey(pair.key),
    );
    if (!certificate.checkPrivateKey(privateKey))
      throw new Refusal("invalid", `admin.tls: ${key} isn't the key of the first certificate in ${cert}`);
    const assets = await realpath(this.folders.assets).catch(() => undefined);
    if (assets !== undefined && (await realpath(key)).startsWith(join(assets, sep)))
      throw new Refusal("invalid", `admin.tls.key: ${key} is in the assets folder, which anybody can read. Move it`);
    await orRefuse(`admin.tls: ${cert} can't be served`, () => createSecureContext(pair));
    return certificate;
  }

  async #publish(pem: string): Promise<void> {
    const file = join(this.folders.data, ADMIN_CERTIFICATE_FILE);
    // An unchanged file isn't written again, so that a full disk doesn't stop a restart.
    if ((await readFile(file, "utf8").catch(() => "")) === pem) return;
    await orRefuse(`can't write ${file}`, () => writeFile(`${file}.new`, pem).then(() => rename(`${file}.new`, file)));
  }
}
