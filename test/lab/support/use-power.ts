// Calls one way's methods in turn, in whichever namespace it is started, and prints what each gave.
import { readFileSync } from "node:fs";
import { openPower } from "../../../src/power/ways/index.js";
import { Power } from "../../../src/resources/power.js";

const { settings, context, calls } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const power = openPower(Power.parse(settings), { macs: [], ...context });
const results = [];
for (const call of calls)
  results.push(
    await power[call](AbortSignal.timeout(120_000)).then(
      (state) => state ?? "done",
      ({ kind, message }) => `${kind}: ${message}`,
    ),
  );
await power.close?.();
console.log(JSON.stringify(results));
