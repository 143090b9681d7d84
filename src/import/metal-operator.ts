import { BUILT_IN, isBuiltIn } from "../resources/claim.js";
import { ignoreBookkeeping, type Fields } from "./fields.js";
import type { ImportResults } from "./results.js";

/** All that a selector asks of one label. */
interface Wanted {
  among?: string[];
  except: string[];
  exists?: boolean;
}

function conditionOf({ among, except, exists }: Wanted): unknown {
  const allowed = among?.filter((value) => !except.includes(value));
  if (exists === false) return among ? [] : { exists };
  if (allowed) return allowed.length === 1 ? allowed[0] : allowed;
  if (except.length === 0) return { exists };
  // NotIn also holds where the label is absent, and `not` doesn't.
  return exists ? { not: except } : [{ not: except }, { exists: false }];
}

function matchOf(selector: Fields, results: ImportResults): Record<string, unknown> {
  const labels = new Map<string, Wanted>();
  const demand = (key: string, operator: string, values: readonly string[], place: Fields): void => {
    const wanted = labels.get(key) ?? { except: [] };
    labels.set(key, wanted);
    if (operator === "In") wanted.among = (wanted.among ?? values).filter((value) => values.includes(value));
    else if (operator === "NotIn") wanted.except.push(...values);
    else if (operator !== "Exists" && operator !== "DoesNotExist")
      place.fail("must have the operator In, NotIn, Exists or DoesNotExist");
    else if (wanted.exists === (operator !== "Exists")) wanted.among = [];
    else wanted.exists = operator === "Exists";
  };
  if (selector.keys.length === 0) selector.pairs();
  for (const [key, value] of selector.at("matchLabels").pairs()) demand(key, "In", [value], selector);
  for (const expression of selector.at("matchExpressions").list()) {
    const values = expression
      .at("values")
      .list()
      .map((value) => value.text() ?? "");
    demand(expression.at("key").text() ?? "", expression.at("operator").text() ?? "", values, expression);
  }
  for (const key of selector.keys.filter((name) => !/^match(Labels|Expressions)$/i.test(name))) {
    demand(key, "In", [selector.child(key).text() ?? ""], selector);
    results.note(
      selector.child(key).origin,
      `${key} is read as a label. For hardware, match a fact such as cpu.cores instead`,
    );
  }
  const conditions = Array.from(labels, ([key, wanted]) => [`labels.${key}`, conditionOf(wanted)] as const);
  for (const [fact, condition] of conditions)
    if (Array.isArray(condition) && condition.length === 0)
      selector.fail(`contradicts itself on ${fact}, so it selects nothing`);
  return Object.fromEntries(conditions);
}

function providerOf(fields: Fields, results: ImportResults): object {
  const name = fields.at("name").text() ?? "";
  const spec = fields.at("spec").take();
  if (isBuiltIn(name) && BUILT_IN[name].safeParse(spec ?? {}).success) return { name, spec };
  const type = isBuiltIn(name) ? `external-${name}` : undefined;
  results.note(
    fields.origin,
    `provider "${name}" waits for its values: PUT them, or add a Provider named ${type ?? name} with a webhook`,
  );
  return { name, type, spec };
}

/** Adds a ServerClaim as a Claim with no workflow, which only reserves a machine. */
export function readServerClaim(object: Fields, results: ImportResults): void {
  ignoreBookkeeping(object);
  const spec = object.at("spec");
  const name = object.at("metadata.name").text();
  const server = spec.at("serverRef.name").text();
  const match = matchOf(spec.at("serverSelector"), results);
  const providers = spec
    .at("ignitionProviders")
    .list()
    .map((fields) => providerOf(fields, results));
  const [template, ...others] = ["ignitionTemplateRef", "ignitionRef", "ignitionSecretRef"]
    .map((key) => spec.at(`${key}.name`))
    .filter(({ value }) => value);
  for (const other of others)
    other.noteSkipped("the config is rendered from the Template and served, and `bootsmith render` prints it");
  spec.at("image").noteSkipped("give the claim a `workflow` that boots it. Until then it only reserves a machine");
  spec
    .at("power")
    .noteSkipped("a claim switches on its machines that have `power`, and `bootsmith power off` stops one");
  if (name === undefined) object.at("metadata.name").fail("is required");
  const fields = {
    candidates: server && [server],
    match: server && Object.keys(match).length === 0 ? undefined : match,
    ignition: template?.text(),
    providers: providers.length > 0 ? providers : undefined,
  };
  const given = results.add("Claim", name ?? "", fields, object.origin);
  if (name !== undefined && given !== name)
    results.note(object.origin, `the claim is named ${given}, since "${name}" can't be had`);
  object.noteUnread();
}
