// Writes test/backup/format-N from today's code: `npm run pretest && node dist/test/backup/make-stored.js`.
// Once a format has been released its folder never changes, since it stands for the data that people have.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import * as records from "../../src/fleet/records/index.js";
import { backupOf, linesOf } from "./commands.js";
import { serveEveryState } from "./every-state.js";

const folder = new URL(`../../../test/backup/format-${records.FORMAT}/`, import.meta.url);
const write = (name, content) => writeFileSync(new URL(name, folder), content);
const teardowns = [];
try {
  const site = await serveEveryState({ teardown: (step) => teardowns.unshift(step) });
  const backup = await backupOf(site);
  const tables = new Set(linesOf(backup).map((line) => line[0]?.split("/")[0]));
  for (const { name } of records.EPHEMERAL_TABLES) tables.add(name);
  for (const { name, indexes } of Object.values(records))
    if (indexes && !tables.has(name)) throw new Error(`every-state.ts gives the table "${name}" no record`);
  mkdirSync(folder, { recursive: true });
  write("backup.gz", backup);
  await site.daemon.close();
  write("registry.mdb.gz", gzipSync(readFileSync(join(site.config.data, "registry.mdb")), { level: 9 }));
  write("config-path.txt", site.configPath);
} finally {
  for (const step of teardowns) await step();
}
