import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import t from "tap";
import tftp from "tftp";
import { contentOf } from "../../src/assets/content.js";
import { Sender } from "../../src/tftp/sender.js";
import { abort, ack, noise, rawClient, request, serve, streamed } from "./wire.js";
import { folderWith } from "../support/folder.js";
import { replacePerformanceNow } from "../support/performance-now.js";

const FAILED = "ERROR 0 The server failed to send the file: see its log";
const raise = (message) => {
  throw new Error(message);
};

/** Serves one content under every name but "missing", and writes down each call that the server makes. */
async function site(t, content, overrides = {}, options = {}) {
  const calls = [];
  const events = new EventEmitter();
  const note = (call) => {
    calls.push(call);
    events.emit("call");
  };
  const resolve = async ({ name, address }) => {
    note(`resolve ${name} for ${address}`);
    if (name === "missing") return { kind: "missing", reason: "No such file" };
    return {
      kind: "content",
      content: { ...content, close: async () => note("close") },
      starting: async () => note("starting"),
      finished: (whole) => note(`finished ${whole}`),
      ...overrides,
    };
  };
  const until = async (call) => {
    while (!calls.includes(call)) await once(events, "call");
  };
  const served = await serve(t, resolve, options);
  return { ...served, calls, until, client: await rawClient(t, served.port) };
}

function get(port, options = {}) {
  return new Promise((resolve, reject) => {
    const chunks = [];
    tftp
      .createClient({ host: "127.0.0.1", port, ...options })
      .createGetStream("file")
      .on("data", (chunk) => chunks.push(chunk))
      .on("end", () => resolve(Buffer.concat(chunks)))
      .on("error", reject);
  });
}

const senders = { "event loop": new Sender(Infinity), thread: new Sender(1) };

function testBothWays(name, body) {
  for (const [where, sender] of Object.entries(senders)) {
    t.test(`${name} (${where})`, (t) => {
      t.context = { sender };
      return body(t);
    });
  }
}

/** A promise, and the function that fulfils it. */
function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

testBothWays("an independent client gets files of every shape", async (t) => {
  for (const size of [0, 1, 1467, 1468, 4 * 1468, 89 * 1468, 400_000]) {
    const file = noise(size);
    for (const content of [contentOf(file), streamed(file)]) {
      const { port, calls, until } = await site(t, content);
      const copies = await Promise.all([get(port), get(port, { windowSize: 1, blockSize: 512 })]);
      t.ok(
        copies.every((copy) => file.equals(copy as Buffer)),
        `${size} bytes`,
      );
      await until("finished true");
      t.notOk(calls.includes("finished false"));
    }
  }
});

t.test("UEFI's size probe is no fault and no boot, and its next request is served at once", async (t) => {
  const { client, calls, until, faults, port } = await site(t, contentOf(noise(2000)));
  const asking = request("\\a.efi\xff", { tsize: 0, blksize: 9000, windowsize: 4 });
  t.equal(await client.ask(asking), "OACK tsize 2000 blksize 1468 windowsize 4");
  t.not(client.tid, port);
  await Promise.all([client.send(abort(8)), client.send(asking, port)]);
  t.equal(await client.next(), "OACK tsize 2000 blksize 1468 windowsize 4");
  t.equal(await client.ack(0), "DATA 1 (1468)");
  t.equal(await client.next(), "DATA 2 (532)");
  await client.send(ack(2));
  await until("finished true");
  const resolve = "resolve a.efi for 127.0.0.1";
  t.strictSame(calls, [resolve, "close", resolve, "starting", "close", "finished true"]);
  t.strictSame(faults(), []);
});

testBothWays("the same request is served at once after its transfer has ended", async (t) => {
  const { client, port } = await site(t, contentOf(noise(2000)));
  const asking = request("a", { timeout: 30 });
  t.equal(await client.ask(asking), "OACK timeout 30");
  for (let round = 0; round < 20; round++) {
    await Promise.all([client.send(abort(8)), client.send(asking, port)]);
    t.equal(await client.next(), "OACK timeout 30");
  }
});

t.test("a large file goes on leaving while the event loop is busy", async (t) => {
  const file = noise(3_000_000);
  const { port, until } = await site(t, contentOf(file));
  const copy = join(folderWith(t), "copy");
  const fetch = `require("tftp").createClient({ host: "127.0.0.1", port: ${port}, windowSize: 1 }).get("a", process.argv[1], () => {})`;
  const ended = once(spawn(process.execPath, ["--eval", fetch, copy], { cwd: import.meta.dirname }), "exit");
  await until("starting");
  await setImmediate();
  const size = () => statSync(copy, { throwIfNoEntry: false })?.size;
  for (const end = Date.now() + 20_000; size() !== file.length && Date.now() < end;);
  t.ok(file.equals(readFileSync(copy)));
  await Promise.all([ended, until("finished true")]);
});

