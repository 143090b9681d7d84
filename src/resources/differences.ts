import { isDeepStrictEqual } from "node:util";
import type { Path } from "../documents/problems.js";
import { isMap } from "../match/condition.js";
import { changeSecrets, HIDDEN, withoutCredentials } from "./hidden-fields.js";
import type { FieldChange } from "./team.js";

/** How much of a resource may be shown: all but its credentials, or only what a viewer sees. */
export type Visibility = "admin" | "viewer";

const partOf = (value: unknown, key: string | number): unknown =>
  typeof value === "object" && value !== null && Object.hasOwn(value, key)
    ? (value as Record<string, unknown>)[key]
    : undefined;

type Pair = readonly [before: unknown, after: unknown];

/** Finds the differences in the `real` pair, and reports them with the values of the `shown` pair. */
function* compare(real: Pair, shown: Pair, path: Path): Generator<FieldChange> {
  if (isDeepStrictEqual(real[0], real[1])) return;
  const areMaps = shown.every((value) => value === undefined || isMap(value));
  const areLists = shown.every((value) => value === undefined || (Array.isArray(value) && value.some(isMap)));
  const keys = areMaps || areLists ? new Set(shown.flatMap((value) => Object.keys(value ?? {}))) : [];
  for (const text of keys) {
    const key = areMaps ? text : Number(text);
    const inner = ([before, after]: Pair): Pair => [partOf(before, key), partOf(after, key)];
    if (path.length > 0 || (key !== "kind" && key !== "name") || !real.includes(undefined))
      yield* compare(inner(real), inner(shown), [...path, key]);
  }
  if ([...keys].length === 0) yield { path, before: shown[0], after: shown[1] };
}

/** Field by field. Either resource may be absent. */
export function differences(
  before: object | undefined,
  after: object | undefined,
  visibility: Visibility,
): FieldChange[] {
  const plain = (resource: object | undefined): unknown =>
    resource && (JSON.parse(JSON.stringify(resource)) as unknown);
  const show = (value: unknown): unknown =>
    visibility === "admin" ? withoutCredentials(value) : changeSecrets(value, () => HIDDEN);
  const real = [plain(before), plain(after)] as const;
  return [...compare(real, [show(real[0]), show(real[1])], [])];
}
