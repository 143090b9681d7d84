import fc from "fast-check";
import t from "tap";
import { check, formatProblem } from "../../src/documents/problems.js";
import { catalogue } from "../../src/resources/catalogue.js";
import { architecturesOf, OperatingSystem, systemFor } from "../../src/resources/operating-system.js";
import { checksumIn } from "../../src/systems/checksum-list.js";
import { summaryOf } from "../../src/systems/summary.js";
import { BadImage, bufferInput } from "../../src/systems/unpack/input.js";
import { readQcow2 } from "../../src/systems/unpack/qcow2.js";
import { unzstd } from "../../src/systems/unpack/zstd.js";
import { entry } from "./keeper.js";

const holds = (t, property) => t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 100 }));
const [A, B] = ["a".repeat(64), "b".repeat(64)];
const image = { url: "https://example.test/disk.raw", sha256: A };

t.test("a checksum reads the same in every form, with CRLF, a BOM or upper case", async (t) => {
  const forms = [
    (name, hex) => `${hex}  ${name}`,
    (name, hex) => `${hex} *./${name}`,
    (name, hex) => `SHA${hex.length * 4} (${name}) = ${hex}`,
    (name, hex) => `${name} = sha${hex.length * 4}:${hex}`,
  ];
  const hexes = fc.oneof(fc.stringMatching(/^[0-9a-f]{64}$/), fc.stringMatching(/^[0-9a-f]{128}$/));
  const names = fc.stringMatching(/^([a-z]{1,5}\/)?[a-z][a-z0-9+ -]{0,9}\.img$/);
  const flags = fc.tuple(fc.boolean(), fc.boolean(), fc.boolean());
  const reads = fc.property(fc.constantFrom(...forms), names, hexes, flags, (form, name, hex, [crlf, bom, upper]) => {
    const lines = [form(name, upper ? hex.toUpperCase() : hex), "# a comment", form(`${name}.gz`, A), ""];
    const digest = checksumIn((bom ? "\ufeff" : "") + lines.join(crlf ? "\r\n" : "\n"), name);
    return digest.hex === hex && digest.algorithm === `sha${hex.length * 4}`;
  });
  holds(t, reads);
});