t.test("what can't be served is refused with its reason, and is no fault", async (t) => {
  const { client, faults } = await site(t, streamed(Buffer.alloc(0), 2 ** 21 + 1));
  t.equal(await client.ask(request("missing")), "ERROR 1 No such file");
  t.equal(await client.ask(request("a", {}, "octet", 2)), "ERROR 2 This server is read-only");
  t.equal(await client.ask(request("a", {}, "mail")), "ERROR 4 The mode must be octet or netascii");
  t.equal(await client.ask(Buffer.from("\0\x01name")), "ERROR 4 A request needs a file name and a mode");
  t.equal(await client.ask(request("a".repeat(3000))), "ERROR 4 A request may have at most 2048 bytes");
  t.equal(await client.ask(ack(1)), "ERROR 5 Unknown transfer ID");
  t.match(await client.ask(request("a", {}, "netascii")), /^ERROR 2 .* use octet \(binary\) mode$/);
  t.strictSame(faults(), []);
});

testBothWays("junk, errors and a socket's own errors get no answer and do no harm", async (t) => {
  const { client, socket, port } = await site(t, contentOf(noise(600)));
  const junk = [Buffer.alloc(0), Buffer.of(0), Buffer.of(0, 4, 0), noise(60_000)];
  for (const datagram of [...junk, abort(0)]) await client.send(datagram, port);
  socket.emit("error", new Error("recvmsg ENOMEM"));
  t.equal(await client.ask(request("a")), "DATA 1 (512)");
  for (const datagram of junk) await client.send(datagram);
  t.equal(await client.ack(1), "DATA 2 (88)");
  await client.send(Buffer.of(0, 3, 0, 1));
  t.equal(await client.next(), "ERROR 4 A download takes only acknowledgements");
});

t.test("netascii is translated, and tsize counts the translation", async (t) => {
  const { client } = await site(t, streamed(Buffer.from("a\nb\rc")));
  t.equal(await client.ask(request("a", { tsize: 0 }, "NETASCII")), "OACK tsize 7");
  const [[packet]] = await Promise.all([once(client.socket, "message"), client.ack(0)]);
  t.equal(packet.toString("latin1", 4), "a\r\nb\r\0c");
});

testBothWays("a repeated request or ACK, or a stranger's packet, changes nothing", async (t) => {
  const { client, port, calls } = await site(t, contentOf(noise(1100)));
  const asking = request("a", { timeout: 30 });
  await client.send(asking, port);
  t.equal(await client.ask(asking), "OACK timeout 30");
  t.equal(await client.ack(0), "DATA 1 (512)");
  await client.send(asking, port);
  await client.send(ack(0));
  const stranger = await rawClient(t, port);
  await stranger.send(abort(0), client.tid);
  t.equal(await client.ack(1), "DATA 2 (512)");
  await client.send(ack(1));
  t.equal(await client.ack(2), "DATA 3 (76)");
  t.strictSame(calls, ["resolve a for 127.0.0.1", "starting"]);
});

testBothWays("another request from the same port ends the earlier transfer", async (t) => {
  const { client, calls } = await site(t, contentOf("short"));
  t.equal(await client.ask(request("a")), "DATA 1 (5)");
  t.equal(await client.ask(request("b", { tsize: 0 })), "OACK tsize 5");
  t.strictSame(calls.slice(1), ["starting", "close", "finished true", "resolve b for 127.0.0.1"]);
});

testBothWays("silence brings a block again, and ends the transfer if the client has gone", async (t) => {
  const [reset, gone] = [await site(t, contentOf(noise(2000))), await site(t, contentOf(noise(2000)))];
  await gone.client.ask(request("a"));
  gone.client.socket.close();

  await reset.client.ask(request("a"));
  t.equal(await reset.client.ack(1), "DATA 2 (512)");
  t.equal(await reset.client.next(), "DATA 2 (512)");
  t.equal(await reset.client.ask(request("a")), "DATA 1 (512)", "a ROM that was reset starts again");

  await gone.until("finished false");
  t.strictSame(gone.faults(), []);
});

testBothWays("transfers are capped, and one address can't hold them all", async (t) => {
  const { port, until, faults } = await site(t, contentOf("short"), {}, { maxTransfers: 4 });
  const clients = await Promise.all([1, 1, 1, 2, 3, 4].map((host) => rawClient(t, port, `127.0.0.${host}`)));
  const asking = request("a", { timeout: 30 });
  const answers = [];
  for (const client of clients) answers.push(await client.ask(asking));
  t.strictSame(answers, [
    "OACK timeout 30",
    "OACK timeout 30",
    "ERROR 0 This client has its share of the limit of 4 TFTP transfers (limits.transfers)",
    "OACK timeout 30",
    "OACK timeout 30",
    "ERROR 0 The limit of 4 TFTP transfers is reached (limits.transfers)",
  ]);
  t.equal(faults().length, 1, "one warning stands for many refusals");
  await clients[0].send(abort(0));
  await until("close");
  t.equal(await clients[5].ask(asking), "OACK timeout 30");
});

