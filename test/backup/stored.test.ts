import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { gunzipSync, gzipSync } from "node:zlib";
import t from "tap";
import { backupText } from "../../src/backup/backup-file.js";
import * as records from "../../src/fleet/records/index.js";
import { LmdbStore } from "../../src/store/lmdb.js";
import { folderWith } from "../support/folder.js";
import { linesOf, restoreInto } from "./commands.js";
import { firmwareOf, LIVE, MACS, serveEmpty } from "./every-state.js";
import { storedPath as stored } from "./format-1.js";

const [header] = linesOf(readFileSync(stored("backup.gz")));
const storedFolder = (t) => folderWith(t, { "registry.mdb": gunzipSync(readFileSync(stored("registry.mdb.gz"))) });

t.test("a stored database and a stored backup of format 1 serve as they did", async (t) => {
  const restored = folderWith(t);
  t.match(await restoreInto(restored, stored("backup.gz"), "--no-quarantine"), { code: 0 });
  const site = await serveEmpty(t);
  site.advance(Date.parse(header.time) - Date.now());
  for (const data of [storedFolder(t), restored]) {
    await site.restart({ data });
    t.match(await site.http(readFileSync(stored("config-path.txt"), "utf8")), { status: 200, text: /"ignition"/ });
    t.match(await site.netboot(MACS.installed, firmwareOf("installed")), { address: "127.0.0.50", file: /^$/ });
    t.match(await site.get("claims/workers"), { status: { phase: "Bound", machines: [{ ignition: "Ready" }] } });
  }
});

t.test(
  "in quarantine only diskless machines get a kernel, and a Run that was under way stays stopped after it",
  async (t) => {
    const data = folderWith(t);
    await restoreInto(data, stored("backup.gz"));
    const site = await serveEmpty(t);
    await site.restart({ data, enrollment: "open" });
    for (const role of Object.keys(MACS)) {
      const { kernel } = await site.netboot(MACS[role], firmwareOf(role));
      t.equal(kernel && (await site.http(kernel)).text, LIVE.includes(role) ? "live" : undefined, role);
    }
    await site.api("DELETE", "quarantine");
    t.match((await site.get("machines/installing")).status.nextBoot, { action: "disk", reason: /was under way/ });
  },
);

t.test("a newer format is refused, and registry.mdb stays as it was", async (t) => {
  const format = records.FORMAT + 1;
  const data = storedFolder(t);
  const file = join(data, "registry.mdb");
  const store = new LmdbStore(file);
  await store.commit(new Map(), new Map([["!format", format]]));
  await store.close();
  const before = readFileSync(file);
  const message = new RegExp(`has format ${format}, and this Bootsmith reads format ${records.FORMAT}`);
  await t.rejects((await serveEmpty(t)).restart({ data }), message);

  const backup = join(folderWith(t), "newer");
  writeFileSync(
    backup,
    gzipSync(await text(Readable.from(backupText({ ...header, format }, [["!format", `${format}`]])))),
  );
  const files = readdirSync(data);
  t.match(await restoreInto(data, backup, "--force"), { code: 1, stderr: message });
  t.same(readdirSync(data), files);
  t.ok(readFileSync(file).equals(before));
});
