import { closeSync, mkdirSync, openSync, readFileSync, renameSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import koffi from "koffi";
import t from "tap";
import { LmdbStore } from "../../src/store/lmdb.js";
import { launch } from "../cli/process.js";
import { commit } from "../store/contract.js";
import { eventually } from "../support/daemon.js";
import { DISCOVER, ip, REQUEST } from "../support/dhcp-client.js";
import { folderWith } from "../support/folder.js";
import { bootsmithCommand } from "./support/daemon.js";
import { macOf, serveOnLoopback, siteFolder } from "./support/loopback.js";
import { strace, syncingDescriptor } from "./support/strace.js";

t.jobs = 3;

const declare = (daemon, n) => daemon.api("PUT", `machines/m${n}`, { macs: [macOf("plain", n)] });
const healthy = (daemon) => eventually(async () => (await daemon.health()).status === 200);

/** The command that follows gets a small disk of its own for its data folder. */
function onSmallDisk(folder, script) {
  mkdirSync(join(folder, "data"));
  return ["unshare", "--mount", "sh", "-ec", `mount -t tmpfs -o size=4m tmpfs data; ${script}`, "sh"];
}

/** `spoil` makes writes fail, and resolves to the way to mend that. Resolves to the message. */
async function comesThrough(t, daemon, cause, spoil) {
  const [provisioned, installing, waiting] = [1, 2, 3].map((n) => macOf("installs", n));
  for (const mac of [provisioned, installing, waiting]) await daemon.lease(mac);
  await daemon.fetch((await daemon.script(provisioned)).done, "");
  const { ignition, done } = await daemon.script(installing);

  const mend = await spoil();
  // A full disk takes commits for as long as the file has free pages.
  let refused = 1;
  while (refused < 500 && (await declare(daemon, refused)).status === 201) refused++;
  const message = `the store can't be written: ${cause}`;
  const { status, text } = await daemon.health();
  t.same([status, JSON.parse(text)], [503, { status: "failing", faults: [{ part: "the store", message }] }]);
  t.match(await declare(daemon, refused), { status: 503, text: message });
  for (const request of [[`/boot/${waiting}/script.ipxe`], [ignition], [done, ""]])
    t.equal((await daemon.http(...request)).status, 503);
  const mac = macOf("plain", 1000);
  const offer = await daemon.dhcp.ask({ type: DISCOVER, mac });
  t.ok(await daemon.dhcp.silence({ type: REQUEST, mac, options: { 50: ip(offer.yiaddr), 54: offer.options[54] } }));
  t.match((await daemon.script(provisioned)).text, "booting from disk");
  t.equal((await daemon.list("machines")).length, 3 + refused - 1, "what was refused isn't there");

  await mend();
  await healthy(daemon);
  t.equal((await declare(daemon, refused)).status, 201);
  t.ok((await daemon.lease(mac)).yiaddr);
  t.match(await daemon.fetch(ignition), "/etc/hostname");
  t.equal(await daemon.fetch(done, ""), "accepted\n");
  return message;
}

function toldOnce(t, log, message) {
  const told = Array.from(log.matchAll(/"event":"(?:fault|recovered)","msg":"(.*)"/g), ([, text]) => text);
  t.same(told, [message, "the store works again"]);
}

t.test("a disk that hangs shows in /healthz, and the commit goes through when it answers", async (t) => {
  const daemon = await serveOnLoopback(t, siteFolder(t));
  const detach = await strace(t, daemon.child.pid, "--trace=fdatasync", "--inject=fdatasync:delay_enter=600s");
  let first;
  void declare(daemon, 1).then((answer) => (first = answer));
  await eventually(async () => (await daemon.health()).text.includes("its disk hasn't answered for 10 s"));
  t.same([(await declare(daemon, 2)).status, first], [503, undefined]);
  await detach("SIGKILL");
  t.equal((await eventually(() => first)).status, 201);
  t.equal((await daemon.health()).status, 200);
});

t.test("a full disk that holds the log too", async (t) => {
  const folder = siteFolder(t);
  const daemon = await serveOnLoopback(t, folder, onSmallDisk(folder, 'exec "$@" >>data/log 2>&1'));
  const message = await comesThrough(t, daemon, "no space left on device (ENOSPC)", () => {
    const filler = join(daemon.data, "filler");
    t.throws(() => writeFileSync(filler, Buffer.alloc(2 ** 23)), { code: "ENOSPC" });
    return () => rmSync(filler);
  });
  const log = () => readFileSync(join(daemon.data, "log"), "utf8");
  await eventually(() => log().includes("works again"));
  toldOnce(t, log(), message);
});

for (const [calls, error, cause] of [
  ["fdatasync,fsync", "EIO", "i/o error (EIO)"],
  ["pwrite64,writev,write,openat", "EROFS", "read-only file system (EROFS)"],
  ["pwrite64,writev,write", "EPERM", "operation not permitted (EPERM)"],
]) {
  t.test(`${error} from ${calls}`, async (t) => {
    const folder = siteFolder(t);
    const daemon = await serveOnLoopback(t, folder);
    const paths = ["registry.mdb", "registry.mdb-probe"].flatMap((name) => ["-P", join(folder, "data", name)]);
    const spoil = () => strace(t, daemon.child.pid, ...paths, `--inject=${calls}:error=${error}`);
    const message = await comesThrough(t, daemon, cause, spoil);
    daemon.child.kill();
    const { code, stdout } = await daemon.ended;
    t.equal(code, 0);
    toldOnce(t, stdout, message);
  });
}

t.test("after a failed write of a meta page, which LMDB takes as fatal, the store reads and recovers", async (t) => {
  const file = join(folderWith(t), "meta.mdb");
  const store = new LmdbStore(file);
  t.teardown(() => store.close());
  await commit(store, {}, { "k/1": 1 });
  const full = openSync("/dev/full", "w");
  koffi.load(null).func("int dup2(int, int)")(full, Number(syncingDescriptor(process.pid, file)));
  closeSync(full);

  const failing = commit(store, {}, { "k/1": 2, "k/2": 2 });
  // Reads go on until one meets LMDB's failure, of which the store has yet to hear.
  const values = () => Array.from(store.scan("k/"), ([, { value }]) => value).join();
  const seen = new Set();
  let over = false;
  void failing.catch(() => (over = true));
  while (!over) {
    await new Promise(setImmediate);
    seen.add(
      await Promise.resolve()
        .then(values)
        .catch(() => "1"),
    );
  }
  await t.rejects(failing, { message: "ENOSPC" });
  t.same([...seen, values()], ["1", "1"], "no read gave a wrong answer");
  await eventually(() => !store.fault);
  await commit(store, {}, { "k/3": 3 });
  t.equal(values(), "1,3");
});

t.test("a start on a full disk, or on a registry that was cut short or is gone, ends with a message", async (t) => {
  const full = siteFolder(t);
  const wrapper = onSmallDisk(full, 'cat /dev/zero >data/filler 2>/dev/null || exec "$@"');
  await t.rejects(serveOnLoopback(t, full, wrapper), { message: /can't use the data folder .*no space left.*\n$/ });

  const folder = siteFolder(t);
  const daemon = await serveOnLoopback(t, folder);
  daemon.child.kill();
  await daemon.ended;
  truncateSync(join(folder, "data/registry.mdb"), 8192);
  await t.rejects(serveOnLoopback(t, folder), { message: /registry.mdb is damaged: it ends at byte 8192.*\n$/ });
  for (const lose of [(file) => truncateSync(file, 0), rmSync]) {
    lose(join(folder, "data/registry.mdb"));
    await t.rejects(serveOnLoopback(t, folder), { message: /registry.mdb is missing or empty/ });
  }
});

t.test(
  "a registry that has free pages, on a disk that is all but full, stops the start and fails doctor",
  async (t) => {
    const folder = siteFolder(t);
    const first = await serveOnLoopback(t, folder);
    first.child.kill();
    await first.ended;
    renameSync(join(folder, "data"), join(folder, "saved"));
    const fill =
      "cp saved/* data; head -c 8192 /dev/zero >data/spare; cat /dev/zero >data/filler 2>&- || rm data/spare";
    const wrapper = onSmallDisk(folder, `${fill}; exec "$@"`);
    await t.rejects(serveOnLoopback(t, folder, wrapper), { message: /can't use the data folder .*no space left.*\n$/ });
    const options = { cwd: folder, command: [...wrapper, ...bootsmithCommand()], env: { PATH: process.env.PATH } };
    t.match(await launch(t, ["doctor", "--config", "bootsmith.yaml"], options).ended, {
      code: 1,
      stdout: /PROBLEM +data .*no space left/,
    });
  },
);

const LINES = 10_000;
const LOGGER = `
  const log = await (await import("${new URL("../../src/daemon/log.js", import.meta.url)}")).createLog("info");
  for (let line = 0; line < ${LINES}; line++) {
    log.info("x".repeat(1000));
    if (line % 100 === 0) await new Promise(setImmediate);
  }
  const alive = setInterval(() => undefined, 1000);
  process.on("SIGTERM", () => clearInterval(alive));
  console.error("logged");
`;

for (const reader of ["stops", "leaves"]) {
  t.test(`a log whose reader ${reader} holds nothing up`, async (t) => {
    const { child, ended, prints } = launch(t, [], {
      command: [process.execPath, "--input-type=module", "-e", LOGGER],
    });
    child.stdout[reader === "stops" ? "pause" : "destroy"]();
    await new Promise((resolve) => child.stderr.once("data", resolve));
    child.stdout.resume();
    const lost = reader === "stops" && Number((await prints(/"(\d+) lines of this log were lost/))[1]);
    child.kill();
    const { code, stdout, stderr } = await ended;
    t.same([code, stderr], [0, "logged\n"]);
    if (reader === "stops")
      t.equal(
        stdout
          .trim()
          .split("\n")
          .map((line) => JSON.parse(line)).length -
          1 +
          lost,
        LINES,
      );
  });
}
