import { z } from "zod";
import { Config } from "./config.js";
import { SCHEMAS } from "./kinds.js";

type Json = Record<string, unknown>;

const DRAFT = "http://json-schema.org/draft-07/schema#";

/** zod describes what a field is read as. An editor must also let through the other ways in which it may be written. */
function loosen({ zodSchema, jsonSchema }: { zodSchema: unknown; jsonSchema: Json }): void {
  if (!(zodSchema instanceof z.ZodPipe) || !(zodSchema.def.in instanceof z.ZodTransform)) return;
  const { description, default: usual, ...own } = jsonSchema;
  const { out } = zodSchema.def;
  const others =
    out instanceof z.ZodArray
      ? [own.items]
      : out instanceof z.ZodBoolean
        ? [{ enum: ["yes", "no", "on", "off"] }]
        : out instanceof z.ZodString
          ? [{ type: ["number", "boolean"] }]
          : out instanceof z.ZodObject && "spec" in out.shape
            ? [{ type: "string" }]
            : out instanceof z.ZodObject && "endpoints" in out.shape
              ? [{ type: ["array", "string"], items: { type: "string" } }]
              : [];
  if (others.length === 0) return;
  for (const key of Object.keys(own)) Reflect.deleteProperty(jsonSchema, key);
  Object.assign(jsonSchema, { anyOf: [own, ...others], description, default: usual });
}

function convert(schema: z.ZodType): Json & { properties: Record<string, Json>; required?: string[] } {
  const options = { target: "draft-7", io: "input", unrepresentable: "any", override: loosen } as const;
  const { $schema, ...json } = z.toJSONSchema(schema, options);
  return JSON.parse(JSON.stringify(json)) as ReturnType<typeof convert>;
}

/** The field that each kind requires, and those that can give it in a file. */
const ALTERNATIVES: Record<string, readonly string[] | undefined> = {
  Template: ["body", "bodyFile"],
  Secret: ["value", "valueFile", "valueEnv"],
};

/** The API refuses the fields that the commands read, such as `bodyFile`. A file may have them. */
function asInFile(kind: string, json: ReturnType<typeof convert>): Json {
  const fields = Object.entries(json.properties).map(([name, field]): [string, Json] => [
    name,
    field.not ? { type: "string", description: field.description } : field,
  ]);
  const alternatives = ALTERNATIVES[kind];
  return {
    ...json,
    properties: { ...Object.fromEntries(fields), status: { description: "Written by the daemon, and ignored here" } },
    required: json.required?.filter((name) => !alternatives?.includes(name)),
    ...(alternatives && { oneOf: alternatives.map((name) => ({ required: [name] })) }),
  };
}

function resources(): Json {
  const resource = {
    type: "object",
    required: ["kind", "name"],
    properties: { kind: { enum: Object.keys(SCHEMAS) } },
    allOf: Object.entries(SCHEMAS).map(([kind, schema]) => ({
      if: { required: ["kind"], properties: { kind: { const: kind } } },
      then: asInFile(kind, convert(schema)),
    })),
  };
  const one = { $ref: "#/definitions/resource" };
  return {
    title: "Bootsmith resources",
    definitions: { resource },
    if: { type: "array" },
    then: { items: one },
    else: one,
  };
}

/** For editors. They check a document's shape; references, matches and templates are left to `validate`. */
export const JSON_SCHEMAS = {
  resources: (): Json => ({ $schema: DRAFT, ...resources() }),
  config: (): Json => ({ $schema: DRAFT, title: "Bootsmith's config file", ...convert(Config) }),
};
