import type { Problem } from "../../documents/problems.js";
import { parseMac } from "../../net/mac.js";
import type { Claim } from "../../resources/claim.js";
import { problemIn, type Given } from "../../resources/validate.js";
import { newId } from "../../store/database.js";
import { equalsStored } from "../../store/table.js";
import type { Transaction } from "../../store/transaction.js";
import { newSeed, putClaim } from "../claims/bind.js";
import { claims, machines, type ClaimRecord } from "../records/index.js";
import { findMachine, type Registry } from "../registry.js";
import { CompiledClaim, shortfallOf } from "../rules/compiled-claim.js";
import { matchRules } from "../rules/matches.js";
import type { Result } from "./machines.js";
import { holdsAsBefore, resumeClaim } from "./past.js";

const MAX_CLAIMS = 10_000;

/** The names of the machines that a claim holds, and that its new candidates or match leave out. */
function leftOut(registry: Registry, tx: Transaction, stored: ClaimRecord, spec: Claim): string[] {
  if (JSON.stringify([stored.spec.candidates, stored.spec.match]) === JSON.stringify([spec.candidates, spec.match]))
    return [];
  const compiled = new CompiledClaim({ ...stored, spec });
  return stored.members
    .flatMap(({ machine }) => tx.get(machines, machine) ?? [])
    .filter((machine) => !compiled.fits(machine, matchRules(tx, machine, registry.catalog(tx)).facts))
    .map((machine) => machine.spec.name);
}

export function checkClaims(
  registry: Registry,
  tx: Transaction,
  given: readonly Given<Claim>[],
  declared: ReadonlySet<string>,
  { problems, warnings }: { problems: Problem[]; warnings: Problem[] },
): void {
  let room = given.length > 0 ? MAX_CLAIMS - registry.db.count(claims) : 0;
  for (const entry of given) {
    const { name, count, workflow, candidates = [] } = entry.resource;
    const stored = tx.find(claims, "name", name);
    if (!stored && room-- === 0)
      problems.push(problemIn(entry, [], `is over the limit of ${MAX_CLAIMS} claims: delete some that are Released`));
    if (stored?.phase === "Released")
      warnings.push(problemIn(entry, [], "is Released, and stays so: delete it to claim again under this name"));
    const way = `\`bootsmith release ${name} --machine NAME\` gives one up`;
    const unwanted = stored ? leftOut(registry, tx, stored, entry.resource).join(", ") : "";
    // Or it would install the very machines that the user has just said aren't meant.
    const arms = workflow !== undefined && workflow !== stored?.spec.workflow;
    if (unwanted)
      (arms ? problems : warnings).push(
        problemIn(entry, [], `still holds ${unwanted}, which it now leaves out: ${way}`),
      );
    if (stored && count < stored.members.length) {
      problems.push(problemIn(entry, ["count"], `is below the ${stored.members.length} machines that it has: ${way}`));
    }
    // Not an error, since a machine may register itself later.
    candidates.forEach((candidate, index) => {
      const isDeclared = declared.has(candidate) || declared.has(parseMac(candidate) ?? candidate);
      if (!isDeclared && !findMachine(registry.db, candidate))
        warnings.push(problemIn(entry, ["candidates", index], `no machine is named ${candidate} yet`));
    });
  }
}

/** A claim that lacks machines is written as Pending, and `ClaimKeeper` binds it. */
export function declareClaim(tx: Transaction, given: Given<Claim>, warnings: Problem[]): Result {
  const { past, ...spec } = given.resource;
  const stored = tx.find(claims, "name", spec.name);
  const untouched = !stored || (stored.phase === "Pending" && stored.nextIndex === 0);
  if (past && !untouched && !holdsAsBefore(tx, stored, past))
    warnings.push(problemIn(given, ["past"], "is passed over, since the claim has had other machines on this server"));
  const resumes = past && untouched;
  if (!resumes && equalsStored(stored?.spec, spec)) return "unchanged";
  const written = {
    ...(stored ?? { id: newId(), version: "", phase: "Pending", members: [], nextIndex: 0, seed: newSeed() }),
    spec,
    vacated: stored?.spec.count === spec.count ? stored.vacated : [],
  } as const;
  const claim = resumes ? resumeClaim(tx, written, given) : written;
  putClaim(tx, claim.phase === "Released" ? claim : { ...claim, phase: shortfallOf(claim) > 0 ? "Pending" : "Bound" });
  return stored ? "updated" : "created";
}
