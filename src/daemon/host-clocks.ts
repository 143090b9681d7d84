import { existsSync, readFileSync } from "node:fs";
import type { Clocks } from "../cluster/timekeeper.js";

const BOOT_ID = "/proc/sys/kernel/random/boot_id";
/**
 * hrtime and performance.now() both follow CLOCK_MONOTONIC, which counts from the host's boot. The second is cheaper.
 */
const PROCESS_START = Number(process.hrtime.bigint()) / 1e6 - performance.now();

export const hostClocks: Clocks = {
  steady: () => Math.round(PROCESS_START + performance.now()),
  wall: () => Date.now(),
  boot: existsSync(BOOT_ID) ? readFileSync(BOOT_ID, "utf8").trim() : undefined,
};