t.test("a list gives the one file's checksum, or says why not", async (t) => {
  t.equal(checksumIn(`${A}  x/k\n${B}  y/k\n`, "y/k").hex, B);
  t.equal(checksumIn(`${A}  build/out/k\n`, "k").hex, A);
  t.equal(checksumIn(`${A}\n`, "k").hex, A);
  t.equal(checksumIn(`SHA256 (k) = ${A}\nSHA512 (k) = ${B}${B}\n`, "k").algorithm, "sha512");
  t.throws(() => checksumIn(`${A}  x/k\n${B}  y/k\n`, "k"), /different checksums for k/);
  t.throws(() => checksumIn(`${A}  other\n`, "k"), /no checksum for k/);
  t.throws(() => checksumIn(`${"a".repeat(32)}  k\nSHA3-256 (k) = ${A}\n`, "k"), /neither SHA-256 nor SHA-512/);
  t.throws(() => checksumIn("<html>Sign in</html>", "k"), /isn't a list of checksums/);
});

/** Version 3, with clusters of 512 bytes: the header, one L1 table, one L2 table, and the disk's second cluster. */
function tinyQcow2() {
  const file = Buffer.alloc(2048).fill("d", 1536);
  file.write("QFI\xfb", "latin1");
  for (const [at, value] of [
    [4, 3],
    [20, 9],
    [28, 4096],
    [36, 1],
    [44, 512],
    [100, 104],
    [516, 1024],
    [1036, 1536],
  ])
    file.writeUInt32BE(value, at);
  return file;
}

t.test("a damaged qcow2 file gives data within its disk, or a plain refusal", async (t) => {
  const parts = [];
  const size = readQcow2(bufferInput(tinyQcow2()), (bytes, offset) => parts.push([offset, String(bytes)]));
  t.same({ size, parts }, { size: 4096, parts: [[512, "d".repeat(512)]] });

  const place = fc.oneof(fc.nat(111), fc.integer({ min: 512, max: 520 }), fc.integer({ min: 1024, max: 1090 }));
  const survives = fc.property(fc.array(fc.tuple(place, fc.nat(255)), { maxLength: 4 }), (changes) => {
    const file = tinyQcow2();
    for (const [at, byte] of changes) file[at] = byte;
    let end = 0;
    try {
      const size = readQcow2(bufferInput(file), (bytes, offset) => (end = offset < end ? NaN : offset + bytes.length));
      return end <= size;
    } catch (error) {
      return error instanceof BadImage;
    }
  });
  holds(t, survives);
});

t.test("zstd frames are read one after another, and one that is cut short is refused", async (t) => {
  const frameOf = (text: string) =>
    Buffer.from([0x28, 0xb5, 0x2f, 0xfd, 0x20, text.length, (text.length << 3) | 1, 0, 0, ...Buffer.from(text)]);
  const skippable = Buffer.from([0x50, 0x2a, 0x4d, 0x18, 1, 0, 0, 0, 7]);
  const decode = (file: Buffer) => {
    let text = "";
    unzstd(bufferInput(file), (bytes) => (text += Buffer.from(bytes)));
    return text;
  };
  const reads = fc.property(fc.array(fc.stringMatching(/^[a-z]{1,31}$/), { minLength: 1 }), (texts) => {
    const file = Buffer.concat(texts.flatMap((text) => [skippable, frameOf(text)]));
    return decode(file) === texts.join("");
  });
  holds(t, reads);
  t.throws(() => decode(frameOf("whole").subarray(0, -1)), /cut short/);
});

t.test("an entry's mistakes are named with their fields", async (t) => {
  const problemsOf = (fields) => {
    const problems = [];
    check(OperatingSystem, { kind: "OperatingSystem", name: "mine", ...fields }, problems);
    return problems.map(formatProblem).join("\n");
  };
  const configure = "ignition";
  const files = { iso: { url: "isos/a.iso" } };
  t.equal(problemsOf({ image, configure }), "");
  t.match(problemsOf({}), /^image: is required/);
  t.match(problemsOf({ image }), /^configure: is required/);
  t.match(problemsOf({ image: { url: image.url }, configure }), /^image.sha256: is required for a download/);
  t.match(problemsOf({ image: { ...image, url: "../x" }, configure }), /^image.url: must be a path under/);
  t.match(problemsOf({ image: { ...image, url: "{{ .a" }, configure }), /^image.url: .* of the template/);
  t.match(
    problemsOf({ image: { ...image, signature: "x.sig" }, configure }),
    /^image.signature: needs the entry's key/,
  );
  t.match(problemsOf({ image, configure, key: { url: "k", fingerprints: "D94AA3F0" } }), /whole fingerprint/);
  t.match(problemsOf({ image, configure, version: "../1" }), /^version: "..\/1" isn't a version/);
  t.match(problemsOf({ image, configure, version: "{{ .index }}" }), /^index: is required/);
  t.match(problemsOf({ files, boot: { kernel: "cd/vmlinuz" } }), /^boot.kernel: "cd" isn't one of the files: iso/);
  t.match(problemsOf({ files, arch: { arm64: { boot: {} } }, boot: { kernel: "iso/k" } }), /^arch.arm64.boot.kernel/);
});

t.test("an architecture's fields replace the entry's own", async (t) => {
  const os = entry({ configure: "ignition", arch: { aarch64: { image } } });
  t.same(architecturesOf(os), ["arm64"]);
  t.same(systemFor(os, "arm64").image, image);
  t.equal(systemFor(os, "x86_64"), undefined);
});

t.test("the catalogue says how each entry installs, is verified and was tested", async (t) => {
  const rows = [...catalogue().values()]
    .map(summaryOf)
    .map((os) => [os.name, os.architectures, os.installs, os.verifiedBy, os.tested].join(" "));
  t.same(rows.sort(), [
    "alma x86_64,arm64 installer checksum formats",
    "debian-12 x86_64,arm64 image checksum formats",
    "debian-13 x86_64,arm64 image checksum booted",
    "fedora-coreos x86_64,arm64 image signature formats",
    "flatcar x86_64,arm64 image signature formats",
    "memtest86plus x86_64 nothing signature booted",
    "raspios-lite arm64 image checksum booted",
    "rocky x86_64,arm64 installer checksum formats",
    "talos x86_64,arm64 installer checksum formats",
    "ubuntu-24.04 x86_64,arm64 installer signature formats",
  ]);
});
