import type { Assignment } from "../fleet/netboot/agent.js";
import { printable } from "../telemetry/events.js";
import { shellQuote } from "../template/index.js";
import { imageUrl } from "./images.js";

export const assignments = (values: Readonly<Record<string, string>>, prefix = ""): string =>
  Object.entries(values)
    .map(([name, value]) => `${prefix}${name}=${shellQuote(value)}\n`)
    .join("");

function detailsOf({ task, system }: Extract<Assignment, { action: "step" }>, server: string): Record<string, string> {
  if (system) return { system: `${system.os} ${system.version}` };
  if (task.do === "script") return { script: task.script, environment: assignments(task.env, "export ") };
  return task.do === "writeImage" ? { image: imageUrl(server, task.image), sha256: task.sha256 } : {};
}

/** The agent evaluates this, and only if its last line has arrived. */
export function agentAnswer(assignment: Assignment, server: string): string {
  const { action } = assignment;
  const values: Record<string, string> =
    action === "step"
      ? { url: assignment.url, step: assignment.task.do, ...detailsOf(assignment, server) }
      : { reason: printable(assignment.reason, 2000) };
  return `${assignments({ action, ...values })}complete=1\n`;
}
