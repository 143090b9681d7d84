import { createSocket } from "node:dgram";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Network } from "../../fleet/leases/networks.js";
import { NO_ADDRESS, toAddress } from "../../net/address.js";
import { socketOnDevice } from "../../net/libc.js";
import { PowerError, type PowerControl } from "../way.js";

const DISCARD_PORT = 9;
/** Nothing acknowledges a packet. */
const REPEATS = 3;
const PAUSE_MS = 50;

type Destination = Pick<Network, "interface" | "relayed" | "subnet">;

const magicPacket = (mac: string): Buffer => Buffer.from("ff".repeat(6) + mac.replaceAll(":", "").repeat(16), "hex");

async function wake(macs: readonly string[], network: Destination, signal: AbortSignal): Promise<void> {
  // Behind a relay, only the network's router can broadcast it.
  const to = network.relayed ? toAddress(network.subnet.last) : "255.255.255.255";
  const socket = createSocket("udp4");
  try {
    const listening = once(socket, "listening");
    const device = network.interface;
    socket.bind(device === undefined ? { port: 0 } : { fd: socketOnDevice("udp", device, NO_ADDRESS, 0) });
    await listening;
    socket.setBroadcast(true);
    for (let round = 0; round < REPEATS; round++) {
      if (round > 0) await sleep(PAUSE_MS, undefined, { signal });
      for (const mac of macs)
        await new Promise((resolve, reject) => {
          socket.send(magicPacket(mac), DISCARD_PORT, to, (error) => (error ? reject(error) : resolve(undefined)));
        });
    }
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new PowerError("unreachable", `Wake-on-LAN can't be sent to ${network.interface ?? to}: ${code ?? message}`);
  } finally {
    socket.close();
  }
}

/** Any of a machine's NICs may be the one that listens. */
export const openWakeOnLan = (macs: readonly string[], network: Destination | undefined): PowerControl => ({
  status: () => Promise.resolve("unknown"),
  async on(signal) {
    if (macs.length === 0) throw new PowerError("refused", "Wake-on-LAN needs a MAC, and the machine has none");
    if (!network)
      throw new PowerError(
        "refused",
        "Wake-on-LAN needs to know the machine's network: give it an `ip`, or let it netboot once",
      );
    await wake(macs, network, signal);
  },
});
