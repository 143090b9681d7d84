import { disklessScript } from "../boot/diskless-script.js";
import { orderRoot } from "../fleet/netboot/diskless.js";
import { reportFailure } from "../fleet/netboot/reports.js";
import { attemptRefOf, STATUS } from "./agent.js";
import { say, TEXT, type Handler } from "./handler.js";

export const root: Handler = async ({ registry, roots }, request, reply) => {
  const to = attemptRefOf(request);
  const order = await orderRoot(registry, to);
  if ("result" in order) return say(reply, STATUS[order.result], order.text);
  const { secret, files, ...wanted } = order;
  try {
    const nbd = { host: request.socket.localAddress ?? "", ...(await roots.attach(wanted)) };
    return await reply.type(TEXT).header("cache-control", "no-store").send(disklessScript(order, nbd));
  } catch (error) {
    await reportFailure(registry, to, `it can't have its root: ${(error as Error).message}`);
    return say(reply, 409, "this machine can't have its root: `bootsmith explain` says why");
  }
};
