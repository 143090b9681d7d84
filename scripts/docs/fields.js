// Tables of a zod schema's fields.
import { code, sentence, table } from "./markdown.js";

/** Looks through optionals, defaults and conversions, to the schema of what a user writes. */
export function unwrap(schema) {
  const { def } = schema;
  const wrapped = def.type === "pipe" ? (def.in.def.type === "transform" ? def.out : def.in) : def.innerType;
  const found = wrapped ? unwrap(wrapped) : { inner: schema, isOptional: false };
  return {
    inner: found.inner,
    description: schema.description ?? found.description,
    isOptional: found.isOptional || ["optional", "default", "prefault"].includes(def.type),
    checks: [...(def.checks ?? []), ...(found.checks ?? [])],
    fallback: def.defaultValue ?? found.fallback,
  };
}

/** The fields of a map, or of each item of a list or a record, and what joins their names to its own. */
function fieldsIn(inner) {
  const [item, joint] = { array: [inner.def.element, "[]."], record: [inner.def.valueType, ".NAME."] }[
    inner.def.type
  ] ?? [inner, "."];
  return { fields: Object.entries(unwrap(item).inner.def.shape ?? {}), joint };
}

const isDescribed = (schema) => unwrap(schema).description !== undefined;

function numberType({ minValue, maxValue }) {
  const [min, max] = [minValue, maxValue].map((limit) => limit.toLocaleString("en-US"));
  return maxValue < Number.MAX_SAFE_INTEGER ? `${min} to ${max}` : "number";
}

function listType(inner, checks) {
  const limit = checks.find((check) => check._zod.def.check === "max_length")?._zod.def.maximum;
  const { type: itemType } = unwrap(inner.element).inner.def;
  const type = ["enum", "object"].includes(itemType) ? typeOf(inner.element) : "map";
  return `list${limit ? `, up to ${limit.toLocaleString("en-US")}` : ""}${type === "map" ? "" : `, each ${type}`}`;
}

/** A map whose fields have no rows of their own names them here. */
function mapType({ shape }) {
  return Object.values(shape).some(isDescribed) ? "map" : `map of ${Object.keys(shape).map(code).join(", ")}`;
}

const TYPES = {
  string: (inner) => inner.meta()?.title ?? (inner.format === "datetime" ? "time" : "text"),
  // A field that the API refuses, because the commands read it.
  never: () => "text",
  boolean: () => "boolean",
  literal: ({ value }) => code(value),
  enum: ({ options }) => options.map(code).join(", "),
  number: numberType,
  array: listType,
  object: mapType,
  record: () => "map",
  union: ({ def }) => (def.discriminator ? "map" : def.options.map(typeOf).join(" or ")),
};

function typeOf(schema) {
  const { inner, checks } = unwrap(schema);
  return TYPES[inner.def.type](inner, checks);
}

/** Each field, followed by those inside it. A map that only groups described fields needs no row. */
function* rowsOf(fields, place, apart, prefix = "") {
  for (const [name, schema] of fields) {
    const { inner, description, isOptional, fallback } = unwrap(schema);
    const path = prefix + name;
    const { fields: inside, joint } = fieldsIn(inner);
    const isOpened = !apart.includes(name) && inside.some(([, field]) => isDescribed(field));
    const meaning = description || !isOpened ? sentence(description, `${path} of ${place}`) : undefined;
    if (meaning) yield { path, type: typeOf(schema), isOptional, fallback, meaning };
    if (isOpened) yield* rowsOf(inside, place, apart, path + joint);
  }
}

function defaultOf({ isOptional, fallback }) {
  if (!isOptional) return "required";
  if (typeof fallback !== "object") return fallback === undefined ? "" : code(fallback);
  return Object.keys(fallback).length > 0 ? code(JSON.stringify(fallback)) : "";
}

const fieldsOf = (schema, omit) => fieldsIn(unwrap(schema).inner).fields.filter(([name]) => !omit.includes(name));

/** For what users write. The fields in `omit` are left out, and so is what is inside those in `apart`. */
export function fieldTable(schema, place, { omit = [], apart = [] } = {}) {
  return table(
    ["Field", "Type", "Default", "Meaning"],
    Array.from(rowsOf(fieldsOf(schema, omit), place, apart), (row) => [
      code(row.path),
      row.type,
      defaultOf(row),
      row.meaning,
    ]),
  );
}

/** For what the daemon writes, which has no defaults. */
export function statusTable(schema, place, { heading = "In `status`", omit = [], apart = [] }) {
  return table(
    [heading, "Type", "Meaning"],
    Array.from(rowsOf(fieldsOf(schema, omit), place, apart), (row) => [code(row.path), row.type, row.meaning]),
  );
}
