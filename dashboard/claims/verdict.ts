// A claim's phase, providers, configs and Runs, summed up in one word and one sentence.
import type { TemplateResult } from "lit-html";
import type { Claim } from "../../src/resources/claim.js";
import type { ClaimStatus } from "../../src/resources/claim-status.js";
import { badge, count, plural } from "../parts/text.js";

export type ShownClaim = Claim & { status: ClaimStatus };
export type Member = ClaimStatus["machines"][number];

/** Those that need somebody come first. */
export const STATES = ["Failed", "Waiting", "Ready", "Released"] as const;

export interface Verdict {
  readonly state: (typeof STATES)[number];
  readonly why: string;
  /** Of a failed claim: what stopped the first of its machines. */
  readonly cause?: string;
}

export const stateBadge = (state: Verdict["state"]): TemplateResult =>
  badge(state === "Waiting" ? "Pending" : state, state);

export function verdictOnMember({ failure, providers, ignition, run, message }: Member, workflow = ""): Verdict {
  if (failure !== undefined) return { state: "Failed", why: failure };
  const broken = providers.find(({ state }) => state === "Failed");
  if (broken) return { state: "Failed", why: `provider "${broken.name}" failed: ${broken.message ?? ""}` };
  if (ignition === "Failed" || run === "Failed") return { state: "Failed", why: message ?? "" };
  const awaited = providers.find(({ state }) => state === "Pending");
  if (awaited) return { state: "Waiting", why: message ?? `it waits for provider "${awaited.name}"` };
  if (ignition === "Pending") return { state: "Waiting", why: message ?? "its config isn't made yet" };
  if (run === undefined || run === "Succeeded") return { state: "Ready", why: "" };
  const next = run === "Running" ? "is running" : "runs when it netboots";
  return { state: "Waiting", why: message ?? `workflow "${workflow}" ${next}` };
}

export function verdictOn({ workflow, status: { phase, reasons, machines } }: ShownClaim): Verdict {
  if (phase === "Released") return { state: "Released", why: "it holds no machine, and stays until it is deleted" };
  const having = (state: Verdict["state"]): Member[] =>
    machines.filter((member) => verdictOnMember(member, workflow).state === state);
  const [failed, waiting] = [having("Failed"), having("Waiting")];
  const [first] = failed;
  if (first) {
    const who = failed.length === 1 ? `machine ${first.name} has` : `${count(failed.length)} machines have`;
    return { state: "Failed", why: `${who} stopped`, cause: verdictOnMember(first).why };
  }
  if (phase === "Pending") return { state: "Waiting", why: reasons[0] ?? "" };
  const all = plural(machines.length, "machine");
  if (waiting.length > 0)
    return { state: "Waiting", why: `${count(machines.length - waiting.length)} of ${all} ready` };
  return { state: "Ready", why: workflow === undefined ? `${all} reserved` : `${all} set up` };
}
