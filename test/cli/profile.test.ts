import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import fc from "fast-check";
import t from "tap";
import { expectationsOf, profileCommand } from "../../src/cli/commands/profile.js";
import { GIB, HDD, reasons, SERVER, SSD } from "../match/hardware.js";
import { launch } from "./process.js";

const failing = (good, change) => reasons(expectationsOf(good), { ...good, ...change }).map((why) => why.split(" ")[0]);

t.test("a profile passes an identical machine, and catches what is missing or extra", async (t) => {
  const twin = {
    serial: "other",
    bios: { version: "3" },
    disks: [
      { ...HDD, name: "sda", serial: "x" },
      { ...SSD, name: "sdb", size: 512e9 },
      { size: 8e9, removable: true },
    ],
    nics: [{ mac: "52:54:00:00:00:01" }, { mac: "52:54:00:00:00:02" }],
  };
  t.same(failing(SERVER, twin), []);
  t.same(failing(SERVER, { memory: 12 * GIB, virtualization: false }), ["memory", "virtualization"]);
  t.same(failing({ memory: 512 * GIB }, { memory: 496 * GIB }), ["memory"], "one DIMM of 32");
  for (const disks of [[SSD], [SSD, SSD], [SSD, HDD, { ...SSD, size: 1e9 }]])
    t.same(failing(SERVER, { disks }), ["disks"]);
  for (const nics of [[{}], [{}, {}, {}]]) t.same(failing(SERVER, { nics }), ["nics"]);
});

t.test("a machine passes the profile written from it, and not with a disk less", async (t) => {
  const some = (fields) => fc.record(fields, { requiredKeys: [] });
  const size = fc.oneof(
    fc.integer({ min: 450e3, max: 550e3 }).map((n) => n * 1_000_003),
    fc.maxSafeNat().map((n) => n % 2 ** 50),
  );
  const inventory = some({
    model: fc.string({ minLength: 1 }),
    memory: fc.oneof(
      size,
      fc.integer({ min: 1, max: 200_000 }).map((n) => n * 2 ** 20),
    ),
    disks: fc.array(some({ size, rotational: fc.boolean(), removable: fc.constant(false) }), { maxLength: 10 }),
    nics: fc.array(fc.constant({}), { maxLength: 3 }),
    tpm: fc.boolean(),
  });
  const passes = fc.property(inventory, (good: typeof SERVER) => {
    const caught = !good.disks?.length || failing(good, { disks: good.disks.slice(1) }).includes("disks");
    return caught && failing(good, {}).length === 0;
  });
  t.doesNotThrow(() => fc.assert(passes, { seed: 1, numRuns: 300 }));
});

t.test("the command prints the profile as YAML", async (t) => {
  const answers = { "/api/v1/machines/m": { name: "r640-1" }, "/api/v1/machines/m/inventory": SERVER };
  const server = createServer(({ url }, response) =>
    response.setHeader("content-type", "application/json").end(JSON.stringify(answers[url])),
  ).listen(0, "127.0.0.1");
  t.teardown(() => server.close());
  await once(server, "listening");
  const env = { BOOTSMITH_SERVER: `127.0.0.1:${(server.address() as AddressInfo).port}`, BOOTSMITH_TOKEN: "t" };
  const module = JSON.stringify(new URL("../../src/cli/commands/profile.js", import.meta.url));
  const script = `import(${module}).then(({ profileCommand }) => profileCommand.parseAsync())`;
  const { stdout } = await launch(t, ["m", "--enforce", "warn"], { env, command: [process.execPath, "-e", script] })
    .ended;
  t.equal(
    stdout,
    `kind: HardwareProfile
name: r640-1
enforce: warn
expect:
  manufacturer: Dell Inc.
  model: PowerEdge R640
  cpu.model: Xeon Silver 4112
  cpu.cores: 4
  cpu.threads: 8
  memory: 16GiB
  disks:
    where: { removable: false }
    count: 2
    contains:
      - { size: 500GB, rotational: false }
      - { size: 4TB, rotational: true }
  nics: { count: 2 }
  virtualization: true
  secureBoot: false
  tpm: true
`,
  );
  await t.rejects(profileCommand.parseAsync(["m", "--name", "a b"], { from: "user" }), /--name: "a b" isn't a name/);
});
