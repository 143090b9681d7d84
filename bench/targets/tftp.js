import { statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { attempt, run } from "../../dist/test/lab/support/command.js";
import { takeTurns } from "../load/turns.js";
import { megabytes } from "../report.js";
import { MB, SERVER } from "../rig.js";
import { startBootsmith } from "../servers/bootsmith.js";
import { startTftpd } from "../servers/peers.js";

export const title = "TFTP with blocks of 1,468 bytes (curl, atftp)";

const CURL_TIMED_OUT = 28;
const WINDOW = 16;

async function speedOf(download) {
  const started = performance.now();
  return (await download()) / MB / ((performance.now() - started) / 1000);
}

/** Gives the bytes that arrived. Fifty whole downloads would take too long, so they end after `seconds`. */
async function curl(clients, seconds) {
  const command = [
    ...["curl", "--silent", "--show-error", "--noproxy", "*", "--tftp-blksize", "1468", "--max-time", `${seconds}`],
    ...["--output", "/dev/null", "--write-out", "%{size_download}", `tftp://${SERVER}/image`],
  ];
  const outcomes = await Promise.all(Array.from({ length: clients }, () => attempt(command)));
  const failed = outcomes.find(({ code, stdout }) => (code !== 0 && code !== CURL_TIMED_OUT) || stdout === "0");
  if (failed) throw new Error(`curl exited with ${failed.code}: ${failed.stderr}`);
  return outcomes.reduce((sum, { stdout }) => sum + Number(stdout), 0);
}

function atftp(name, output, window) {
  const options = ["--option", "blksize 1468", ...(window ? ["--option", `windowsize ${window}`] : [])];
  return ["atftp", ...options, "--get", "--remote-file", name, "--local-file", output, SERVER];
}

export async function measure(rig, report) {
  const size = (rig.short ? 0.3 : 33) * MB;
  rig.addAsset("image", size);
  rig.addAsset("small", 100_000);
  const folder = rig.lab.folder("atftp");
  const [copy, discard] = [join(folder, "copy"), join(folder, "discard")];
  symlinkSync("/dev/null", discard);

  const starts = [() => startBootsmith(rig), () => startTftpd(rig)];
  const [bootsmith, tftpd] = await takeTurns(rig, report, starts, async (server) => {
    const window = server.name === "Bootsmith" ? WINDOW : undefined;
    const { stderr } = await attempt([...atftp("small", copy, window), "--trace"]);
    if (statSync(copy).size !== 100_000 || (window && !new RegExp(`OACK.*windowsize: ${window}`).test(stderr)))
      throw new Error(`atftp didn't get what it asked of ${server.name}:\n${stderr.slice(0, 1000)}`);
    await curl(1, 10);
    return {
      one: await speedOf(() => curl(1, 10)),
      atftp: await speedOf(() => run(atftp("image", discard, window)).then(() => size)),
      fifty: await speedOf(() => curl(50, 5)),
    };
  });

  report.note(`The file is ${megabytes(size)}. Each server sends it once before it is measured.`);
  for (const [key, what, target] of [
    ["one", "lock-step, one client", 0.95],
    ["fifty", "lock-step, 50 clients", 1.1],
  ])
    report.atLeast(what, bootsmith(key, what, "MB/s") / tftpd(key, what, "MB/s"), target);
  const windowed = bootsmith("atftp", `atftp, window of ${WINDOW}`, "MB/s");
  report.atLeast("window against lock-step", windowed / tftpd("atftp", "atftp, lock-step", "MB/s"), 1.5);
}
