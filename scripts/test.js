// Runs compiled tap files side by side, and counts their top-level tests. The `tap` command would add two seconds of
// loaders to each file.
//   node scripts/test.js [--lab] [WORD...]      only the files whose path holds one of the words
import { execFile } from "node:child_process";
import { readdirSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { parseArgs, promisify } from "node:util";
import limit from "p-limit";
import { Parser } from "tap-parser";

const { values, positionals: words } = parseArgs({ options: { lab: { type: "boolean" } }, allowPositionals: true });
const root = join(import.meta.dirname, "../dist/test");
const files = readdirSync(root, { recursive: true })
  .filter((file) => file.endsWith(values.lab ? ".lab.js" : ".test.js"))
  .filter((file) => words.length === 0 || words.some((word) => file.includes(word)))
  .sort();
const env = { ...process.env, TAP_TIMEOUT: values.lab ? "900" : "90" };

let passed = 0;
let failed = 0;

async function run(file) {
  const started = Date.now();
  const child = await promisify(execFile)(process.execPath, [join(root, file)], { env, maxBuffer: 2 ** 28 }).catch(
    (error) => error,
  );
  const tests = Parser.parse(child.stdout).flatMap(([event, test]) => (event === "assert" ? [test] : []));
  const good = tests.filter((test) => test.ok && !test.skip && !test.todo).length;
  // A crash, or a file without tests, counts as one failure. So does each skipped test.
  const bad = Math.max(tests.length - good, child instanceof Error || good === 0 ? 1 : 0);
  passed += good;
  failed += bad;
  console.log(
    `${bad ? "FAIL" : "ok  "} ${file} (${tests.length} tests, ${((Date.now() - started) / 1000).toFixed(1)} s)`,
  );
  if (bad) console.log(child.stdout.replace(/^ +ok .*\n/gm, ""), child.stderr);
}

await limit(Math.min(availableParallelism(), values.lab ? 2 : 8)).map(files, run);
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
