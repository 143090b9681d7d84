import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, extname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { FastifyInstance } from "fastify";
import { unixText } from "../text/line-ends.js";

const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
const TYPES = new Map([
  [".js", "text/javascript"],
  [".css", "text/css"],
  [".svg", "image/svg+xml"],
]);

/** The files of lit-html that the dashboard loads, including those that its `repeat` directive needs. */
const LIT_FILES = ["lit-html.js", "directive.js", "directive-helpers.js", "directives/repeat.js"];

/** Each file's path, by its name under /dashboard. */
function listFiles(): Map<string, string> {
  const lit = dirname(dirname(createRequire(import.meta.url).resolve("lit-html")));
  const ours = [join(ROOT, "dashboard"), join(ROOT, "dist/dashboard")].flatMap((folder) =>
    readdirSync(folder, { recursive: true, encoding: "utf8" })
      .filter((name) => TYPES.has(extname(name)))
      .map((name) => [name, join(folder, name)] as const),
  );
  return new Map([...ours, ...LIT_FILES.map((name) => [`lit-html/${name}`, join(lit, name)] as const)]);
}

/** Nothing may come from elsewhere, and no script but ours may run, whatever a machine has managed to get on the page. */
function policyFor(page: string): string {
  const importMap = /<script type="importmap">(.*?)<\/script>/s.exec(page)?.[1] ?? "";
  const hash = createHash("sha256").update(importMap).digest("base64");
  return [
    "default-src 'none'",
    `script-src 'self' 'sha256-${hash}'`,
    ...["style-src", "img-src", "connect-src"].map((kind) => `${kind} 'self'`),
    ...["base-uri", "form-action", "frame-ancestors"].map((kind) => `${kind} 'none'`),
    "require-trusted-types-for 'script'",
    "trusted-types lit-html",
  ].join("; ");
}

/** The page holds no data, so it needs no token. It gets all that it shows from the API. */
export function addDashboard(app: FastifyInstance): void {
  const common = { "cache-control": "no-cache", "x-content-type-options": "nosniff", "referrer-policy": "no-referrer" };
  const hidden = { schema: { hide: true } };
  app.get("/", hidden, (_request, reply) => {
    const page = unixText(readFileSync(join(ROOT, "dashboard/index.html"), "utf8"));
    return reply
      .headers({ ...common, "content-security-policy": policyFor(page) })
      .type("text/html; charset=utf-8")
      .send(page);
  });
  let files: Map<string, string> | undefined;
  app.get<{ Params: { "*": string } }>("/dashboard/*", hidden, (request, reply) => {
    const path = (files ??= listFiles()).get(request.params["*"]);
    if (path === undefined) return reply.code(404).send({ message: "the dashboard has no such file", problems: [] });
    return reply
      .headers(common)
      .type(`${TYPES.get(extname(path)) ?? ""}; charset=utf-8`)
      .send(readFileSync(path));
  });
}
