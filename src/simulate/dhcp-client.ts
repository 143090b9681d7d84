import { randomInt } from "node:crypto";
import type { Socket } from "node:dgram";
import {
  addressBytes,
  BOOTREQUEST,
  decodePacket,
  encodePacket,
  Option,
  Type,
  typeOf,
  uintBytes,
} from "../dhcp/packet.js";
import type { Options, Packet } from "../dhcp/packet.js";
import { NO_ADDRESS } from "../net/address.js";
import type { Ports } from "../resources/config.js";

/** Long enough for the daemon to probe an address. */
const WAIT_MS = 1500;
const TRIES = 3;

export const BLANK_REQUEST = {
  op: BOOTREQUEST,
  hops: 0,
  secs: 0,
  flags: 0,
  ciaddr: NO_ADDRESS,
  yiaddr: NO_ADDRESS,
  siaddr: NO_ADDRESS,
  giaddr: NO_ADDRESS,
  file: "",
};

export interface Server {
  readonly address: string;
  readonly ports: Ports;
}

export interface BootOffer {
  /** Absent if the server is a proxy. */
  readonly address?: string;
  /** Empty if there is nothing to boot. */
  readonly file: string;
}

/** The options by which a PXE ROM, or iPXE, makes itself known. */
export function identity(archCode: number, ipxe: boolean): Options {
  const options: Options = new Map([
    [Option.maxSize, uintBytes(1472, 2)],
    [Option.parameters, Buffer.from([1, 3, 6, 43, 60, 66, 67])],
    [Option.vendorClass, Buffer.from(`PXEClient:Arch:${String(archCode).padStart(5, "0")}:UNDI:002001`)],
    [Option.architecture, uintBytes(archCode, 2)],
  ]);
  const features = Buffer.from([0x13, 1, 1, archCode === 0 ? 0x18 : 0x24, 1, 1]);
  return ipxe ? options.set(Option.userClass, Buffer.from("iPXE")).set(Option.ipxe, features) : options;
}

function ask(socket: Socket, request: Packet, address: string, port: number): Promise<Packet | undefined> {
  return new Promise((resolve) => {
    let tries = 0;
    const end = (reply?: Packet): void => {
      clearInterval(timer);
      socket.off("message", hear);
      resolve(reply);
    };
    const hear = (bytes: Buffer): void => {
      const reply = decodePacket(bytes);
      if (typeof reply === "string" || reply.xid !== request.xid) return;
      if ((typeOf(reply) === Type.offer) === (typeOf(request) === Type.discover)) end(reply);
    };
    const send = (): void => (tries++ < TRIES ? socket.send(encodePacket(request), port, address) : end());
    const timer = setInterval(send, WAIT_MS);
    socket.on("message", hear);
    send();
  });
}

/** One DHCP exchange, by unicast. Undefined if the server stays silent. */
export async function negotiate(
  socket: Socket,
  server: Server,
  mac: string,
  who: Options,
): Promise<BootOffer | undefined> {
  const xid = randomInt(2 ** 32);
  const send = (port: number, type: number, ...more: [number, Buffer][]): Promise<Packet | undefined> =>
    ask(
      socket,
      {
        ...BLANK_REQUEST,
        xid,
        mac,
        options: new Map([[Option.type, Buffer.of(type)], ...more, ...who]),
      },
      server.address,
      port,
    );

  const offer = await send(server.ports.dhcp, Type.discover);
  if (!offer) return undefined;
  if (offer.yiaddr === NO_ADDRESS)
    return { file: offer.file || ((await send(server.ports.pxe, Type.request))?.file ?? "") };
  const ack = await send(
    server.ports.dhcp,
    Type.request,
    [Option.serverId, addressBytes(server.address)],
    [Option.requestedAddress, addressBytes(offer.yiaddr)],
  );
  return ack && typeOf(ack) === Type.ack ? { address: ack.yiaddr, file: ack.file } : undefined;
}
