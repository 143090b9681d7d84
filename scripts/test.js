// Runs compiled tap files side by side, and counts their top-level tests. The `tap` command would add two seconds of
// loaders to each file.
//   node scripts/test.js [--lab] [WORD...]      only the files whose path holds one of the words
//   --systems                                   the lab's whole systems, each of which takes minutes to boot
//   --long                                      at full length, one at a time, and with the figures that they report
import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { parseArgs, promisify } from "node:util";
import limit from "p-limit";
import { Parser } from "tap-parser";

// The numbers are fixed so that the same files share a process on every machine. Lab files keep a core busy each, while
// the others spend about half of their time waiting.
const LANES = { system: 1, lab: 3, test: 5 };
const STARTS_PROGRAMS = /support\/guest\.js"|\/process\.js"/;

const options = { lab: { type: "boolean" }, systems: { type: "boolean" }, long: { type: "boolean" } };
const { values, positionals: words } = parseArgs({ options, allowPositionals: true });
const kind = values.systems ? "system" : values.lab ? "lab" : "test";
const lanes = LANES[kind];
const root = join(import.meta.dirname, "../dist/test");
const slow = (file) => STARTS_PROGRAMS.test(readFileSync(file, "utf8"));
const files = readdirSync(root, { recursive: true })
  .filter((file) => file.endsWith(`.${kind}.js`))
  .filter((file) => words.length === 0 || words.some((word) => file.includes(word)))
  .map((file) => join(root, file))
  .sort()
  .sort((a, b) => slow(b) - slow(a));
// Loading and warming up the daemon's code for each file would double the work of `npm test`.
const batches =
  kind !== "test"
    ? files.map((file) => [file])
    : Array.from({ length: Math.min(lanes, files.length) }, (_, lane) => files.filter((_, at) => at % lanes === lane));
const length = values.long
  ? { TAP_TIMEOUT: "3600", LONG: "1" }
  : { TAP_TIMEOUT: { system: "3600", lab: "900", test: "300" }[kind], LONG: "" };
// The tests' own web servers are on loopback, where a developer's proxy couldn't reach them.
const direct = `127.0.0.1,localhost,${process.env.no_proxy ?? process.env.NO_PROXY ?? ""}`;
const env = { ...process.env, ...length, no_proxy: direct };

let passed = 0;
let failed = 0;

/** A file that didn't end, or has no tests, counts as one failure. So does each skipped test. */
function report(file, tests, ended) {
  const good = tests.filter((test) => test.ok && !test.skip && !test.todo).length;
  const bad = Math.max(tests.length - good, ended && good > 0 ? 0 : 1);
  const seconds = tests.reduce((sum, test) => sum + (test.time ?? 0), 0) / 1000;
  passed += good;
  failed += bad;
  console.log(`${bad ? "FAIL" : "ok  "} ${relative(root, file)} (${tests.length} tests, ${seconds.toFixed(1)} s)`);
}

async function run(batch) {
  const args = [join(import.meta.dirname, "test-batch.js"), ...batch];
  const child = await promisify(execFile)(process.execPath, args, { env, maxBuffer: 2 ** 28 }).catch((error) => error);
  const tests = Parser.parse(child.stdout).flatMap(([event, test]) => (event === "assert" ? [test] : []));
  const failedBefore = failed;
  for (const file of batch) {
    const end = tests.findIndex((test) => test.name === file);
    report(file, tests.splice(0, end < 0 ? Infinity : end), tests.shift()?.ok);
  }
  if (child instanceof Error && failed === failedBefore) failed++;
  if (failed > failedBefore)
    console.log(child.stdout.replace(/^ *(ok .*|1\.\.\d+|# Subtest.*|)\n/gm, ""), child.stderr);
  else if (values.long)
    for (const [, figure] of child.stdout.matchAll(/^ *# figure: (.*)/gm)) console.log(`     ${figure}`);
}

await limit(values.long ? 1 : lanes).map(batches, run);
console.log(`${passed} passed, ${failed} failed`);
process.exitCode = failed > 0 || passed === 0 ? 1 : 0;
