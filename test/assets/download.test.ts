import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import t from "tap";
import { download, downloadInto, WrongFile } from "../../src/assets/download.js";
import { PartialFile } from "../../src/assets/partial-file.js";
import { fetchDocument, mirrored } from "../../src/assets/request.js";
import { tableOf } from "../../src/cli/client/tables.js";
import { Config } from "../../src/resources/config.js";
import { Asset } from "../../src/resources/kinds.js";
import { eventually, INSTALL_ALL, serve } from "../support/daemon.js";
import { folderWith } from "../support/folder.js";

const BODY = "0123456789".repeat(1000);
const HALF = BODY.length / 2;
const PATH = "os/vmlinuz";
const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const assetAt = (url, fields = {}) => ({ kind: "Asset", name: "k", url, sha256: sha256(BODY), path: PATH, ...fields });

function whole({ headers }, response, body = BODY, etag = '"1"') {
  const from = headers["if-range"] === etag ? parseInt(headers.range.slice(6)) : 0;
  if (from >= body.length) return response.writeHead(416).end();
  if (from > 0) response.setHeader("content-range", `bytes ${from}-${body.length - 1}/${body.length}`);
  response.writeHead(from > 0 ? 206 : 200, { etag, "content-length": body.length - from }).end(body.slice(from));
}

/** Sends half of the file, and leaves the connection open. */
const half = (_request, response, headers: object = { etag: '"1"' }) =>
  response.writeHead(200, { ...headers, "content-length": BODY.length }).write(BODY.slice(0, HALF));

