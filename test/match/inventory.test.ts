import fc from "fast-check";
import t from "tap";
import { z } from "zod";
import { matchQuery } from "../../src/cli/client/match-option.js";
import { formatMemory, formatSize, parseSize } from "../../src/text/size.js";
import { inventoryChanges } from "../../src/match/changes.js";
import { compileDiskMatch } from "../../src/match/disk.js";
import { inventoryFact } from "../../src/match/facts.js";
import { compileMatch } from "../../src/match/matcher.js";
import { Inventory } from "../../src/resources/inventory.js";
import { GIB, HDD, reasons, SERVER, SSD } from "./hardware.js";

t.test("sizes are read as people write them, and shown in their natural unit", async (t) => {
  t.same(["500GB", "16GiB", " 16 gib ", "16Gi", "1.5TB", "512", "512 B"].map(parseSize), [
    5e11,
    ...Array(3).fill(16 * GIB),
    1.5e12,
    512,
    512,
  ]);
  for (const text of ["16G", "", "GB", "-1GB", "1.5", "1,5GB", "1e3", "99999PB"])
    t.equal(parseSize(text), undefined, text);
  t.same(
    [0, 8 * GIB, 1536 * 2 ** 20, 5e11, SSD.size, HDD.size].map((bytes) => formatSize(bytes)),
    ["0 B", "8 GiB", "1.5 GiB", "500 GB", "500 GB", "4 TB"],
  );
  const keepsOrder = fc.property(
    fc.oneof(
      fc.integer({ min: 1, max: 9999 }).map((n) => n * 1e9),
      fc.integer({ min: 1, max: 9999 }).map((n) => n * GIB),
    ),
    fc.integer({ min: -1e6, max: 1e6 }),
    fc.constantFrom(formatSize, formatMemory),
    (limit, offset, format) => Math.sign(parseSize(format(limit + offset, [limit])) - limit) === Math.sign(offset),
  );
  t.doesNotThrow(() => fc.assert(keepsOrder, { seed: 1, numRuns: 300 }));
});

t.test("conditions on inventory that hold", async (t) => {
  for (const match of [
    { serial: "abc123", manufacturer: { regex: "dell.*" }, model: ["R740", "PowerEdge R640"] },
    { cpu: { cores: 4, threads: { min: "8" }, flags: "AVX2" }, bios: { version: "2.10" } },
    { "cpu.flags": { contains: ["aes", ["svm", "vmx"], { regex: "avx.*" }], not: "hypervisor" } },
    ...["16GiB", "16.5 GiB", 16 * GIB, { min: "8GB", max: "16GiB" }].map((memory) => ({ memory })),
    { virtualization: "Yes", secureBoot: "off", tpm: true },
    { disks: { count: 2 }, nics: { count: { min: 1 } } },
    { disks: { count: 1, where: { size: { min: "500GB" }, rotational: false } } },
    { disks: { count: 0, where: { removable: true } } },
    { disks: { count: 2, where: [{ serial: "s1" }, { size: "4TB" }] } },
    { disks: { contains: [{ size: { min: "100GB" } }, { rotational: false }] } },
    { nics: { where: { mac: "52-54-00-AB-CD-EF", speed: { min: 1000 }, driver: "e1000" } } },
    { pci: "0x8086:0x100E" },
    { pci: { count: 2, where: { regex: "10de:.*" } } },
    JSON.parse(matchQuery(["memory=16GiB", "cpu.cores=4", "tpm=yes", "{ disks: { count: 2 } }"]).match),
  ])
    t.same(reasons(match), [], JSON.stringify(match));
  t.same(reasons({ memory: { min: "16GiB" } }, { memory: 16_318_480 * 1024 }), [], "Linux reports a little less");
  t.same(reasons({ disks: { count: 0, exists: true } }, { disks: [] }), [], "an empty list is known");
});