t.test("a failing resolver is logged without the name, and frees its place", async (t) => {
  const { port, logs } = await serve(t, ({ name }) => raise(`no ${name}, no ${name.slice(4, 16)}`), {
    maxTransfers: 1,
  });
  for (const client of [await rawClient(t, port), await rawClient(t, port)]) {
    t.equal(await client.ask(request("run/s3cr3t-t0ken.cfg")), FAILED);
  }
  t.match(logs[0], { level: 50, reason: "no [name], no [name]" });
  t.notMatch(JSON.stringify(logs), "s3cr3t");
});

t.test("a kind of fault is logged once in ten seconds, and ten kinds at most", async (t) => {
  let now = 0;
  replacePerformanceNow(t, () => now);
  const { port, faults } = await serve(t, ({ name }) => {
    throw Object.assign(new Error(`try ${++now}`), { code: name });
  });
  const client = await rawClient(t, port);
  const logged = async (codes) => {
    for (const code of codes) await client.ask(request(code));
    return faults().length;
  };
  t.equal(await logged(["EIO", "EIO", "ENODEV", "EIO"]), 2);
  t.equal(await logged(Array.from({ length: 20 }, (_, n) => `E${n}`)), 10);
  now += 10_000;
  t.equal(await logged(["EIO", "EIO"]), 11);
});

testBothWays("no data leaves if `starting` fails", async (t) => {
  const { client, calls, until } = await site(t, contentOf("secret"), { starting: () => raise("no commit") });
  t.equal(await client.ask(request("a")), FAILED);
  await until("finished false");
  t.strictSame(calls.slice(1), ["close", "finished false"]);
});

testBothWays("`finished` waits for `starting`", async (t) => {
  const { open, opened } = gate();
  const { client, calls, until } = await site(t, contentOf("short"), { starting: () => opened });
  await client.ask(request("a", { tsize: 0 }));
  await client.send(ack(0));
  await client.send(abort(0));
  await until("close");
  t.strictSame(calls.slice(1), ["close"]);
  open();
  await until("finished false");
});

testBothWays("a throwing `finished` or `close` is only logged", async (t) => {
  const content = { ...contentOf("short"), close: () => raise("stuck") };
  const { port, server, faults } = await site(t, content, { content, finished: () => raise("late") });
  t.equal(String(await get(port)), "short");
  await server.close(60_000);
  t.match(faults(), [{ reason: "stuck" }, { reason: "late" }]);
});

t.test("a file that shrinks ends in an error, never in a short block", async (t) => {
  const { port, until } = await site(t, streamed(noise(300_000), 400_000));
  await t.rejects(get(port), /failed to send the file/);
  await until("finished false");
});

t.test("an address that can't be bound is logged", async (t) => {
  const logged = gate();
  const { client, port } = await site(t, contentOf(""), {}, { address: "::1", log: { error: logged.open } });
  await client.send(request("a"), port);
  t.match(await logged.opened, { reason: /^bind E/ });
});

testBothWays("closing lets a transfer finish, and takes no new one", async (t) => {
  const { client, server, port, calls } = await site(t, contentOf(noise(600)));
  await client.ask(request("a"));
  const closed = server.close(60_000);
  await client.send(request("b"), port);
  t.equal(await client.ack(1), "DATA 2 (88)");
  await client.send(ack(2));
  await closed;
  t.strictSame(calls.slice(1), ["starting", "close", "finished true"]);
});

testBothWays("closing cuts off what outlasts the grace", async (t) => {
  const { client, server, calls } = await site(t, contentOf(noise(600)));
  await client.ask(request("a"));
  await server.close(1);
  t.equal(await client.next(), "ERROR 0 The server is shutting down");
  t.strictSame(calls.slice(1), ["starting", "close", "finished false"]);
});

t.test("content that is found after the end is closed", async (t) => {
  const [asked, answer, closed] = [gate(), gate(), gate()];
  const { server, port } = await serve(t, () => {
    asked.open();
    return answer.opened;
  });
  await (await rawClient(t, port)).send(request("a"));
  await asked.opened;
  await server.close(0);
  answer.open({ kind: "content", content: { ...contentOf("late"), close: closed.open } });
  await t.resolves(closed.opened);
});
