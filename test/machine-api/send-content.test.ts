import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { request as httpRequest } from "node:http";
import { connect } from "node:net";
import { buffer } from "node:stream/consumers";
import Fastify from "fastify";
import t from "tap";
import { contentOf } from "../../src/assets/content.js";
import { sendContent } from "../../src/machine-api/send-content.js";

const modified = new Date("2024-05-06T07:08:09.500Z");
const lastModified = "Mon, 06 May 2024 07:08:09 GMT";
const digits = contentOf("0123456789", modified);
const onDisk = (content) => ({ ...content, bytes: undefined });

async function site(t, content, options = {}) {
  const app = Fastify({ forceCloseConnections: true });
  const results = [];
  const counts = { closed: 0 };
  app.route({
    method: ["GET", "HEAD"],
    url: "/",
    handler: async (request, reply) => {
      reply.header("cache-control", "no-cache");
      results.push(sendContent(request, reply, { ...content, close: async () => counts.closed++ }, options));
      await results.at(-1);
    },
  });
  const url = await app.listen({ host: "127.0.0.1", port: 0 });
  t.teardown(() => app.close());

  const start = async (headers = {}, method = "GET") =>
    (await once(httpRequest(url, { method, headers }).end(), "response"))[0];
  const ask = async (headers = {}, method = "GET") => {
    const response = await start(headers, method);
    const body = await buffer(response);
    const { date, connection, "keep-alive": keepAlive, ...rest } = response.headers;
    t.ok(date && connection && keepAlive, "the connection can be used again");
    return { status: response.statusCode, headers: rest, body, sent: await results.at(-1) };
  };
  return { app, port: Number(new URL(url).port), start, ask, results, counts };
}

t.test("GET and HEAD have the same headers, and only GET counts as sent", async (t) => {
  const { ask, counts } = await site(t, digits);
  const headers = {
    "accept-ranges": "bytes",
    "cache-control": "no-cache",
    "content-length": "10",
    "content-type": "application/octet-stream",
    etag: `"a-${modified.getTime().toString(16)}"`,
    "last-modified": lastModified,
    "x-content-type-options": "nosniff",
  };
  t.strictSame(await ask(), { status: 200, headers, body: digits.bytes, sent: true });
  t.strictSame(await ask({ range: "bytes=2-" }, "HEAD"), { status: 200, headers, body: Buffer.alloc(0), sent: false });
  t.equal(counts.closed, 2);
});

t.test("generated content has its own type and no validators", async (t) => {
  const { ask, app, results } = await site(t, contentOf("#!ipxe"), { type: "text/plain" });
  const { status, headers } = await ask({ "if-modified-since": lastModified, range: "bytes=1-", "if-range": '"x"' });
  t.strictSame([status, headers["content-type"], headers.etag], [200, "text/plain", undefined]);
  t.equal((await app.inject("/")).body, "#!ipxe");
  t.equal(await results.at(-1), true, "also when the request is injected");
});

t.test("ranges", async (t) => {
  const whole = [200, undefined, "0123456789", true];
  const expectations = {
    "bytes=2-4": [206, "bytes 2-4/10", "234", false],
    "bytes=0-": [206, "bytes 0-9/10", "0123456789", true],
    "bytes=6-": [206, "bytes 6-9/10", "6789", true],
    "bytes=6-99": [206, "bytes 6-9/10", "6789", true],
    "bytes=-2": [206, "bytes 8-9/10", "89", false],
    "bytes=10-": [416, "bytes */10", "", false],
    "bytes=-0": [416, "bytes */10", "", false],
    "bytes=-99": whole,
    "bytes=0-1,4-5": whole,
    "bytes=x-y": whole,
    "lines=1-2": whole,
  };
  for (const content of [digits, onDisk(digits)]) {
    const { ask, counts } = await site(t, content);
    for (const [range, expected] of Object.entries(expectations)) {
      const { status, headers, body, sent } = await ask({ range });
      t.strictSame([status, headers["content-range"], String(body), sent], expected, range);
      t.equal(headers["content-length"], String(body.length));
    }
    t.equal(counts.closed, Object.keys(expectations).length);
  }
});

t.test("conditions", async (t) => {
  const { ask } = await site(t, digits);
  const { etag } = (await ask()).headers;
  const outcome = async (headers) => ask(headers).then(({ status, sent }) => [status, sent]);
  t.strictSame(await outcome({ "if-none-match": `"x", W/${etag}` }), [304, false]);
  t.strictSame(await outcome({ "if-modified-since": lastModified }), [304, false]);
  t.strictSame(await outcome({ "if-modified-since": "Tue, 07 May 2024 00:00:00 GMT" }), [200, true]);
  t.strictSame(await outcome({ "if-modified-since": lastModified, "if-none-match": '"x"' }), [200, true]);
  t.strictSame(await outcome({ range: "bytes=5-", "if-range": etag }), [206, true]);
  t.strictSame(await outcome({ range: "bytes=5-", "if-range": lastModified }), [206, true]);
  t.strictSame(await outcome({ range: "bytes=5-", "if-range": `W/${etag}` }), [200, true]);
});

t.test("empty and large contents arrive intact", async (t) => {
  for (const file of [Buffer.alloc(0), randomBytes(9 * 2 ** 20 + 5)]) {
    for (const content of [contentOf(file), onDisk(contentOf(file))]) {
      const { body, sent } = await (await site(t, content)).ask();
      t.strictSame([body.equals(file), sent], [true, true]);
    }
  }
});

t.test("a client that goes away wasn't sent the content, and the rest isn't read", async (t) => {
  let read = 0;
  const endless = { size: 2 ** 40, read: async (target) => ((read += target.length), target.fill(0).length) };
  for (const content of [endless, contentOf(Buffer.alloc(2 ** 26))]) {
    const { start, results, counts } = await site(t, content);
    (await start()).destroy();
    t.strictSame([await results[0], counts.closed], [false, 1]);
  }
  t.ok(read < 2 ** 26, "no more than the sockets hold");
});

t.test("pipelined requests are let go when their connection breaks", async (t) => {
  const large = contentOf(Buffer.alloc(2 ** 26));
  for (const content of [large, onDisk(large)]) {
    const { port, results, counts } = await site(t, content);
    const socket = connect(port, "127.0.0.1");
    socket.write("GET / HTTP/1.1\r\nHost: a\r\n\r\n".repeat(3));
    await once(socket, "readable");
    socket.destroy();
    t.strictSame([await Promise.all(results), counts.closed], [[false, false, false], 3]);
  }
});

t.test("a file that shrinks or can't be read breaks the connection", async (t) => {
  const shrunk = { ...onDisk(contentOf(Buffer.alloc(2 ** 20 + 5))), size: 2 ** 21 };
  for (const content of [shrunk, { size: 5, read: () => Promise.reject(new Error("EIO")) }]) {
    const { ask, results, counts } = await site(t, content);
    await t.rejects(ask(), { code: "ECONNRESET" });
    t.strictSame([await results[0], counts.closed], [false, 1]);
  }
});
