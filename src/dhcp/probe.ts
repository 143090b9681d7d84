import { createSocket } from "node:dgram";
import { neighbourOn } from "../net/neighbours.js";

const WAIT_MS = 500;
const DISCARD_PORT = 9;

/** True if a datagram to the address is answered, which a live host does with "port unreachable". */
function answers(from: string, address: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = createSocket("udp4");
    const end = (answered: boolean): void => {
      clearTimeout(timer);
      socket
        .removeAllListeners()
        .on("error", () => undefined)
        .close();
      resolve(answered);
    };
    const timer = setTimeout(end, WAIT_MS, false);
    socket.on("error", (error: NodeJS.ErrnoException) => end(error.code === "ECONNREFUSED"));
    socket.on("message", () => end(true));
    socket.on("connect", () => socket.send("\n"));
    socket.bind(0, from, () => socket.connect(DISCARD_PORT, address));
  });
}

/**
 * Who is using an address, if anybody but `client` is. One datagram needs no raw socket and tests it twice over: the
 * kernel must ARP for it, which even a firewalled host answers, and beyond a relay the host's ICMP reply comes back.
 */
export async function probe(
  link: { name: string; address: string },
  address: string,
  client: string,
  lastHolder?: string,
): Promise<string | undefined> {
  const answered = await answers(link.address, address);
  const mac = await neighbourOn(link.name, address);
  if (mac === client) return undefined;
  // The kernel remembers a host long after it has left.
  return answered ? (mac ?? "a host") : mac === lastHolder ? undefined : mac;
}
