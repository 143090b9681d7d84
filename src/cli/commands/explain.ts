import { Command, Option } from "commander";
import { ARCHITECTURES, FIRMWARES, parseArch } from "../../net/client.js";
import { describeMismatch } from "../../match/matcher.js";
import type { Assumptions, Explanation } from "../../resources/explanation.js";
import { NEXT } from "./actions.js";
import { Client, pathOf } from "../client/client.js";
import { timeOf } from "./events.js";
import { outputOption, print, section, type Output } from "../client/output.js";
import { describePower } from "../client/power-progress.js";
import { aligned } from "../client/tables.js";

function ruleRow({ name, workflow, enabled, mismatches }: Explanation["rules"][number]): string[] {
  const matches = `matches${workflow === undefined ? "" : `, and gives workflow "${workflow}"`}`;
  return [name, !enabled ? "is switched off" : mismatches.map(describeMismatch).join("; ") || matches];
}

const linesOf = (rows: readonly string[][]): string[] => (rows.length > 0 ? aligned(rows).split("\n") : []);

export function explanationLines(explanation: Explanation): string[] {
  const { problems, running, nextBoot, plan, assumed, hardware, rules, available, reasons, events } = explanation;
  const timeline = events.map(({ time, level, message }) => [
    timeOf(time),
    `${level === "warn" ? "! " : ""}${message}`,
  ]);
  const when = running ? "If it netboots before that has ended" : "At its next netboot";
  return [
    ...section("Problems", problems),
    ...section("Now", running ? [`it is running workflow "${running.workflow}", at the step "${running.step}"`] : []),
    ...section(`${when}${assumed === undefined ? "" : `, supposing ${assumed}`}`, [
      `${NEXT[nextBoot.action]} ${nextBoot.reason}`,
      ...(plan?.loader === undefined ? [] : [`its boot loader is ${plan.loader}`]),
      ...(plan ? [`its steps are ${plan.steps.join(", ")}`] : []),
    ]),
    ...section("Power", explanation.power ? describePower(explanation.power) : []),
    ...section("Rules", rules.length > 0 ? linesOf(rules.map(ruleRow)) : ["there are none"]),
    ...section(
      `Hardware profile "${hardware?.profile ?? ""}"`,
      hardware ? [hardware.state, ...hardware.mismatches.map(describeMismatch)] : [],
    ),
    ...section(
      available ? "It is available" : "It isn't available",
      available ? ["a claim could have it"] : reasons.map((reason) => `it ${reason}`),
    ),
    ...section("Timeline", timeline.length > 0 ? linesOf(timeline) : [SILENCE]),
  ];
}

const SILENCE =
  "nothing has come from it since the daemon started. If it has netbooted since, check its cable, VLAN and relay, and run `bootsmith doctor`";

function headline({ machine, known, progress }: Explanation): string {
  if (!known) return `${machine} isn't in the registry`;
  return progress ? `${machine} reached the stage "${progress.stage}" at ${timeOf(progress.since)}` : machine;
}

export const explainCommand = new Command("explain")
  .description("say why a machine did or didn't boot, and what it would do now")
  .argument("<machine>", "a name or a MAC, even one that has never been seen")
  .addOption(new Option("--firmware <kind>", "suppose that it boots with this firmware").choices(FIRMWARES))
  .option("--arch <arch>", `suppose that it is one of ${ARCHITECTURES.join(", ")}`, (text) => parseArch(text) ?? text)
  .option("--subnet <subnet>", "suppose that it is on this network")
  .addOption(outputOption())
  .action(async (machine: string, { output, ...given }: Assumptions & { output: Output }, command: Command) => {
    const path = `${pathOf("Machine", machine)}/explain?${new URLSearchParams(given).toString()}`;
    const explanation = await Client.for(command).call<Explanation>("GET", path);
    print(output, explanation, () => [headline(explanation), ...explanationLines(explanation)].join("\n"));
  });
