import { once } from "node:events";
import { connect, createServer, type AddressInfo } from "node:net";
import { join } from "node:path";
import type { Host } from "./host.js";

/** It runs on the host, and joins each connection to a Unix socket to that host's loopback. */
const FAR_END = `
const { connect, createServer } = require("node:net");
const [path, port] = process.argv.slice(1);
createServer((near) => require("node:stream").pipeline(near, connect(port, "127.0.0.1"), near, () => {}))
  .listen(path, () => console.log("listening"));
`;

/** A URL on this process's loopback for a port on a lab host's, as an SSH tunnel gives. No link leaves the namespace. */
export async function forward(host: Host, port: number) {
  const path = join(host.lab.folder("forward"), "socket");
  await host.start("forwarder", [process.execPath, "--eval", FAR_END, path, String(port)]).prints(/listening/);
  const server = createServer((near) => {
    const far = connect(path).on("error", () => near.destroy());
    near
      .on("error", () => far.destroy())
      .pipe(far)
      .pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  host.lab.defer(() => server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
