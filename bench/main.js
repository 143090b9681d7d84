// npm run bench [-- --short] [TARGET...]
import { spawnSync } from "node:child_process";
import { networkInterfaces } from "node:os";
import { resolve } from "node:path";
import { Command, InvalidArgumentError } from "commander";
import { describeMachine, describeVersions, Report } from "./report.js";
import { withRig } from "./rig.js";
import { peerVersions } from "./servers/debian.js";
import { TARGETS } from "./targets/index.js";

function count(text) {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

const command = new Command("npm run bench --")
  .description("Measures Bootsmith and its peers in network namespaces that have no link outside. It needs root.")
  .argument("[target...]", TARGETS.map(({ title }, index) => `${index + 1}: ${title}`).join("\n"))
  .option("--short", "a small scale, which only shows that each measurement works")
  .option(
    "--rate <n>",
    "for targets 1, 2, 6 and 9: one trial of Bootsmith alone, offered this many clients a second, or for 6 at once",
    count,
  )
  .option("--node-option <option>", "give Bootsmith's node this option; repeatable", (one, all = []) => [...all, one])
  .option("--profiles <dir>", "where Bootsmith runs if it has node options, and so leaves profiles", ".cache/profiles")
  .parse();
const { short = false, rate, nodeOption: nodeOptions = [], profiles } = command.opts();
const numbers = command.args.length > 0 ? command.args : rate ? ["1"] : TARGETS.map((_, index) => `${index + 1}`);
for (const number of numbers) {
  if (!/^\d+$/.test(number) || !TARGETS[number - 1])
    command.error(`"${number}" isn't a target: give 1 to ${TARGETS.length}`);
  if (rate && !TARGETS[number - 1].takesRate) command.error(`target ${number} has no use for --rate`);
}
if (process.getuid() !== 0) command.error("The benchmark makes network namespaces: run it as root.");

// This process plays the clients, so it starts again in a new namespace, where not even the loopback is up.
if (Object.keys(networkInterfaces()).length > 0) {
  // This downloads the peers, which can't be done from there.
  await peerVersions();
  const prepared = {};
  for (const number of numbers) Object.assign(prepared, await TARGETS[number - 1].prepare?.(short));
  process.env.BENCH_PREPARED = JSON.stringify(prepared);
  const again = ["--pdeathsig", "KILL", "unshare", "--net", ...process.argv];
  process.exit(spawnSync("setpriv", again, { stdio: "inherit" }).status ?? 1);
}

console.log(describeMachine());
console.log(await describeVersions());
const prepared = JSON.parse(process.env.BENCH_PREPARED ?? "{}");
const broken = [];
for (const number of numbers) {
  const { title, measure } = TARGETS[number - 1];
  const started = performance.now();
  console.log(`\n${number}. ${title}`);
  const folder = nodeOptions.length > 0 ? resolve(profiles, `target-${number}-${Date.now()}`) : undefined;
  try {
    await withRig({ short, rate, nodeOptions, prepared, profiles: folder }, (rig) => measure(rig, new Report(short)));
  } catch (error) {
    console.error(error);
    broken.push(number);
  }
  if (folder) console.log(`   Profiles are in ${folder}`);
  console.log(`   (${Math.round((performance.now() - started) / 1000)} s)`);
}
if (broken.length > 0) console.log(`\nThe measurement broke for: ${broken.join(", ")}`);
// A broken measurement may have left clients waiting.
process.exit(broken.length > 0 ? 1 : 0);
