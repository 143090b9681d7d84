// A stand-in for every upstream of the catalogue: one web server on loopback, reached through `mirrors:`.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { catalogue } from "../../src/resources/catalogue.js";
import type { OperatingSystem } from "../../src/resources/operating-system.js";

export const hashOf = (bytes, algorithm = "sha256") => createHash(algorithm).update(bytes).digest("hex");

/** By the URLs that they have upstream. */
export type Files = Record<string, string | Uint8Array>;

const HOSTS = [...JSON.stringify([...catalogue().values()]).matchAll(/https:\/\/([\w.-]+)/g)].map(([, host]) => host);

/** `files` can be changed at any time. While `down` is set, every connection is dropped. */
export async function standIn(t, files: Files = {}) {
  const upstream = { files, requests: [] as string[], down: false, mirrors: {} as Record<string, string>, origin: "" };
  const server = createServer(({ url, socket, headers }, response) => {
    if (upstream.down) return void socket.destroy();
    upstream.requests.push(`https:/${url}`);
    const file = upstream.files[`https:/${url}`];
    if (file === undefined) return void response.writeHead(404).end();
    const body = headers.range === "bytes=0-0" ? Buffer.from(file).subarray(0, 1) : Buffer.from(file);
    response.writeHead(headers.range === "bytes=0-0" ? 206 : 200, { "content-length": body.length }).end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close().closeAllConnections());
  upstream.origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  upstream.mirrors["http://deb.debian.org"] = `${upstream.origin}/deb.debian.org`;
  for (const host of [...HOSTS, "example.test"]) upstream.mirrors[`https://${host}`] = `${upstream.origin}/${host}`;
  return upstream;
}

export async function newSigner() {
  const openpgp = await import("openpgp");
  const { privateKey, publicKey } = await openpgp.generateKey({ userIDs: { name: "Stand-in" }, format: "object" });
  return {
    fingerprint: publicKey.getFingerprint().toUpperCase(),
    armored: publicKey.armor(),
    binary: publicKey.write(),
    async sign(data: string | Uint8Array): Promise<Uint8Array> {
      const message = await openpgp.createMessage({ binary: new Uint8Array(Buffer.from(data)) });
      return openpgp.sign({ message, signingKeys: privateKey, detached: true, format: "binary" });
    },
  };
}
export type Signer = Awaited<ReturnType<typeof newSigner>>;

/** The catalogue's entry, but with the stand-in's key in place of upstream's, which no test can sign with. */
export function entryTrusting(name: string, { fingerprint }: Signer): OperatingSystem {
  const entry = catalogue().get(name);
  return entry.key ? { ...entry, key: { ...entry.key, fingerprints: [fingerprint] } } : entry;
}

const sums = (files: Files, algorithm = "sha256", mark = " ") =>
  Object.entries(files)
    .map(([name, bytes]) => `${hashOf(bytes, algorithm)} ${mark}${name}\n`)
    .join("");

const under = (base: string, files: Files): Files =>
  Object.fromEntries(Object.entries(files).map(([name, bytes]) => [`${base}/${name}`, bytes]));

export function debianCloud(major: 12 | 13, arch: string, version: string, image: Uint8Array): Files {
  const base = `https://cloud.debian.org/images/cloud/${major === 12 ? "bookworm" : "trixie"}`;
  const metadata = { labels: { "cloud.debian.org/version": version, "debian.org/arch": arch } };
  const items = [
    { kind: "Build", metadata, data: { info: { arch, version } } },
    { kind: "Upload", metadata, data: { provider: "cloud.debian.org" } },
  ];
  const files = {
    [`debian-${major}-genericcloud-${arch}-${version}.qcow2`]: "for virtual machines",
    [`debian-${major}-generic-${arch}-${version}.qcow2`]: image,
  };
  return {
    [`${base}/latest/debian-${major}-generic-${arch}.json`]: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
    ...under(`${base}/${version}`, { ...files, SHA512SUMS: sums(files, "sha512") }),
  };
}

export async function ubuntuReleases(arch: string, version: string, iso: Uint8Array, signer: Signer): Promise<Files> {
  const base =
    arch === "amd64" ? "https://releases.ubuntu.com/24.04" : "https://cdimage.ubuntu.com/releases/24.04/release";
  const files = {
    [`ubuntu-24.04.1-live-server-${arch}.iso`]: "an older point release",
    [`ubuntu-${version}-desktop-${arch}.iso`]: "a desktop",
    [`ubuntu-${version}-live-server-${arch}.iso`]: iso,
  };
  const list = sums(files, "sha256", "*");
  return {
    ...under(base, { ...files, SHA256SUMS: list, "SHA256SUMS.gpg": await signer.sign(list) }),
    "https://keyserver.ubuntu.com/pks/lookup?op=get&search=0x843938DF228D22F7B3742BC0D94AA3F0EFE21092": signer.armored,
  };
}

export async function coreosBuilds(arch: string, version: string, image: Uint8Array, signer: Signer): Promise<Files> {
  const base = `https://builds.coreos.fedoraproject.org/prod/streams/stable/builds/${version}`;
  const location = `${base}/${arch}/fedora-coreos-${version}-metal.${arch}.raw.xz`;
  const formats = { "raw.xz": { disk: { location, signature: `${location}.sig`, sha256: hashOf(image) } } };
  const stream = {
    stream: "stable",
    architectures: { [arch]: { artifacts: { metal: { release: version, formats } } } },
  };
  const release = { release: version, architectures: { [arch]: { media: { metal: { artifacts: formats } } } } };
  return {
    "https://builds.coreos.fedoraproject.org/streams/stable.json": JSON.stringify(stream),
    [`${base}/release.json`]: JSON.stringify(release),
    [location]: image,
    [`${location}.sig`]: await signer.sign(image),
    "https://fedoraproject.org/fedora.gpg": signer.binary,
  };
}

export async function flatcarChannel(arch: string, version: string, image: Uint8Array, signer: Signer): Promise<Files> {
  const base = `https://stable.release.flatcar-linux.net/${arch}-usr`;
  const name = "flatcar_production_image.bin.bz2";
  return {
    [`${base}/current/version.txt`]: `FLATCAR_BUILD=1\nFLATCAR_VERSION=${version}\nFLATCAR_VERSION_ID=${version}\nFLATCAR_SDK_VERSION=1.0.0\n`,
    ...under(`${base}/${version}`, { [name]: image, [`${name}.sig`]: await signer.sign(image) }),
    "https://www.flatcar.org/security/image-signing-key/Flatcar_Image_Signing_Key.asc": signer.armored,
  };
}

/** `packed` is what is sent, if that isn't the image as it is. */
export function raspberryPiOs(date: string, image: Uint8Array, packed = image): Files {
  const base = "https://downloads.raspberrypi.com";
  const url = `${base}/raspios_lite_arm64/images/raspios_lite_arm64-${date}/${date}-raspios-trixie-arm64-lite.img.xz`;
  const other = (name: string) => ({
    name,
    url: `${base}/other.img.xz`,
    extract_sha256: hashOf(name),
    release_date: "2020-01-01",
  });
  const lite = { name: "Raspberry Pi OS Lite (64-bit)", url, extract_sha256: hashOf(image), release_date: date };
  const list = [
    other("Raspberry Pi OS (64-bit)"),
    { name: "Raspberry Pi OS (other)", subitems: [lite, other("Raspberry Pi OS Lite (32-bit)")] },
    { name: "Media players", subitems_url: `${base}/media.json` },
  ];
  return { [`${base}/os_list_imagingutility_v4.json`]: JSON.stringify({ imager: {}, os_list: list }), [url]: packed };
}

export function talosReleases(arch: string, version: string, kernel: string, initrd: string): Files {
  const files = { [`initramfs-${arch}.xz`]: initrd, [`vmlinuz-${arch}`]: kernel };
  return {
    "https://api.github.com/repos/siderolabs/talos/releases/latest": JSON.stringify({ tag_name: version }),
    ...under(`https://github.com/siderolabs/talos/releases/download/${version}`, {
      ...files,
      "sha256sum.txt": sums(files),
    }),
  };
}

export function installTree(
  name: "rocky" | "alma",
  arch: string,
  version: string,
  kernel: string,
  initrd: string,
): Files {
  const base = name === "rocky" ? "https://dl.rockylinux.org/pub/rocky" : "https://repo.almalinux.org/almalinux";
  const images = { "images/pxeboot/initrd.img": initrd, "images/pxeboot/vmlinuz": kernel };
  const treeinfo = [
    "[checksums]",
    ...Object.entries(images).map(([path, bytes]) => `${path} = sha256:${hashOf(bytes)}`),
    "\n[header]\ntype = productmd.treeinfo\nversion = 1.2",
    `\n[images-${arch}]\ninitrd = images/pxeboot/initrd.img\nkernel = images/pxeboot/vmlinuz`,
    `\n[release]\nname = ${name}\nshort = ${name}\nversion = ${version}`,
    `\n[tree]\narch = ${arch}\n`,
  ].join("\n");
  const tree = { ...images, ".treeinfo": treeinfo };
  return { ...under(`${base}/10/BaseOS/${arch}/os`, tree), ...under(`${base}/${version}/BaseOS/${arch}/os`, tree) };
}