t.test("a mismatch shows what was found", async (t) => {
  const disks = "sdb (4 TB, serial W2, rotational), sda (500.1 GB, Samsung SSD, serial S1)";
  for (const [match, inventory, reason] of [
    [{ memory: "16gib" }, { memory: 8 * GIB }, "memory is 8 GiB, expected 16 GiB"],
    [{ memory: { min: "16GiB" } }, { memory: Math.round(15.1 * GIB) }, "memory is 15.1 GiB, expected at least 16 GiB"],
    [{ memory: { min: "384GiB" } }, { memory: 368 * GIB }, "memory is 368 GiB, expected at least 384 GiB"],
    [{ memory: { max: "16GiB" } }, { memory: 16 * GIB + 1 }, "memory is 17179869185 B, expected at most 16 GiB"],
    [{ virtualization: "on" }, { virtualization: false }, "virtualization is false, expected on"],
    [{ tpm: false }, {}, "tpm is unknown, expected false"],
    [{ disks: { count: 0 } }, {}, "disks is unknown, expected 0"],
    [{ disks: { not: { count: 1 } } }, {}, "disks is unknown, expected not 1"],
    [{ disks: { count: 1 } }, { disks: [] }, "disks is empty, expected 1"],
    [
      { disks: { count: 2, where: { size: { min: "500GB" }, rotational: false } } },
      SERVER,
      `disks is 1 of 2 [${disks}], expected 2 where size at least 500 GB and rotational false`,
    ],
    [
      { disks: { where: { size: { min: "500GB" } } } },
      { disks: [{ name: "vda", size: 499.96e9 }] },
      "disks is 0 of 1 [vda (499.96 GB)], expected at least 1 where size at least 500 GB",
    ],
    [
      { nics: { contains: [{ speed: 1000 }, { speed: 1000 }] } },
      SERVER,
      "nics is 2 [eth0 (52:54:00:ab:cd:ef, 1000 Mbit/s, e1000), eth1 (52:54:00:ab:cd:f0, ixgbe)], expected to contain 2 with speed 1000",
    ],
    [
      { "cpu.flags": { contains: ["a", "vmx"] } },
      { cpu: { flags: [..."abcdefghij"] } },
      "cpu.flags is 10 [a, b, c, d, e, f, g, h and 2 more], expected to contain a, vmx",
    ],
  ] as [object, object, string][])
    t.same(reasons(match, inventory), [reason]);
});

t.test("a faulty condition on inventory is reported at its field", async (t) => {
  for (const [match, complaint] of [
    [{ memory: { min: "16g" } }, 'memory.min: "16g" is ambiguous: write 16GiB (powers of 1024) or 16GB'],
    [{ memory: { regex: "16.*" } }, "memory.regex: applies only to text"],
    [{ memory: { count: 2 } }, "memory.count: applies only to the lists"],
    [{ cpu: { core: 4 } }, `cpu.core: isn't a fact. Did you mean "cpu.cores"?`],
    [{ cpu: 4 }, "cpu: must hold at least one key"],
    [{ tpm: "2.0" }, `tpm: "2.0" isn't true or false`],
    [{ disks: 2 }, "such as { count: 2 }"],
    [{ disks: { min: 2 } }, "put it under count"],
    [{ disks: { count: 1.5 } }, `disks.count: "1.5" isn't a whole number`],
    [{ disks: { size: "1TB" } }, "disks.size: isn't a condition. Write { where: { size: ... } }"],
    [{ "disks.count": 2 }, "Write { disks: { count: ... } }"],
    [{ disks: { where: { sise: 1 } } }, `disks.where.sise: isn't a field. Did you mean "size"?`],
    [{ disks: { where: null } }, "disks.where: must give a condition"],
    [{ pci: { contains: ["8086"] } }, `pci.contains.0: "8086" isn't a PCI id`],
    [{ pci: { contains: Array(257).fill("8086:100e") } }, "limit of 256"],
  ] as [Record<string, unknown>, string][]) {
    const complaints = [];
    compileMatch(match, (path, message) => complaints.push(`${path.join(".")}: ${message}`));
    t.match(complaints, [complaint]);
  }
});

t.test("inventory is needed only when it could change the answer", async (t) => {
  const needs = (match, inventory = undefined) =>
    compileMatch(match).needsInventory((name) => inventoryFact(inventory, name) ?? { arch: "arm64" }[name]);
  t.ok(needs({ arch: "arm64", memory: "16GiB" }));
  t.ok(needs({ tpm: { exists: false } }));
  t.notOk(needs({ arch: "x86_64", memory: "16GiB" }));
  t.notOk(needs({ tpm: true, memory: "8GiB" }, { memory: 16 * GIB }));
  t.notOk(needs({ memory: "16GiB" }, SERVER));
  t.notOk(needs({ uuid: "x" }));
  t.notOk(needs({ memory: "16G" }));
  t.same(
    [{ cpu: { cores: 1 } }, { arch: "arm" }].map((match) => compileMatch(match).usesInventory),
    [true, false],
  );
});

