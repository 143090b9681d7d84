import { isDeepStrictEqual } from "node:util";
import { check, formatProblem, Refusal, type Problem } from "../../documents/problems.js";
import { Claim } from "../../resources/claim.js";
import type { Applied } from "../../resources/applied.js";
import { pathOf, type Client } from "./client.js";
import type { ShownClaim } from "./tables.js";

/** A claim as the flags gave it, unchecked. */
interface Given {
  readonly kind: "Claim";
  readonly name: string;
}

/** The daemon's line numbers are those of a request body that the user never saw. */
const withoutLine = ({ path, message }: Problem): string => formatProblem({ path, message });

const refusalOf = (problems: readonly Problem[]): Refusal =>
  new Refusal("invalid", problems.map(withoutLine).join("\n"));

/** One line for each field that `given` would change. */
function differences({ status, ...stored }: ShownClaim, given: Given): string[] {
  const problems: Problem[] = [];
  const parsed = check(Claim, JSON.parse(JSON.stringify(given)), problems);
  if (!parsed) throw refusalOf(problems);
  const before: Record<string, unknown> = stored;
  const after = JSON.parse(JSON.stringify(parsed)) as Record<string, unknown>;
  const shown = (value: unknown): string => (value === undefined ? "none" : JSON.stringify(value));
  return Object.keys(Claim.shape)
    .filter((key) => !isDeepStrictEqual(before[key], after[key]))
    .map((key) => `  ${key}: it has ${shown(before[key])}, and you gave ${shown(after[key])}`);
}

/** False if the claim was to be new, and somebody else has just made it. */
async function write(client: Client, claim: Given, replace: boolean): Promise<boolean> {
  const path = `${pathOf("Claim", claim.name)}?warnings=true`;
  try {
    const headers = replace ? undefined : { "if-none-match": "*" };
    const { warnings } = await client.call<Pick<Applied, "warnings">>("PUT", path, claim, headers);
    for (const warning of warnings) console.error(`warning: ${withoutLine(warning)}`);
    return true;
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    if (error.reason === "stale") return false;
    throw error.problems.length > 0 ? refusalOf(error.problems) : error;
  }
}

/** Creates the claim. One that exists is left alone if it is the same, and is changed only with `replace`. */
export async function declareClaim(client: Client, claim: Given, { replace = false }): Promise<void> {
  const { name } = claim;
  const stored = await client.find<ShownClaim>("Claim", name);
  if (stored?.status.phase === "Released")
    throw new Refusal("conflict", `Claim "${name}" is Released: \`bootsmith delete claim ${name}\` frees the name`);
  if (!stored || replace) {
    if (!(await write(client, claim, replace))) await declareClaim(client, claim, { replace });
    return;
  }
  const lines = differences(stored, claim);
  if (lines.length === 0) return;
  const remedy = "Nothing was changed. Use another name, or give --replace, which may install its machines anew.";
  throw new Refusal("conflict", [`Claim "${name}" exists already, and differs:`, ...lines, remedy].join("\n"));
}