/** A web server that gives each request the next answer, and the last one from then on. */
async function origin(t, ...answers) {
  const requests = [];
  const server = createServer((request, response) => {
    const seen = { url: request.url, headers: request.headers, response, closed: false };
    response.on("close", () => (seen.closed = true));
    answers[Math.min(requests.push(seen), answers.length) - 1](request, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => server.close().closeAllConnections());
  const host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { server, host, url: `http://${host}/file`, requests };
}

/** Single attempts, without a daemon. `cut` is one whose connection is dropped halfway. */
function attempts(t, web, url = web.url) {
  const root = folderWith(t);
  const asset = Asset.parse(assetAt(url));
  const attempt = (options = {}) =>
    download(asset, new PartialFile(root, asset), {
      signal: new AbortController().signal,
      mirrors: {},
      stallMs: 20_000,
      report: () => undefined,
      ...options,
    });
  const report = ({ bytes }) => bytes === HALF && web.requests.at(-1).response.destroy();
  const cut = () => t.rejects(attempt({ report }), /dropped after 5000 bytes/);
  return { root, attempt, cut, file: () => readFileSync(join(root, PATH), "utf8") };
}

const reaches = (site, wanted, name = "k") =>
  eventually(async () => {
    const { status } = await site.get(`assets/${name}`);
    return Object.entries(wanted).every(([key, value]) => status[key] === value) && status;
  });
const served = async (site, path = PATH) => [(await site.http(`/assets/${path}`)).status, await site.tftp(path)];
const WITHHELD = [404, undefined];
const dotfiles = (site) => readdirSync(join(site.config.assets, "os")).filter((name) => name.startsWith("."));

t.test("a dropped download goes on only from bytes of the same version", async (t) => {
  const date = "Wed, 01 Jan 2025 00:00:00 GMT";
  for (const [title, first, expected] of [
    ["an ETag", { etag: '"1"' }, ["bytes=5000-", '"1"']],
    ["an ETag that has changed", { etag: '"0"' }, ["bytes=5000-", '"0"']],
    ["a weak ETag and a date", { etag: 'W/"1"', "last-modified": date }, ["bytes=5000-", date]],
    ["no validator", {}, [undefined, undefined]],
  ] as const) {
    const web = await origin(t, (request, response) => half(request, response, first), whole);
    const { root, attempt, cut, file } = attempts(t, web);
    await cut();
    t.notOk(existsSync(join(root, PATH)));
    await attempt();
    const { headers } = web.requests[1];
    t.strictSame([headers.range, headers["if-range"]], expected, title);
    t.equal(file(), BODY);
    t.strictSame(readdirSync(join(root, "os")), ["vmlinuz"]);
  }
});

t.test("a resumption that goes wrong starts over", async (t) => {
  for (const [answer, error] of [
    [(_, response) => response.writeHead(206, { "content-range": "bytes 1-1/10000" }).end("1"), /another part/],
    [(_, response) => response.writeHead(416).end(), /5000 bytes that came have sha256/],
    [(request, response) => whole(request, response, "x".repeat(BODY.length)), /10000 bytes that came/],
  ] as const) {
    const web = await origin(t, half, answer, whole);
    const { attempt, cut, file } = attempts(t, web);
    await cut();
    const failure = await attempt().catch((thrown) => thrown);
    t.match(failure.message, error);
    t.notOk(failure instanceof WrongFile);
    await attempt();
    t.strictSame([web.requests[2].headers.range, file()], [undefined, BODY]);
  }
});

t.test("a silent server times out, before its answer or within it", async (t) => {
  for (const answer of [() => undefined, half])
    await t.rejects(attempts(t, await origin(t, answer)).attempt({ stallMs: 50 }), /nothing came for 0.05 s/);
});

t.test("redirects are followed, and a password goes only to its own origin", async (t) => {
  const to = (location) => (_, response) => response.writeHead(302, { location: location() }).end();
  const mirror = await origin(t, whole);
  const web = await origin(
    t,
    to(() => "/moved"),
    to(() => web.url),
    to(() => mirror.url),
  );
  const { attempt, file } = attempts(t, web, `http://user:p%40ss@${web.host}/`);
  await attempt();
  t.equal(file(), BODY);
  t.strictSame(
    [...web.requests, ...mirror.requests].map(({ headers }) => headers.authorization),
    [...Array(3).fill(`Basic ${btoa("user:p@ss")}`), undefined],
  );
  let hops = 0;
  for (const [location, error] of [
    [() => `/${++hops}`, /redirects more than 10 times/],
    [() => "/again", /redirects in a circle/],
    [() => "file:///none", /to no http or https URL/],
  ] as const)
    await t.rejects(attempts(t, await origin(t, to(location))).attempt(), error);
  t.equal(hops, 11);
});

t.test("a download goes through the environment's proxy, unless its host is exempt", async (t) => {
  const [web, proxy] = [await origin(t, whole), await origin(t, whole)];
  const tunnels = [];
  proxy.server.on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.end("HTTP/1.1 403 Forbidden\r\n\r\n");
  });
  const { env } = process;
  t.teardown(() => void (process.env = env));
  const through = `http://user:secret@${proxy.host}`;

  process.env = { HTTP_PROXY: through };
  await attempts(t, web).attempt();
  t.match(proxy.requests, [{ url: web.url, headers: { "proxy-authorization": `Basic ${btoa("user:secret")}` } }]);
  t.equal(web.requests.length, 0);

  process.env = { HTTPS_PROXY: through };
  await t.rejects(attempts(t, web, `https://${web.host}/file`).attempt(), /Proxy response \(403\)/);
  t.strictSame(tunnels, [web.host]);

  process.env = { HTTP_PROXY: through, NO_PROXY: "127.0.0.1" };
  await attempts(t, web).attempt();
  t.equal(web.requests.length, 1);
  t.equal(proxy.requests.length, 1);
});

t.test("a body that comes faster than it is written arrives whole, though its connection closes", async (t) => {
  const body = BODY.repeat(1000);
  const web = await origin(t, (request, response) => whole(request, response, body));
  const root = folderWith(t);
  const asset = Asset.parse(assetAt(web.url, { sha256: sha256(body) }));
  const options = { mirrors: {}, signal: new AbortController().signal, stallMs: 20_000, report: () => undefined };
  await download(asset, new PartialFile(root, asset), options);
  t.equal(sha256(readFileSync(join(root, PATH))), asset.sha256);
});

t.test("nothing is written where it can't be served, or doesn't fit", async (t) => {
  const web = await origin(t, (_, response) => response.writeHead(200, { "content-length": 2 ** 52 }).write("0"));
  const [linked, taken] = [attempts(t, web), attempts(t, web)];
  const outside = folderWith(t);
  symlinkSync(outside, join(linked.root, "os"));
  await t.rejects(linked.attempt(), /leaves the assets folder/);
  mkdirSync(join(taken.root, PATH), { recursive: true });
  await t.rejects(taken.attempt(), /is a folder/);
  t.strictSame([web.requests.length, readdirSync(outside)], [0, []]);
  await t.rejects(attempts(t, web).attempt(), /disk lacks \d+ MiB/);
});

