#!/usr/bin/env node
import { withLeanHeap } from "../daemon/heap.js";

const load = (): Promise<typeof import("./run.js")> => import("./run.js");
// The daemon's heap is kept lean from its first module on.
const { run } = await (process.argv.includes("serve") ? withLeanHeap(load) : load());
await run();
