import type { z } from "zod";
import { decode, locateProblems, readDocuments, type Source } from "../documents/documents.js";
import { check, Refusal, type Problem } from "../documents/problems.js";

export const BODY_TYPES = ["application/json", "application/yaml"];

export function sourcesOf(body: unknown, what = "resource"): Source[] {
  const problems: Problem[] = [];
  const sources = Buffer.isBuffer(body) ? readDocuments(decode(body), undefined, problems) : [];
  if (problems.length > 0) throw Refusal.of(problems);
  if (sources.length === 0) throw new Refusal("invalid", `the body holds no ${what}`);
  return sources;
}

/** For a body that is one document, and not a resource. */
export function parseBody<T>(schema: z.ZodType<T>, body: unknown): T {
  const sources = sourcesOf(body, "JSON or YAML");
  if (sources.length > 1) throw new Refusal("invalid", "the body must be one map of fields");
  const problems: Problem[] = [];
  const value = check(schema, sources[0]?.value, problems, { document: 0 });
  if (value === undefined) throw Refusal.of(locateProblems(problems, sources));
  return value;
}
