import { pipeline, Readable } from "node:stream";
import { createGzip } from "node:zlib";
import type { FastifyInstance } from "fastify";
import { z } from "zod";
import { exportText } from "../backup/export.js";
import { auditAlone } from "../fleet/apply/audit.js";
import { liftQuarantine } from "../fleet/apply/quarantine.js";
import { backupText } from "../backup/backup-file.js";
import { inQuarantine } from "../fleet/records/quarantine.js";
import { FORMAT } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { SCHEMAS } from "../resources/kinds.js";
import { Refusal } from "../documents/problems.js";
import { callerOf } from "./access.js";
import { FAILURES } from "./routes.js";

// The most backups and exports at once. Each holds a snapshot, which keeps the store from reusing space and takes one
// of its few readers.
const AT_ONCE = 4;

const Export = z.object({
  items: z.array(z.union(Object.values(SCHEMAS))),
  notes: z.array(z.string()).describe("What the items don't carry"),
});

export function addBackupRoutes(app: FastifyInstance, registry: Registry): void {
  const { db } = registry;
  const open = new Set<Readable>();
  app.addHook("preClose", async () => {
    await Promise.all(Array.from(open, (stream) => new Promise((closed) => stream.once("close", closed).destroy())));
  });

  function streamOf(pieces: AsyncIterable<string>): Readable {
    if (open.size >= AT_ONCE)
      throw new Refusal("conflict", `that is over the limit of ${AT_ONCE} backups and exports at once`);
    const stream = Readable.from(pieces, { objectMode: false });
    open.add(stream);
    return stream.once("close", () => open.delete(stream));
  }

  const backup = {
    operationId: "backup",
    summary: "Everything in the store, secrets included, as of one commit",
    response: { 200: { content: { "application/gzip": { schema: z.file() } } }, ...FAILURES },
  };
  app.get("/backup", { schema: backup, exposeHeadRoute: false }, async (request, reply) => {
    await auditAlone(registry, callerOf(request), { action: "backup" });
    const about = { format: FORMAT, version: app.swagger().info.version, time: new Date().toISOString() };
    const text = streamOf(backupText(about, db.snapshot()));
    return reply.type("application/gzip").send(pipeline(text, createGzip(), () => undefined));
  });

  const schema = {
    operationId: "export",
    summary: "Resources that rebuild the site without reinstalling anything, as of one commit",
    response: { 200: Export, ...FAILURES },
  };
  app.get("/export", { schema, exposeHeadRoute: false }, async (request, reply) => {
    if (inQuarantine(db))
      throw new Refusal(
        "conflict",
        "the site is in quarantine, so an export may leave out systems: `bootsmith unquarantine` comes first",
      );
    await auditAlone(registry, callerOf(request), { action: "export", class: "read" });
    return reply.type("application/json").send(streamOf(exportText(registry)));
  });

  const lift = {
    operationId: "unquarantine",
    summary: "End the quarantine that follows a restore",
    response: { 200: z.object({ warnings: z.array(z.string()) }), ...FAILURES },
  };
  app.delete("/quarantine", { schema: lift }, (request) => liftQuarantine(registry, callerOf(request)));
}
