// The admin API's routes, from the OpenAPI description that a daemon serves.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import pino from "pino";
import { API } from "../../dist/src/admin-api/routes.js";
import { startDaemon } from "../../dist/src/daemon/daemon.js";
import { resolveTopology, thisHost } from "../../dist/src/daemon/topology.js";
import { Config } from "../../dist/src/resources/config.js";
import { KINDS, pluralOf } from "../../dist/src/resources/kinds.js";
import { code, paragraphs, sentence } from "./markdown.js";

/** The daemon runs for a moment, on loopback and free ports. */
export async function readOpenApi() {
  const folder = mkdtempSync(join(tmpdir(), "bootsmith-docs-"));
  let daemon;
  try {
    const config = Config.parse({
      data: join(folder, "data"),
      assets: join(folder, "assets"),
      networks: [{ interface: "lo" }],
      ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0, nbd: 0 },
      admin: { listen: "127.0.0.1:0" },
    });
    const topology = resolveTopology(config.networks, thisHost(), []);
    daemon = await startDaemon({ config, topology, log: pino({ level: "silent" }) });
    return await (await fetch(`${daemon.adminUrl}/openapi.json`)).json();
  } finally {
    await daemon?.close();
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The least role that may call it. */
function roleOf({ security }) {
  if (security?.length === 0) return "no token";
  return ["viewer", "operator"].find((role) => security?.some((scheme) => role in scheme)) ?? "admin";
}

/** Their bodies have tables of their own. */
const BODIES_APART = ["putInventory", ...KINDS.map((kind) => `put${kind}`)];

function inputLine(name, schema, isRequired, operationId) {
  const notes = [
    isRequired && "required",
    schema.enum?.map(code).join(", "),
    schema.maximum < Number.MAX_SAFE_INTEGER && `up to ${schema.maximum}`,
    ["string", "number"].includes(typeof schema.default) && `default ${schema.default}`,
  ].filter(Boolean);
  const term = code(name) + (notes.length > 0 ? ` (${notes.join("; ")})` : "");
  return `${term}: ${sentence(schema.description, `${name} of ${operationId}`)}`;
}

/** A line for each parameter of its query, and for each field of its body. */
function inputsOf({ operationId, parameters = [], requestBody }) {
  const body = BODIES_APART.includes(operationId) ? undefined : requestBody?.content["application/json"].schema;
  const { properties = {}, required = [] } = body ?? {};
  const query = parameters.filter((parameter) => parameter.in === "query");
  return [
    ...query.map(({ name, schema, description }) =>
      inputLine(`?${name}`, { ...schema, description }, false, operationId),
    ),
    ...Object.entries(properties).map(([name, schema]) =>
      inputLine(name, schema, required.includes(name), operationId),
    ),
  ];
}

function entry(route, roles, { summary, description }, inputs) {
  const text = [sentence(summary, route), description].filter(Boolean).join(" ");
  return [`- ${code(route)} (${roles}): ${text}`, ...inputs.map((input) => `  - ${input}`)].join("\n");
}

/** One entry for the same operation on each kind, which names the kinds that differ from the first. */
function entryForKinds(operations) {
  const [first] = operations;
  const pluralsOf = (some) => some.map(({ kind }) => pluralOf(kind)).join(" and ");
  const lower = operations.filter((operation) => roleOf(operation) !== roleOf(first));
  const roles = roleOf(first) + (lower.length > 0 ? `, or ${roleOf(lower[0])} for ${pluralsOf(lower)}` : "");
  const inputs = [...new Set(operations.flatMap(inputsOf))].map((input) => {
    const takers = operations.filter((operation) => inputsOf(operation).includes(input));
    return takers.length < operations.length ? `For ${pluralsOf(takers)}, ${input}` : input;
  });
  const summary = first.summary.replace(pluralOf(first.kind), "resources").replace(first.kind, "resource");
  return entry(first.route.replace(pluralOf(first.kind), "KINDS"), roles, { ...first, summary }, inputs);
}

const KIND_OPERATIONS = ["listKINDs", "getKIND", "putKIND", "deleteKIND"];

const HEADINGS = { machines: "Machines", installs: "Installs", claims: "Claims", team: "Tokens and the audit trail" };

export function routeList({ paths }) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      route: `${method.toUpperCase()} ${path.replace(API, "").replace(/\{(\w+)\}/g, (_, name) => name.toUpperCase())}`,
    })),
  );
  const byId = new Map(operations.map((operation) => [operation.operationId, operation]));
  const idsOf = (pattern) =>
    KINDS.map((kind) => [kind, pattern.replace("KIND", kind)]).filter(([, id]) => byId.has(id));
  const forKinds = KIND_OPERATIONS.map((pattern) => idsOf(pattern).map(([kind, id]) => ({ ...byId.get(id), kind })));
  const others = operations.filter(
    ({ operationId }) => !forKinds.flat().some((one) => one.operationId === operationId),
  );
  const listUnder = (heading) =>
    others
      .filter(({ tags = [] }) => HEADINGS[tags[0]] === heading)
      .map((operation) => entry(operation.route, roleOf(operation), operation, inputsOf(operation)))
      .join("\n");
  return paragraphs(
    "### Resources",
    `KINDS is one of ${KINDS.map((kind) => code(pluralOf(kind))).join(", ")}.`,
    forKinds.map(entryForKinds).join("\n"),
    ...Object.values(HEADINGS).flatMap((heading) => [`### ${heading}`, listUnder(heading)]),
    "### The site and the daemon",
    listUnder(undefined),
  );
}