t.test("a disk is chosen by any of its paths, and never by an empty or faulty match", async (t) => {
  const chosen = (match) => [SSD, HDD].filter(compileDiskMatch(match).matches).map(({ name }) => name);
  for (const path of [...SSD.links, "/dev/sda"]) t.same(chosen({ path }), ["sda"]);
  t.same(chosen({ size: "4TB" }), ["sdb"]);
  t.same(chosen({ model: { not: "x" } }), ["sda"], "an unknown model might be x");
  t.same(chosen({}), []);
  t.same(chosen({ size: { not: "4T" } }), []);
});

t.test("an inventory from elsewhere is made canonical, or refused at its field", async (t) => {
  t.strictSame(Inventory.parse(SERVER), SERVER);
  const uuid = "4C4C4544-0042-3510-8052-B4C04F564433";
  t.strictSame(
    Inventory.parse({
      arch: "AMD64",
      uuid,
      serial: 7,
      memory: "16GiB",
      nics: [{ mac: "5254.00AB.CDEF" }],
      pci: ["8086:100E"],
    }),
    {
      arch: "x86_64",
      uuid: uuid.toLowerCase(),
      serial: "7",
      memory: 16 * GIB,
      nics: [{ mac: "52:54:00:ab:cd:ef" }],
      pci: ["8086:100e"],
    },
  );
  for (const [inventory, problem] of [
    [{ memory: "16G" }, /^memory: "16G" is ambiguous/],
    [{ disks: [{ size: -1 }] }, /^disks.0.size: /],
    [{ disks: [{ path: "/etc/passwd" }] }, /^disks.0.path: isn't a path under \/dev/],
    [{ model: "a\u001b[2J" }, /^model: has a control character/],
    [{ model: "x".repeat(257) }, /^model: is longer than the limit/],
    [{ nics: Array(65).fill(0) }, /^nics: has more than the limit of 64 items$/],
    [{ uuid: "1" }, /^uuid: isn't a UUID/],
    [{ cpu: { sockets: 2 } }, /^cpu: .*sockets/],
  ] as [object, RegExp][])
    t.match(
      Inventory.safeParse(inventory)
        .error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`)
        .join("\n"),
      problem,
    );
  for (const io of ["input", "output"] as const) {
    const schema = z.toJSONSchema(Inventory, { io });
    t.match(schema, { required: undefined, properties: { disks: { maxItems: 256 } } });
  }
});

t.test("changes of hardware are told in words, and what varies between boots is none", async (t) => {
  const [eth0, eth1] = SERVER.nics;
  const changes = (after, before = SERVER) => inventoryChanges(before, { ...before, ...after });
  const shuffled = {
    disks: [
      { ...HDD, name: "sda" },
      { ...SSD, name: "sdb" },
    ],
    nics: [
      { ...eth1, name: "eth0", speed: 10_000 },
      { ...eth0, name: "eth1", speed: undefined },
    ],
    pci: SERVER.pci.toReversed(),
  };
  t.same(changes(shuffled), []);
  t.same(inventoryChanges(SERVER, {}), []);
  const bare = (...sizes) => ({ disks: sizes.map((size, index) => ({ name: `vd${"ab"[index]}`, size: size * GIB })) });
  t.same(changes(bare(2, 1), bare(1, 2)), []);
  t.same(changes(bare(2), bare(1, 2)), ["disk vda (1 GiB) is gone"]);
  t.same(changes({ memory: 16 * GIB + 4096 }), ["memory 16 GiB → 17179873280 B"]);
  t.same(
    changes({
      memory: 8 * GIB,
      virtualization: false,
      disks: [
        { ...SSD, size: 1e12 },
        { ...HDD, serial: "W3" },
      ],
      nics: [{ ...eth0, speed: 100 }, eth1, { name: "eth2", mac: "52:54:00:00:00:02" }],
      pci: ["8086:100e", "10de:2204"],
    }),
    [
      "memory 16 GiB → 8 GiB",
      "virtualization true → false",
      "disk sdb (4 TB, serial W2, rotational) is gone",
      "disk sdb (4 TB, serial W3, rotational) is new",
      "disk sda size 500 GB → 1 TB",
      "NIC eth2 (52:54:00:00:00:02) is new",
      "NIC 52:54:00:ab:cd:ef speed 1000 Mbit/s → 100 Mbit/s",
      "PCI device 10de:2204 is gone",
    ],
  );
});
