import { CommanderError } from "commander";
import { Refusal } from "../documents/problems.js";
import { exitCodeOf } from "./client/exit-codes.js";
import { program } from "./program.js";

export async function run(): Promise<void> {
  // A reader such as `head` may leave early.
  process.stdout.on("error", () => undefined);
  try {
    await program.parseAsync();
  } catch (error) {
    // Commander has printed its own.
    if (!(error instanceof CommanderError)) console.error(error instanceof Refusal ? error.message : error);
    process.exitCode = exitCodeOf(error);
  }
}
