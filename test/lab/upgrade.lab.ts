// The upgrade of a data folder when it is killed, when the disk is full, and for a large site.
import { execFile } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import t from "tap";
import { openDataFolder } from "../../src/daemon/data-folder.js";
import { machines } from "../../src/fleet/records/index.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { linesOf } from "../backup/commands.js";
import { folderOf, storedPath, unzipped } from "../backup/format-1.js";
import { folderWith } from "../support/folder.js";
import { run } from "./support/command.js";

const MACHINES = process.env.LONG ? 100_000 : 10_000;
const OLD = unzipped("states/registry.mdb");

const OPEN = `
import { openDataFolder } from "${new URL("../../src/daemon/data-folder.js", import.meta.url)}";
await (await openDataFolder(process.argv[1], "none")).close();`;

/** Opens the folder in a process of its own. Resolves to its error, if it has one. */
const openIn = ([program, ...args], folder, ...flags) =>
  promisify(execFile)(program, [...args, process.execPath, ...flags, "--input-type=module", "-e", OPEN, folder]).then(
    () => undefined,
    (error) => error,
  );

async function contentsOf(folder) {
  const data = await openDataFolder(folder, "none");
  const contents = JSON.stringify([...data.db.snapshot()]);
  await data.close();
  return contents;
}

const filesIn = (folder) => readdirSync(folder).filter((name) => /^registry\.mdb(\.|$)/.test(name));

t.test("a kill before any call that changes the folder loses nothing, and the next start finishes", async (t) => {
  const expected = await contentsOf(folderOf(t, "states"));
  const formats = new Set();
  for (const call of ["pwrite64", "fdatasync", "fsync", "?chown", "?link", "?chmod", "?unlink", "?rename"]) {
    const calls = call.startsWith("?") ? `${call},${call.replace(/ch/, "fch")}at` : call;
    let kills = 0;
    for (let nth = 1; nth <= (process.env.LONG ? 50 : 3); nth++, kills++) {
      const folder = folderOf(t, "states");
      const inject = ["-e", `trace=${calls}`, "-e", `inject=${calls}:signal=KILL:when=${nth}`];
      const error = await openIn(["strace", "-f", "-o", "/dev/null", ...inject], folder);
      if (!error) break;
      t.equal(error.signal, "SIGKILL", `${call} ${nth}`);
      formats.add(readFileSync(join(folder, "registry.mdb")).equals(OLD) ? "old" : "new");
      t.ok((await contentsOf(folder)) === expected, "it has what an undisturbed upgrade gives");
      t.same(filesIn(folder), ["registry.mdb", "registry.mdb.format-1"]);
      t.ok(readFileSync(join(folder, "registry.mdb.format-1")).equals(OLD), "the old file is kept as it was");
    }
    t.not(kills, 0, `it was killed at ${call}`);
  }
  t.same([...formats].sort(), ["new", "old"], "kills fell on both sides of the swap");
});

/** A folder of format 1 with this many more installed machines, in thousands. */
async function largeSite(t, count) {
  const entries = new Map(linesOf(readFileSync(storedPath("states/backup.gz"))).slice(1, -1));
  const machine = entries.get(`machine/${entries.get("machine.name/imaged")}`);
  const [install, inventory] = [`run/${machine.runs[0]}`, `inventory/${machine.id}`].map((key) => entries.get(key));
  const folder = folderOf(t, "states");
  const store = new LmdbStore(join(folder, "registry.mdb"));
  const before = store.count("machine/");
  for (let first = 0; first < count; first += 1000) {
    const changes = new Map();
    for (let n = first; n < first + 1000; n++) {
      const digits = String(n).padStart(10, "0");
      const id = machine.id.slice(0, 16) + digits;
      const spec = { ...machine.spec, name: `m${n}`, macs: [`02${digits.replace(/../g, ":$&")}`] };
      const boot = { ...machine.boot, uuid: `${machine.boot.uuid.slice(0, 26)}${digits}` };
      const taken = { ...machine.inventory, id };
      changes.set(`machine/${id}`, { ...machine, id, spec, boot, inventory: taken, runs: [id], grant: undefined });
      changes.set(`run/${id}`, { ...install, id, machine: id, due: undefined });
      changes.set(`inventory/${id}`, { id, inventory: { ...inventory.inventory, uuid: boot.uuid } });
    }
    await store.commit(new Map(), changes);
  }
  await store.close();
  return { folder, before };
}

t.test("a full disk leaves format 1 as it was, and the upgrade succeeds once there is room", async (t) => {
  const folder = folderWith(t);
  const file = join((await largeSite(t, 1000)).folder, "registry.mdb");
  const old = readFileSync(file);
  // A little more than the 1 MiB without which no start gets as far.
  await run(["mount", "-t", "tmpfs", "-o", `size=${old.length + 2 ** 20 + 2 ** 16}`, "tmpfs", folder]);
  try {
    await run(["cp", file, folder]);
    t.match((await openIn(["env"], folder)).stderr, /format 1 to format 2 failed, and changed nothing: .*no space/);
    t.same(filesIn(folder), ["registry.mdb"]);
    t.ok(readFileSync(join(folder, "registry.mdb")).equals(old));
    await run(["mount", "-o", "remount,size=32m", folder]);
    t.equal(await openIn(["env"], folder), undefined);
    t.same(filesIn(folder), ["registry.mdb", "registry.mdb.format-1"]);
  } finally {
    await run(["umount", "--lazy", folder]);
  }
});

t.test("a large site is upgraded in a small heap", async (t) => {
  const { folder, before } = await largeSite(t, MACHINES);
  const began = performance.now();
  t.equal(await openIn(["env"], folder, "--max-old-space-size=256"), undefined);
  const [seconds, size] = [(performance.now() - began) / 1000, statSync(join(folder, "registry.mdb")).size / 2 ** 20];
  t.comment(`figure: upgrade of ${MACHINES} installed machines: ${seconds.toFixed(1)} s, to ${size.toFixed(0)} MiB`);
  const data = await openDataFolder(folder, "none");
  t.equal(data.db.count(machines), before + MACHINES);
  t.match(data.db.find(machines, "name", `m${MACHINES - 1}`), { lifecycle: { disk: "installed" } });
  await data.close();
});