t.test("a wrong file is withheld through a download and a restart, while its machine waits", async (t) => {
  const web = await origin(t, half, () => undefined);
  const site = await serve(t, { site: INSTALL_ALL });
  const file = join(site.config.assets, PATH);
  symlinkSync(file, join(site.config.assets, "alias"));
  t.strictSame(await served(site), [200, PATH]);

  await site.apply(assetAt(web.url));
  for (const name of [PATH, "os//vmlinuz", "alias"]) t.strictSame(await served(site, name), WITHHELD, name);
  t.strictSame(await reaches(site, { bytes: HALF }), { state: "Downloading", bytes: HALF, size: BODY.length });
  t.match(tableOf((await site.get("assets")).items), /^k +os\/vmlinuz +Downloading +5000 +10000 +-$/m);
  t.equal(dotfiles(site).length, 2);
  for (const name of dotfiles(site)) t.strictSame(await served(site, `os/${name}`), WITHHELD);
  const waiting = await site.netboot("52:54:00:ab:cd:ef");
  t.match(waiting.script, /waits: os\/vmlinuz/);

  await site.restart();
  t.strictSame(await served(site), WITHHELD);
  t.equal(readFileSync(file, "utf8"), PATH, "the old file is kept until there is a right one");
  const resumed = await eventually(() => web.requests[1]);
  t.equal(resumed.headers.range, "bytes=5000-");
  whole(resumed, resumed.response);
  t.strictSame(await reaches(site, { state: "Ready" }), { state: "Ready", bytes: 10_000, size: 10_000 });
  t.strictSame([await served(site), dotfiles(site)], [[200, BODY], []]);
  const [, kernel] = /^kernel (\S+)/m.exec((await site.http(waiting.file)).text);
  t.equal((await site.http(kernel)).text, BODY);
  t.match(site.events("asset-ready"), [{ msg: 'Asset "k": os/vmlinuz is verified, 10000 bytes' }]);
});

t.test("a right file isn't downloaded until it is spoilt, and outlives its Asset", async (t) => {
  const web = await origin(t, () => undefined);
  const site = await serve(t, { assets: { [PATH]: BODY }, site: JSON.stringify(assetAt(web.url)) });
  t.strictSame(await served(site), [200, BODY]);
  await reaches(site, { state: "Ready" });
  t.equal(web.requests.length, 0);

  writeFileSync(join(site.config.assets, PATH), BODY.replace("0", "1"));
  t.strictSame(await served(site), WITHHELD);
  const request = await eventually(() => web.requests[0]);
  whole(request, request.response);
  await reaches(site, { state: "Ready" });
  await site.api("DELETE", "assets/k");
  t.strictSame(await served(site), [200, BODY]);
});

t.test("a pin also holds for the file that its path links to", async (t) => {
  const web = await origin(t, () => undefined);
  const site = await serve(t);
  symlinkSync("os", join(site.config.assets, "current"));
  await site.apply(assetAt(web.url, { path: "current/vmlinuz" }));
  t.strictSame([await served(site), await served(site, "os/initrd.img")], [WITHHELD, [200, "os/initrd.img"]]);
});

t.test("failures are retried ever later, and no secret is logged", async (t) => {
  const busy = (_, response) => response.writeHead(503).end();
  const web = await origin(t, busy, busy, (request, response) => whole(request, response, "other"), whole);
  const site = await serve(t);
  rmSync(join(site.config.assets, PATH));
  await site.apply(assetAt(`http://user:secret@${web.host}/secret?key=secret`));
  for (const [why, seconds] of [
    ["the server answered 503 Service Unavailable", 1],
    ["the server answered 503 Service Unavailable", 2],
    [`the 5 bytes that came have sha256 ${sha256("other")}, not ${sha256(BODY)}`, 3600],
  ] as const) {
    const message = `${why}; the next try is after ${seconds} s`;
    await eventually(() => site.events("asset-failed").some(({ msg }) => msg.endsWith(message)));
    if (seconds === 3600) {
      t.match(await site.get("assets/k"), { status: { state: "Failed", bytes: 0, message } });
      t.strictSame([await served(site), dotfiles(site)], [WITHHELD, []]);
    }
    site.advance(seconds * 1000);
  }
  await reaches(site, { state: "Ready" });
  t.notMatch(JSON.stringify(site.logs), /secret/);
});

