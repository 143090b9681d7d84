// The worker thread of `Sender`. While it has transfers it waits in poll(2), and visits its event loop only now and
// then.
import { setImmediate } from "node:timers/promises";
import { parentPort, workerData } from "node:worker_threads";
import koffi from "koffi";
import { contentOf } from "../assets/content.js";
import { datagramCalls, lastError } from "../net/libc.js";
import type { Command, Report } from "./sender.js";
import { endingOf, Transfer, type Ending } from "./transfer.js";

/** How late a timeout may be. */
const TICK_MS = 50;
/**
 * Being woken takes longer than sending a block. So the thread stays awake for the next ACK of a client that answers
 * within this, as a guest on the same host does.
 */
const AWAKE_MS = 0.1;
/**
 * An ACK wakes a sleeping thread at once, but not one that has yielded its core to other work. So after losing the core
 * for some time, the thread sleeps between ACKs for this many times as long.
 */
const CROWDED_FACTOR = 20;
const POLLIN = 1;

interface Job {
  readonly transfer: Transfer;
  deadline: number;
  /** When its client's latest packet came. */
  heard: number;
  started?: () => void;
}

const wakeFd = workerData as number;
const { poll, recv, send, read, schedYield } = datagramCalls();
/** The transfers, by their sockets. */
const jobs = new Map<number, Job>();
/** Only the first bytes of a client's packet tell anything. */
const inbox = Buffer.alloc(4);
let now = 0;
let awakeUntil = 0;
let crowdedUntil = 0;
let pumping = false;

const report = (message: Report): void => parentPort?.postMessage(message);

/** After a call on a socket has failed. */
const lastEnding = (): Ending | undefined => endingOf(lastError("a TFTP socket"));

function receive(fd: number): void {
  const job = jobs.get(fd);
  if (!job) return;
  if (now - job.heard < AWAKE_MS && now > crowdedUntil) awakeUntil = now + AWAKE_MS;
  job.heard = now;
  const length = recv(fd, inbox, inbox.length, 0);
  if (length >= 0) return job.transfer.receive(length === inbox.length ? inbox : inbox.subarray(0, length));
  const ending = lastEnding();
  if (ending) job.transfer.end(ending);
}

function begin({ id, fd, address, size, negotiated }: Command & { kind: "send" }): void {
  const job: Job = {
    deadline: Infinity,
    heard: -Infinity,
    transfer: new Transfer(contentOf(Buffer.from(koffi.view(address, size))), negotiated, {
      send(packet) {
        const ending = send(fd, packet, packet.length, 0) < 0 ? lastEnding() : undefined;
        // Any other failure, such as a link's that is down for a moment, is a lost packet.
        if (ending?.kind === "dropped") job.transfer.end(ending);
      },
      setTimer: (ms) => (job.deadline = now + ms),
      starting: () =>
        new Promise((resolve) => {
          job.started = resolve;
          report({ kind: "starting", id });
        }),
      ended(ending, whole) {
        jobs.delete(fd);
        // After this report the file's memory may be freed, so the code that led here must have returned first.
        queueMicrotask(() => report({ kind: "ended", id, ending, whole }));
      },
    }),
  };
  jobs.set(fd, job);
  job.transfer.start();
}

function execute(command: Command): void {
  now = performance.now();
  if (command.kind === "send") return begin(command);
  // What the client has said comes first.
  if (command.kind !== "started") receive(command.fd);
  const job = jobs.get(command.fd);
  if (command.kind === "started") job?.started?.();
  else if (command.kind === "end")
    job?.transfer.end(command.ending, command.errorPacket && Buffer.from(command.errorPacket));
  else if (job) report({ kind: "state", id: command.id, stalled: job.transfer.stalled });
}

function stayAwake(): void {
  schedYield();
  const away = performance.now() - now;
  if (away > AWAKE_MS) crowdedUntil = now + CROWDED_FACTOR * away;
}

/** Serves the sockets for one tick, or until there is a command. */
function pump(): void {
  const fds = [wakeFd, ...jobs.keys()];
  // struct pollfd { int fd; short events; short revents; }
  const list = new Int32Array(2 * fds.length);
  const halves = new Int16Array(list.buffer);
  fds.forEach((fd, index) => {
    list[2 * index] = fd;
    halves[4 * index + 2] = POLLIN;
  });
  for (const end = now + TICK_MS, count = jobs.size; now < end && !halves[3] && jobs.size === count;) {
    const ready = poll(list, fds.length, now < awakeUntil ? 0 : TICK_MS);
    now = performance.now();
    if (ready > 0) {
      for (let index = 1; index < fds.length; index++) if (halves[4 * index + 3]) receive(fds[index] ?? -1);
    } else if (now < awakeUntil) stayAwake();
  }
  if (halves[3]) read(wakeFd, Buffer.alloc(8), 8);
  for (const job of jobs.values()) if (job.deadline <= now) job.transfer.timeout();
}

async function work(): Promise<void> {
  pumping = true;
  do {
    await setImmediate();
    if (jobs.size > 0) pump();
  } while (jobs.size > 0);
  pumping = false;
}

parentPort?.on("message", (command: Command) => {
  execute(command);
  if (!pumping) void work();
});
