// A smart plug for each pretend computer, all behind one small HTTP server.
import type { Computer } from "./computer.js";
import { serveOnLoopback, type LoopbackServer } from "./loopback-server.js";

/** `computers` is by MAC. `rule` gives every machine its plug. */
export async function startPlugs(computers: ReadonlyMap<string, Computer>): Promise<LoopbackServer & { rule: object }> {
  const server = await serveOnLoopback(({ url = "" }, response) => {
    const [, mac = "", verb] = url.replaceAll(/%3a/gi, ":").split("/");
    const computer = computers.get(mac);
    if (verb === "on") computer?.switchOn();
    if (verb === "off") computer?.switchOff();
    response.writeHead(computer ? 200 : 404).end(computer?.isOn ? "on" : "off");
  });
  const at = (verb: string): { url: string } => ({ url: `${server.url}/{{ .machine.mac }}/${verb}` });
  const power = { via: "http", on: at("on"), off: at("off"), status: { ...at("status"), whenOn: "^on$" } };
  return { ...server, rule: { kind: "Rule", name: "smart-plugs", power } };
}
