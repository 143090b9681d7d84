import { existsSync, readFileSync } from "node:fs";
import type { Clocks } from "../cluster/timekeeper.js";

const BOOT_ID = "/proc/sys/kernel/random/boot_id";
/** Both are CLOCK_MONOTONIC, which counts from the host's boot. performance.now() is the cheaper to read. */
const PROCESS_START = Number(process.hrtime.bigint()) / 1e6 - performance.now();

export const hostClocks: Clocks = {
  steady: () => Math.round(PROCESS_START + performance.now()),
  wall: () => Date.now(),
  boot: existsSync(BOOT_ID) ? readFileSync(BOOT_ID, "utf8").trim() : undefined,
};