t.test("four download at once, and a change or deletion stops one", async (t) => {
  const web = await origin(t, half);
  const site = await serve(t);
  const named = (name, fields = {}) => assetAt(`${web.url}/${name}`, { name, path: `os/${name}`, ...fields });
  const names = ["a", "b", "c", "d"];
  await site.apply(names.map((name) => named(name)));
  for (const name of names) await reaches(site, { bytes: HALF }, name);
  await site.apply(named("e"));
  await reaches(site, { state: "Pending" }, "e");
  t.equal(web.requests.length, 4);

  const closed = (name) => eventually(() => web.requests.find(({ url }) => url.endsWith(`/${name}`)).closed);
  await site.api("DELETE", "assets/a");
  await closed("a");
  await reaches(site, { bytes: HALF }, "e");
  await site.apply([named("b", { path: "os/c" }), named("c", { path: "os/b" })]);
  await Promise.all(["b", "c"].map(closed));
  for (const name of ["b", "c"]) await reaches(site, { bytes: HALF }, name);
  t.notOk(
    web.requests.some(({ headers }) => headers.range),
    "no Asset goes on from another's bytes",
  );
  for (const name of ["b", "c", "d", "e"]) await site.api("DELETE", `assets/${name}`);
  t.ok(await eventually(() => dotfiles(site).length === 0));
});

t.test("an Asset that can't work is refused", async (t) => {
  const web = await origin(t, whole);
  const site = await serve(t, { site: JSON.stringify(assetAt(web.url)) });
  for (const [fields, message] of [
    [{ path: `./${PATH}` }, /Asset "other": path: os\/vmlinuz is also the file of Asset "k"/],
    [{ path: `${PATH}/x` }, /os\/vmlinuz is the file of Asset "k"/],
    [{ path: "os" }, /os is a folder, which holds the file of Asset "k"/],
    [{ path: "../x" }, /isn't a path under the assets folder/],
    [{ sha256: "abc" }, /must be 64 hex digits/],
    [{ url: `ftp://user:secret@${web.host}/` }, /must be an http or https URL/],
    [{ url: `http://user:secret%@${web.host}/` }, /percent-encoded/],
  ] as const) {
    const { status, body } = await site.api("POST", "apply", assetAt(web.url, { name: "other", path: "x", ...fields }));
    t.match([status, body.message], [400, message]);
    t.notMatch(body.message, /secret/);
  }
  t.match(await site.apply(await site.get("assets/k")), { results: [{ result: "unchanged" }] });
});

t.test("the longest mirror wins, and only for whole parts of a path", async (t) => {
  const { mirrors } = Config.parse({
    mirrors: { "HTTP://A.example:80/": "http://all", "http://a.example/os/": "https://m/x/" },
  });
  t.equal(mirrored("http://a.example/os/k?v=1", mirrors).href, "https://m/x/k?v=1");
  t.equal(mirrored("http://a.example/os-old/k", mirrors).href, "http://all/os-old/k");
  t.equal(mirrored("http://a.example.org/os/k", mirrors).href, "http://a.example.org/os/k");
  for (const bad of [
    { "a.example": "http://m" },
    { "http://a": "/srv" },
    { "http://a": "http://m", "http://a/": "http://n" },
  ])
    t.equal(Config.safeParse({ mirrors: bad }).success, false, JSON.stringify(bad));
});

t.test("documents and files come from the mirror, within their limits and checks", async (t) => {
  const web = await origin(t, whole);
  const url = "http://upstream.invalid/file";
  const mirrors = { "http://upstream.invalid": `http://me:secret@${web.host}` };
  const options = { mirrors, signal: new AbortController().signal, report: () => undefined };
  t.equal(String(await fetchDocument(url, BODY.length, options)), BODY);
  t.equal(web.requests[0].headers.authorization, `Basic ${btoa("me:secret")}`);
  await t.rejects(fetchDocument(url, HALF, options), {
    message: `${web.host}: it sent more than the limit of 5000 bytes`,
  });

  const root = folderWith(t);
  const file = { url, path: "file", sha512: createHash("sha512").update(BODY).digest("hex") };
  await t.rejects(downloadInto(root, { ...file, sha512: "0" }, options), /have sha512 \w{128}, not 0/);
  await t.rejects(
    downloadInto(root, { ...file, verify: () => Promise.reject(new Error("forged")) }, options),
    /forged/,
  );
  t.same(readdirSync(root), []);
  await downloadInto(root, file, options);
  t.equal(readFileSync(join(root, "file"), "utf8"), BODY);
});
