import { Command } from "commander";
import type { ActionName } from "../../fleet/apply/actions.js";
import { Board } from "../client/board.js";
import { Client, forEachName, pathOf } from "../client/client.js";
import { EXIT } from "../client/exit-codes.js";
import { awaitRun } from "../client/install-progress.js";
import { awaitPower, REBOOT_HELP, requirePower } from "../client/power-progress.js";
import type { ShownMachine } from "../client/tables.js";

export const NEXT = { run: "it runs", wait: "it waits:", disk: "it boots its disk:" };

export const nextBootLine = ({ name, status: { nextBoot } }: ShownMachine): string =>
  `${name}: at its next netboot ${NEXT[nextBoot.action]} ${nextBoot.reason}`;

/** Acts on each machine, and says what that means for its next netboot. Resolves to those that weren't refused. */
export async function actOn(
  client: Client,
  action: ActionName | "run",
  names: readonly string[],
  body?: unknown,
  reboot = false,
): Promise<ShownMachine[]> {
  const machines: ShownMachine[] = [];
  await forEachName(names, async (given) => {
    const path = `${pathOf("Machine", given)}/${action}${reboot ? "?reboot=true" : ""}`;
    const machine = await client.call<ShownMachine>("POST", path, body);
    machines.push(machine);
    return nextBootLine(machine);
  });
  return machines;
}

async function run(
  workflow: string,
  names: string[],
  flags: { force?: boolean; wait?: boolean; reboot?: boolean },
  command: Command,
): Promise<void> {
  const client = Client.for(command);
  if (flags.reboot) await requirePower(client, names);
  const opened = await actOn(client, "run", names, { workflow, force: flags.force }, flags.reboot);
  const board = new Board();
  const unstarted = await awaitPower(client, board, flags.reboot ? opened.map(({ name }) => name) : [], "reboot");
  if (!flags.wait) return;
  const started = opened.filter(({ name }) => !unstarted.has(name));
  const ended = await Promise.all(
    started.map(({ name, status }) => awaitRun(client, board, { machine: name, run: status.run })),
  );
  if (ended.includes(false)) process.exitCode ||= EXIT.failed;
}

const actionCommand = (action: ActionName, description: string): Command =>
  new Command(action)
    .description(description)
    .argument("<machine...>", "names or MACs")
    .action(async (names: string[], _flags: unknown, command: Command) => {
      await actOn(Client.for(command), action, names);
    });

export const actionCommands = [
  actionCommand("approve", "let the rules run on machines"),
  actionCommand("retry", "clear machines' failures, or have Occupied machines looked at again"),
  actionCommand(
    "cancel",
    "end machines' open Runs, and take back any power action, reprovision, retry or onRelease that has yet to act",
  ),
  new Command("run")
    .description("run a workflow on machines, whatever the rules say")
    .argument("<workflow>", "a Workflow, `inventory`, or a system that installs nothing, such as memtest86plus")
    .argument("<machine...>", "names or MACs")
    .option("--force", "run it even if it may overwrite a machine's system")
    .option("--wait", "follow the Runs to their ends, and exit with 1 unless all succeed")
    .option("--reboot", REBOOT_HELP)
    .action(run),
];
