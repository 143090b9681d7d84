import { execFile } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import fc from "fast-check";
import t from "tap";
import { FileCache } from "../../src/assets/file-cache.js";
import { AssetFolder } from "../../src/assets/folder.js";
import { bound, noise, serve } from "../tftp/wire.js";

const HOST = "127.0.0.1";
const SIZES = { empty: 0, exact: 512 * 367, small: 30_000, kernel: 1_000_003, huge: 512 * 65_600 + 7 };

const top = mkdtempSync(join(tmpdir(), "bootsmith-tftp-"));
t.teardown(() => rmSync(top, { recursive: true }));
for (const [name, size] of Object.entries(SIZES)) writeFileSync(join(top, name), noise(size));
// At this size the huge file is read from disk, and the others from memory.
const folder = new AssetFolder(top, new FileCache(2 ** 23));

const curl = (flags) => (port, name, copy) => `curl -sS --noproxy * ${flags} -o ${copy} tftp://${HOST}:${port}/${name}`;
const hpa = (mode) => (port, name, copy) => `tftp -m ${mode} ${HOST} ${port} -c get ${name} ${copy}`;
const atftp = (flags) => (port, name, copy) => `atftp ${flags} -g -r ${name} -l ${copy} ${HOST} ${port}`;
const busybox = (flags) => (port, name, copy) => `busybox tftp ${flags} -g -r ${name} -l ${copy} ${HOST} ${port}`;

// These keep the block size of 512, so the huge file takes them past 65,535 blocks.
const plainClients = {
  curl: curl("--tftp-no-options"),
  "tftp-hpa": hpa("binary"),
  atftp: atftp(""),
  "atftp with a window": atftp("--option=windowsize=8"),
  busybox: busybox(""),
};
const otherClients = {
  // curl works out its `timeout` option from the connect timeout. By default, each loss would cost 6 s.
  "curl with options": curl("--tftp-blksize 1468 --connect-timeout 6"),
  "tftp-hpa in netascii": hpa("ascii"),
  "atftp with options": atftp("--option=blksize=9000 --option=tsize=0 --option=timeout=2 --option=windowsize=4"),
  "busybox with options": busybox("-b 1400"),
};

async function resolve({ name }) {
  const content = await folder.open(name);
  return content ? { kind: "content", content } : { kind: "missing", reason: "No such file here" };
}

let copies = 0;

async function fetchWith(client, port, name) {
  const copy = join(top, `copy-${copies++}`);
  const [program, ...words] = client(port, name, copy).split(/ +/);
  // atftp takes an option's name and value as one argument, with a space between them.
  const args = words.map((word) => word.replace(/^(--option=\w+)=/, "$1 "));
  const { stdout, stderr } = await promisify(execFile)(program, args, { timeout: 50_000 });
  return { copy, output: stdout + stderr };
}

async function checkIntact(t, client, port, name) {
  const { copy } = await fetchWith(client, port, name);
  t.ok(readFileSync(copy).equals(readFileSync(join(top, name))), `${name} is intact`);
  rmSync(copy);
}

/** Stands between one client and the server, and loses or doubles some of the packets in each direction. */
async function lossyLink(t, serverPort, seed) {
  const [front, back] = [await bound(), await bound()];
  t.teardown(() => [front, back].forEach((socket) => socket.close()));
  const dice = fc.sample(fc.noBias(fc.nat(24)), { seed, numRuns: 1000 });
  const link = { port: front.address().port, lost: 0 };
  const forward = (socket, packet, port) => {
    const roll = dice.pop();
    // Each loss costs a timeout, so there are few.
    if (roll === 0 && link.lost < 4) return void link.lost++;
    socket.send(packet, port, HOST);
    if (roll === 1) socket.send(packet, port, HOST);
  };
  let clientPort;
  let transferPort;
  front.on("message", (packet, from) => {
    clientPort = from.port;
    forward(back, packet, packet[1] === 1 ? serverPort : transferPort);
  });
  back.on("message", (packet, from) => {
    transferPort = from.port;
    forward(front, packet, clientPort);
  });
  return link;
}

// Lossy transfers spend their time waiting.
t.jobs = 4;

for (const [index, [title, client]] of Object.entries({ ...plainClients, ...otherClients }).entries()) {
  t.test(title, async (t) => {
    const { port, faults } = await serve(t, resolve);
    for (const name of ["empty", "exact", "kernel"]) await checkIntact(t, client, port, name);
    if (title in plainClients) await checkIntact(t, client, port, "huge");

    const miss = await fetchWith(client, port, "absent").catch((error) => ({ output: error.stdout + error.stderr }));
    // curl keeps the server's text to itself, and has code 68 for a file that isn't found.
    t.match(miss.output, /No such file here|^curl: \(68\)/);

    const link = await lossyLink(t, port, index);
    await checkIntact(t, client, link.port, "small");
    t.ok(link.lost > 0, "packets were lost");
    t.strictSame(faults(), []);
  });
}
