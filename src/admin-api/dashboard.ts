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

function filesIn(folder: string): [name: string, path: string][] {
  return readdirSync(join(ROOT, folder)).flatMap((name) =>
    TYPES.has(extname(name)) ? [[name, join(ROOT, folder, name)]] : [],
  );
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
  const lit = dirname(dirname(createRequire(import.meta.url).resolve("lit-html")));
  const files = [
    ...filesIn("dashboard"),
    ...filesIn("dist/dashboard"),
    ["lit-html.js", join(lit, "lit-html.js")],
  ] as const;
  for (const [name, path] of files)
    app.get(`/dashboard/${name}`, hidden, (_request, reply) =>
      reply
        .headers(common)
        .type(`${TYPES.get(extname(name)) ?? ""}; charset=utf-8`)
        .send(readFileSync(path)),
    );
}
