// Reads a large body on a thread of its own, since YAML takes seconds that packets would have to wait.
import { once } from "node:events";
import {
  MessageChannel,
  parentPort,
  receiveMessageOnPort,
  Worker,
  workerData,
  type MessagePort,
} from "node:worker_threads";
import { slices } from "../net/slices.js";
import { decode, locateProblems, readDocuments } from "./documents.js";
import { Refusal, type Problem } from "./problems.js";

const VALUES_PER_MESSAGE = 250;

interface Task {
  readonly body: Uint8Array;
  readonly values: MessagePort;
}

/** A body's documents. Its thread keeps their lines until it is closed. */
export interface Reading {
  readonly documents: unknown[];
  locate(problems: readonly Problem[]): Promise<Problem[]>;
  close(): void;
}

/** Throws a Refusal if it can't be read. */
export async function readOnThread(body: Uint8Array): Promise<Reading> {
  const { port1, port2: values } = new MessageChannel();
  const task: Task = { body, values };
  const thread = new Worker(new URL(import.meta.url), { workerData: { reading: task }, transferList: [values] });
  let failure: Error | undefined;
  thread.on("error", (error) => (failure = error));
  const answer = async (): Promise<Problem[]> =>
    failure ? Promise.reject(failure) : ((await once(thread, "message"))[0] as Problem[]);
  const close = (): void => void thread.terminate();
  try {
    const problems = await answer();
    if (problems.length > 0) throw Refusal.of(problems);
    const documents: unknown[] = [];
    for (const pause = slices(); ; await pause()) {
      const next = receiveMessageOnPort(port1);
      if (!next) break;
      documents.push(...(next.message as unknown[]));
    }
    return { documents, locate: (found) => (thread.postMessage(found), answer()), close };
  } catch (error) {
    close();
    throw error;
  } finally {
    port1.close();
  }
}

function serve({ body, values }: Task, parent: MessagePort): void {
  const problems: Problem[] = [];
  try {
    const sources = readDocuments(decode(body), undefined, problems);
    for (let at = 0; at < sources.length; at += VALUES_PER_MESSAGE)
      values.postMessage(sources.slice(at, at + VALUES_PER_MESSAGE).map(({ value }) => value));
    parent.on("message", (found: Problem[]) => parent.postMessage(locateProblems(found, sources)));
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    problems.push(...error.problems);
  }
  parent.postMessage(problems);
}

const { reading } = (workerData ?? {}) as { reading?: Task };
if (reading && parentPort) serve(reading, parentPort);
