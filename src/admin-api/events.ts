import type { ServerResponse } from "node:http";
import type { FastifyInstance } from "fastify";
import type { ZodTypeProvider } from "fastify-type-provider-zod";
import { z } from "zod";
import type { Registry } from "../fleet/registry.js";
import { Event } from "../resources/event-types.js";
import { shownTo } from "./access.js";
import { FAILURES, flag } from "./routes.js";

const MAX_READERS = 100;
/** A reader that falls this far behind is cut off. */
const MAX_BACKLOG_BYTES = 8 * 2 ** 20;

export function addEventRoutes(app: FastifyInstance, { events }: Registry): void {
  const readers = new Set<ServerResponse>();
  app.addHook("preClose", (done) => {
    for (const reader of readers) reader.end();
    done();
  });
  const querystring = z.strictObject({
    after: z.coerce.number().int().optional().describe("First send the kept events with a higher id"),
    follow: flag("False ends the stream after those. Default: true"),
  });
  const stream = {
    description: "Each `data:` line holds one event",
    content: { "text/event-stream": { schema: Event } },
  };
  const schema = {
    operationId: "followEvents",
    summary: "Follow events, as server-sent events",
    querystring,
    response: { 200: stream, 429: FAILURES["4xx"], ...FAILURES },
  };
  app.withTypeProvider<ZodTypeProvider>().get("/events", { schema, exposeHeadRoute: false }, (request, reply) => {
    const { query, headers } = request;
    if (readers.size >= MAX_READERS) {
      void reply.code(429).send({ message: `the limit of ${MAX_READERS} event readers is reached`, problems: [] });
      return;
    }
    const { raw } = reply.hijack();
    raw.writeHead(200, { "content-type": "text/event-stream", "cache-control": "no-store" }).flushHeaders();
    const send = (event: Event): void => {
      if (raw.writableLength > MAX_BACKLOG_BYTES) raw.destroy();
      else if (!raw.writableEnded) raw.write(`id: ${event.id}\ndata: ${JSON.stringify(shownTo(request, event))}\n\n`);
    };
    const after = Number(headers["last-event-id"] ?? query.after);
    for (const event of events.recent()) if (event.id > after) send(event);
    if (query.follow === false) return void raw.end();
    const stop = events.listen(send);
    readers.add(raw);
    raw.on("close", () => {
      stop();
      readers.delete(raw);
    });
  });
}
