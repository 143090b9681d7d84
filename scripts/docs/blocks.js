// A page asks for a block by name, between `<!-- npm run docs: NAME -->` and `<!-- end -->`.
import { SHOWN } from "../../dist/src/admin-api/routes.js";
import { program } from "../../dist/src/cli/program.js";
import { BUILT_IN } from "../../dist/src/resources/claim.js";
import { Config } from "../../dist/src/resources/config.js";
import { EVENT_TYPES } from "../../dist/src/resources/event-types.js";
import { Inventory } from "../../dist/src/resources/inventory.js";
import { SCHEMAS } from "../../dist/src/resources/kinds.js";
import { ClaimPast, MachinePast } from "../../dist/src/resources/past.js";
import { RulePower } from "../../dist/src/resources/power.js";
import { Step } from "../../dist/src/resources/steps.js";
import { commandsOf } from "../commands.js";
import { commandSections } from "./commands.js";
import { fieldTable, statusTable, unwrap } from "./fields.js";
import { code, paragraphs, sentence } from "./markdown.js";
import { readOpenApi, routeList } from "./routes.js";

/** These have blocks of their own, so a table that has one doesn't list what is inside it. */
const APART = ["past", "inventory", "networks"];

function kindBlock(kind, schema) {
  const { status } = schema.shape;
  const options = { omit: ["kind", "name", "status"], apart: APART };
  return paragraphs(
    sentence((SCHEMAS[kind] ?? schema).description, kind),
    kind in SCHEMAS ? fieldTable(schema, kind, options) : statusTable(schema, kind, { ...options, heading: "Field" }),
    status && statusTable(status, `${kind}'s status`, { apart: APART }),
  );
}

/** The members of a discriminated union, by the value of `key`. */
const variantsOf = (union, key) => unwrap(union).inner.options.map((option) => [option.shape[key].value, option]);

function stepBlock(name, schema) {
  return paragraphs(sentence(schema.description, name), fieldTable(schema, name, { omit: ["do"] }));
}

/** A table for each schema, under its name. */
const sections = (schemas, omit = []) =>
  paragraphs(
    ...schemas.flatMap(([name, schema]) => [`### ${name}`, fieldTable(schema, name, { omit }) ?? "It has no fields."]),
  );

/** Markdown, by name. It throws if a field, a flag or a route has no description. */
export async function generateBlocks() {
  const providers = Object.entries(BUILT_IN).filter(([, spec]) => spec.shape);
  return new Map([
    ["commands", commandSections(commandsOf(program))],
    ["config", fieldTable(Config, "the config", { apart: APART })],
    ["network", fieldTable(unwrap(Config.shape.networks).inner.element, "a network")],
    ...Object.entries(SHOWN).map(([kind, schema]) => [kind, kindBlock(kind, schema)]),
    ...variantsOf(Step, "do").map(([name, schema]) => [`step ${name}`, stepBlock(name, schema)]),
    ...providers.map(([name, spec]) => [`provider ${name}`, fieldTable(spec, name)]),
    ["power", sections(variantsOf(RulePower, "via"), ["via"])],
    ["Machine past", fieldTable(MachinePast, "a Machine's past", { apart: APART })],
    ["Claim past", fieldTable(ClaimPast, "a Claim's past")],
    ["inventory", statusTable(Inventory, "an inventory", { heading: "Fact" })],
    ["routes", routeList(await readOpenApi())],
    ["event types", `${EVENT_TYPES.map(code).join(", ")}.`],
  ]);
}

const BLOCK = /^(<!-- npm run docs: (.*) -->\n)[^]*?^<!-- end -->$/gm;

/** The pages, by path, with their blocks filled in. Every block must be on exactly one page. */
export function fillPages(pages, blocks) {
  const unused = new Set(blocks.keys());
  const fill = (path, text) =>
    text.replace(BLOCK, (_old, start, name) => {
      if (!unused.delete(name)) throw new Error(`${path}: the block "${name}" is unknown, or is on another page too`);
      return `${start}\n${blocks.get(name)}\n\n<!-- end -->`;
    });
  const filled = new Map(Array.from(pages, ([path, text]) => [path, fill(path, text)]));
  for (const name of unused) throw new Error(`no page has <!-- npm run docs: ${name} --> and <!-- end -->`);
  return filled;
}
