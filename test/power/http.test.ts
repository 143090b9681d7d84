import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import t from "tap";
import { digest } from "../../src/power/ways/authorization.js";
import { openPower } from "../../src/power/ways/index.js";
import { Power } from "../../src/resources/power.js";

const { signal } = new AbortController();
const password = 'a&b "c"/$&#ü';

async function plug(t, answer: (request, response) => unknown, settingsAt: (url: string) => object) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { method, url, headers } = request;
    requests.push({ method, url, headers, body: await text(request) });
    answer(request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close().closeAllConnections());
  const settings = settingsAt(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
  const power = openPower(Power.parse({ via: "http", passwordSecret: "plug", ...settings }), { password, macs: [] });
  return { power, requests };
}

t.test("a plug that speaks as Tasmota does is switched, and isn't switched on twice", async (t) => {
  const commands = [];
  let state = "OFF";
  const tasmota = (request, response) => {
    const query = new URL(request.url, "http://plug").searchParams;
    if (query.get("password") !== password)
      return response.end('{"WARNING":"Need user=<username>&password=<password>"}');
    const [, wanted] = query.get("cmnd").split(" ");
    if (wanted) commands.push((state = wanted.toUpperCase()));
    response.end(`{"POWER":"${state}"}`);
  };
  const at = (url: string, command: string) => ({ url: `${url}/cm?user=admin&password=$PASSWORD&cmnd=${command}` });
  const { power } = await plug(t, tasmota, (url) => ({
    on: at(url, "Power On"),
    off: at(url, "Power%20Off"),
    status: { ...at(url, "Power"), whenOn: '"ON"' },
  }));
  t.equal(await power.status(signal), "off");
  await power.on(signal);
  await power.on(signal);
  t.equal(await power.status(signal), "on");
  await power.off(signal);
  t.strictSame(commands, ["ON", "OFF"]);

  const wrong = await plug(t, tasmota, (url) => ({ on: { url: `${url}/cm?password=x` } }));
  await t.rejects(wrong.power.on(signal), { kind: "credentials" });
  t.equal(await wrong.power.status(signal), "unknown");
  t.equal(wrong.power.off, undefined);
});

t.test("the password stays one value in JSON, a form and a header", async (t) => {
  const { power, requests } = await plug(
    t,
    (_, response) => response.end(),
    (url) => ({
      on: { url, method: "patch", body: '{"key":"$PASSWORD"}' },
      off: { url, body: "port=3&key=$PASSWORD", headers: { Authorization: "Bearer $PASSWORD" } },
    }),
  );
  await power.on(signal);
  await power.off(signal);
  t.has(requests, [
    { method: "PATCH", headers: { "content-type": "application/json" } },
    { method: "POST", headers: { "content-type": "application/x-www-form-urlencoded" } },
  ]);
  t.strictSame(JSON.parse(requests[0].body), { key: password });
  t.strictSame(Object.fromEntries(new URLSearchParams(requests[1].body)), { port: "3", key: password });
  t.match(requests[1].headers.authorization, 'Bearer a&b "c"/$&#');
});

t.test("a user logs in as the device asks, once", async (t) => {
  for (const [challenge, answer] of [
    ['Basic realm="plug"', `Basic ${Buffer.from(`admin:${password}`).toString("base64")}`],
    [
      'Digest qop="auth", realm="shelly", nonce="60dc59c6", algorithm=SHA-256',
      /^Digest username="admin", .*uri="\/on\?id=0"/,
    ],
  ]) {
    const refuse = (_, response) => response.writeHead(401, { "www-authenticate": challenge }).end();
    const { power, requests } = await plug(t, refuse, (url) => ({ user: "admin", on: { url: `${url}/on?id=0` } }));
    await t.rejects(power.on(signal), { kind: "credentials" });
    t.equal(requests.length, 2);
    t.equal(requests[0].headers.authorization, undefined);
    t.match(requests[1].headers.authorization, answer);
  }
});

t.test("digests are those of RFC 7616, 3.9.1", async (t) => {
  const request = { method: "GET", url: new URL("http://www.example.org/dir/index.html") };
  for (const [algorithm, response] of [
    ["MD5", "8ca523f5e9506fed4657c9700eebdbec"],
    ["SHA-256", "753927fa0e85d155564e2e272a28d1802ca10daf4496794697cf8db5856cb6c1"],
  ]) {
    const challenge = `Digest realm="http-auth@example.org", qop="auth, auth-int", algorithm=${algorithm}, nonce="7ypf/xlj9XXwfDPEoM4URrv/xwf94BcCAzFZH4GiTo0v", opaque="FQhe"`;
    const answer = digest(
      challenge,
      request,
      "Mufasa",
      "Circle of Life",
      "f2/wE4q74E6zIJEtWaHKaf5wv/H5QzzpXusqGemxURZJ",
    );
    t.match(answer, `response="${response}", opaque="FQhe"`);
  }
});

t.test("an error names the host and the cause, and nothing of the request or the answer", async (t) => {
  const cases = [
    [
      (request, response) => response.writeHead(404).end(request.url),
      "refused",
      "answered the `on` request with HTTP 404",
    ],
    [(_, response) => response.writeHead(503).end(), "unreachable", "answered the `on` request with HTTP 503"],
    [
      (_, response) => response.writeHead(302, { location: "/b" }).end(),
      "refused",
      ".*302, and redirects aren't followed",
    ],
    [(_, response) => response.end(Buffer.alloc(2 ** 21)), "unreachable", ".* over the limit of 1 MiB"],
    [(_, response) => response.destroy(), "unreachable", "gave no answer: ECONNRESET"],
  ] as const;
  for (const [answer, kind, reason] of cases) {
    const { power, requests } = await plug(t, answer, (url) => ({ on: { url: `${url}/$PASSWORD?key=$PASSWORD` } }));
    await t.rejects(power.on(signal), { kind, message: new RegExp(`^127\\.0\\.0\\.1:\\d+ ${reason}$`) });
    t.equal(requests.length, 1);
  }
  const patience = new AbortController();
  const trickle = (_, response) => response.write("a", () => setImmediate(() => patience.abort()));
  const { power } = await plug(t, trickle, (url) => ({ on: { url } }));
  await t.rejects(power.on(patience.signal), { kind: "unreachable", message: /didn't answer in time/ });
});
