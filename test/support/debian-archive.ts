import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { createCleartextMessage, generateKey, sign } from "openpgp";
import { pack, type Header } from "tar-stream";
import { Config } from "../../src/resources/config.js";

type Entry = Partial<Header> & { name: string; content?: string | Buffer };
export type StandInPackage = { name: string; fields?: Record<string, string>; files?: Record<string, string | Buffer> };

export const newKey = (options = {}) =>
  generateKey({ userIDs: [{ name: "Stand-in" }], format: "object", subkeys: [], ...options });

export function tarOf(entries: Entry[]) {
  const tar = pack();
  for (const { content, ...header } of entries) tar.entry(header, content ?? "");
  tar.finalize();
  return buffer(tar);
}

export const arOf = (members: Record<string, Buffer>) =>
  Buffer.concat([
    Buffer.from("!<arch>\n"),
    ...Object.entries(members).flatMap(([name, bytes]) => [
      Buffer.from(`${name.padEnd(48)}${String(bytes.length).padEnd(10)}\`\n`),
      bytes,
      Buffer.alloc(bytes.length % 2, "\n"),
    ]),
  ]);

export const debOf = async (entries: Entry[]) =>
  arOf({ "debian-binary": Buffer.from("2.0\n"), odd: Buffer.from("x"), "data.tar.gz": gzipSync(await tarOf(entries)) });

const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");

/** A signed archive on loopback, with its key in its own keyring package. `settings` lead a client there. */
export async function standInArchive(t, packages: StandInPackage[], security: StandInPackage[] = []) {
  const { privateKey, publicKey } = await newKey();
  const files = new Map<string, Buffer>();

  async function publish(archive: string, codename: string, list: StandInPackage[], extra = "") {
    const stanzas = [];
    for (const { name, fields = {}, files: contents = {} } of list) {
      const deb = await debOf(Object.entries(contents).map(([path, content]) => ({ name: `./${path}`, content })));
      const Filename = `pool/${name}_${fields.Version ?? 1}.deb`;
      files.set(`/${archive}/${Filename}`, deb);
      const stanza = { Package: name, Version: 1, ...fields, Filename, Size: deb.length, SHA256: sha256(deb) };
      stanzas.push(
        Object.entries(stanza)
          .map(([key, value]) => `${key}: ${value}\n`)
          .join(""),
      );
    }
    const index = gzipSync(stanzas.join("\n"));
    let text = `Codename: ${codename}\n${extra}Acquire-By-Hash: yes\nSHA256:\n`;
    for (const path of ["amd64", "arm64"].map((arch) => `main/binary-${arch}/Packages.gz`)) {
      files.set(`/${archive}/dists/${codename}/${path}`, index);
      text += ` ${sha256(index)} ${index.length} ${path}\n`;
    }
    const signed = await sign({ message: await createCleartextMessage({ text }), signingKeys: privateKey });
    files.set(`/${archive}/dists/${codename}/InRelease`, Buffer.from(signed));
  }

  const keyring = { "usr/share/keyrings/debian-archive-keyring.pgp": Buffer.from(publicKey.write()) };
  await publish("debian", "trixie", [{ name: "debian-archive-keyring", files: keyring }, ...packages]);
  await publish("debian-security", "trixie-security", security);

  const requests: string[] = [];
  /** `open` is awaited before each answer. While `down`, connections are dropped. */
  const state = { open: Promise.resolve(), down: false };
  const server = createServer(async ({ url, socket }, response) => {
    requests.push(url);
    await state.open;
    if (state.down) socket.destroy();
    else response.writeHead(files.has(url) ? 200 : 404).end(files.get(url));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close().closeAllConnections());

  const settings = Config.parse({
    mirrors: { "http://deb.debian.org": `http://127.0.0.1:${(server.address() as AddressInfo).port}` },
    debian: { fingerprints: publicKey.getFingerprint() },
  });
  /** Holds every answer back until the result is called. */
  function hang() {
    let release: () => void;
    state.open = new Promise((resolve) => (release = resolve));
    return release;
  }
  return { settings, files, requests, state, hang, publish, publicKey };
}
