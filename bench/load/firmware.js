import { createSocket } from "node:dgram";
import { once } from "node:events";
import { get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { SERVER } from "../rig.js";

const Opcode = { data: 3, ack: 4, error: 5 };
const BLOCK = 1468;
const TFTP_WAIT_MS = 2000;
const TFTP_TRIES = 5;
const HTTP_WAIT_MS = 60_000;
const CONFIG_TRIES = 60;
const TEXT_BYTES = 65_536;

/** A lock-step download of under 65,536 blocks, from the machine's own address. Gives its size. */
export async function fetchTftp(name, address) {
  const socket = createSocket("udp4");
  await once(socket.bind(0, address), "listening");
  let timer;
  return new Promise((resolve, reject) => {
    let last = Buffer.from(`\0\x01${name}\0octet\0blksize\0${BLOCK}\0tsize\x000\0`);
    let [port, block, size, tries] = [69, 0, 0, 0];
    timer = setInterval(() => {
      if (++tries < TFTP_TRIES) socket.send(last, port, SERVER);
      else reject(new Error("TFTP timed out"));
    }, TFTP_WAIT_MS);
    socket.on("error", reject).on("message", (packet, source) => {
      const opcode = packet.readUInt16BE(0);
      if (port !== 69 && source.port !== port) return;
      if (opcode === Opcode.error) return reject(new Error(`TFTP: ${packet.subarray(4, -1)}`));
      const isData = opcode === Opcode.data;
      if (isData ? packet.readUInt16BE(2) !== block + 1 : block > 0) return;
      if (isData) [block, size] = [block + 1, size + packet.length - 4];
      [port, tries, last] = [source.port, 0, Buffer.of(0, Opcode.ack, block >> 8, block & 0xff)];
      timer.refresh();
      socket.send(last, port, SERVER, isData && packet.length - 4 < BLOCK ? () => resolve(size) : undefined);
    });
    socket.send(last, port, SERVER);
  }).finally(() => {
    clearInterval(timer);
    socket.close();
  });
}

/** A download on a connection of its own, from the machine's address. Gives its size, and its text if it is small. */
export function fetchHttp(url, localAddress) {
  if (new URL(url).hostname !== SERVER) throw new Error(`${url} isn't on the server`);
  return new Promise((resolve, reject) => {
    const request = get(url, { localAddress, agent: false, timeout: HTTP_WAIT_MS }, (response) => {
      const keep = !(response.headers["content-length"] > TEXT_BYTES);
      let [size, text] = [0, ""];
      response.on("error", reject).on("data", (chunk) => {
        size += chunk.length;
        if (keep) text += chunk;
      });
      response.on("end", () => {
        if (response.statusCode === 200) resolve({ size, text });
        else reject(new Error(`HTTP ${response.statusCode}: ${text.trim()}`));
      });
    });
    request.on("error", reject).on("timeout", () => request.destroy(new Error("HTTP timed out")));
  });
}

/** Ignition asks again after a 5xx, at up to 5 s apart. It does so for ever. */
export async function fetchConfig(url, localAddress) {
  for (let tries = 1; ; tries++) {
    try {
      return await fetchHttp(url, localAddress);
    } catch (error) {
      if (!error.message.startsWith("HTTP 5") || tries === CONFIG_TRIES) throw error;
      await sleep(Math.min(100 * 2 ** tries, 5000));
    }
  }
}

/** The URLs in the script that iPXE's lease names. */
export async function fetchScript({ file, address }) {
  const { text } = await fetchHttp(file, address);
  const [, initrd, kernel, ignition] =
    /^initrd .*?(http\S+)$[^]*^kernel (\S+).*ignition\.config\.url=(\S+)/m.exec(text) ?? [];
  if (!ignition) throw new Error(`the script boots nothing:\n${text}`);
  return { initrd, kernel, ignition };
}
