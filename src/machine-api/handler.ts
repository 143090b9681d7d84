import type { FastifyReply, FastifyRequest } from "fastify";
import type { BootService } from "../boot/boot-service.js";
import type { FileClient } from "../boot/delivery.js";

export const TEXT = "text/plain; charset=utf-8";

export interface Parts {
  Params: Record<string, string | undefined>;
  Querystring: Record<string, unknown>;
  Body: Buffer | undefined;
}

export type Request = FastifyRequest<Parts>;
export type Handler = (boot: BootService, request: Request, reply: FastifyReply) => Promise<unknown>;

export const say = (reply: FastifyReply, status: number, message: string): FastifyReply =>
  reply.code(status).type(TEXT).send(`${message}\n`);

/** From the socket, since a Host header is the client's to choose. */
export function clientOf({ socket }: Request): FileClient {
  return {
    address: socket.remoteAddress ?? "",
    server: `http://${socket.localAddress ?? ""}:${socket.localPort ?? ""}`,
  };
}
