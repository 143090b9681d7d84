import { get } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import tftp from "tftp";
import { startDaemon } from "../../src/daemon/daemon.js";
import { resolveTopology, thisHost } from "../../src/daemon/topology.js";
import { Config } from "../../src/resources/config.js";
import { readDocuments } from "../../src/documents/documents.js";
import { dhcpClient, ipxe } from "./dhcp-client.js";
import { folderWith, writeFiles } from "./folder.js";

/** A template, a profile and a workflow, `install`, that no rule uses yet. It takes no look at the disks. */
export const BASICS = `
kind: Template
name: node
format: butane
body: |
  variant: fcos
  version: 1.4.0
  storage:
    files:
      - path: /etc/hostname
        contents: { inline: "{{ .machine.hostname }}" }
---
{ kind: BootProfile, name: linux, kernel: os/vmlinuz, initrd: [os/initrd.img], args: [console=ttyS0], ignition: node }
---
{ kind: Workflow, name: install, overwrite: true, steps: [{ do: boot, bootProfile: linux }] }
`;

/** The same, with a rule that gives it to every machine. */
export const INSTALL_ALL = `${BASICS}---\n{ kind: Rule, name: all, workflow: install }\n`;

/** Each holds its own name. The loaders are here so that no test depends on what the host has installed. */
const ASSETS = Object.fromEntries(
  ["undionly.kpxe", "ipxe.efi", "os/vmlinuz", "os/initrd.img"].map((name) => [name, name]),
);

/** Resolves to the first truthy result. */
export async function eventually(look) {
  for (let tries = 0; tries < 1000; tries++) {
    const result = await look();
    if (result) return result;
    await sleep(20);
  }
  throw new Error(`never true: ${look}`);
}

/**
 * The whole daemon in this process, on loopback: real sockets and real LMDB, with a clock that the test can move on.
 * With `host` it follows the interfaces that this gives. `clocks` stands for the host's, in place of `advance`.
 */
export async function serve(
  t,
  { site = "", network = {}, config: settings = {}, assets = {}, host = undefined, clocks = undefined } = {},
) {
  const folder = folderWith(t);
  writeFiles(join(folder, "assets"), { ...ASSETS, ...assets });
  const config = Config.parse({
    data: join(folder, "data"),
    assets: join(folder, "assets"),
    networks: [{ interface: "lo", ...(!("mode" in network) && { range: "127.0.0.100-127.0.0.200" }), ...network }],
    ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0, nbd: 0 },
    admin: { listen: "127.0.0.1:0" },
    ...settings,
  });
  const problems = [];
  // Loopback is given a /24, which leaves the rest of 127/8 for relayed subnets.
  const loopback = { ...thisHost(), interfaces: new Map([["lo", { up: true, addresses: ["127.0.0.1/24"] }]]) };
  const look = () =>
    resolveTopology(config.networks, host?.() ?? loopback, problems, { mayWaitFor: () => Boolean(host) });
  const topology = look();
  const sources = readDocuments(site, "site.yaml", problems);
  if (problems.length > 0) throw new Error(JSON.stringify(problems));

  const logs = [];
  let ahead = 0;
  const now = () => Date.now() + ahead;
  const options = {
    config,
    topology,
    host,
    buildsDiscoveryOs: settings.discovery?.build === true,
    log: pino({ level: "debug" }, { write: (line) => logs.push(JSON.parse(line)) }),
    clocks: clocks ?? { steady: now, wall: now, boot: "the only one" },
  };
  let daemon = await startDaemon({ ...options, site: sources });
  t.teardown(() => daemon.close());
  const { ports } = daemon.info;
  const dhcp = await dhcpClient(t, ports.dhcp);

  /** Calls the admin API. A string is sent as YAML. */
  const api = async (method, path, body = undefined, headers = {}) => {
    const response = await fetch(`${daemon.adminUrl}/api/v1/${path}`, {
      method,
      headers: { authorization: `Bearer ${daemon.token}`, ...headers },
      body: typeof body === "string" ? body : JSON.stringify(body),
    });
    return { status: response.status, headers: response.headers, body: await response.json() };
  };
  const succeeding = async (...args: Parameters<typeof api>) => {
    const { status, body } = await api(...args);
    if (status >= 300) throw new Error(`${args[0]} ${args[1]}: ${status} ${body.message}`);
    return body;
  };

  /** A GET to the machine-facing listener, by URL or path, from any loopback address. */
  const http = (url, { from = "127.0.0.1", headers = {} } = {}) =>
    new Promise<{ status: number; headers: object; text: string }>((resolve, reject) => {
      get(
        new URL(url, `http://127.0.0.1:${ports.http}`),
        { localAddress: from, headers, agent: false },
        async (response) => {
          resolve({
            status: response.statusCode,
            headers: response.headers,
            text: Buffer.concat(await response.toArray()).toString(),
          });
        },
      ).on("error", reject);
    });

  return {
    config,
    ports,
    logs,
    dhcp,
    api,
    http,
    get daemon() {
      return daemon;
    },
    apply: (documents) => succeeding("POST", "apply", documents),
    get: (path) => succeeding("GET", path),
    post: (path) => succeeding("POST", path),
    runs: async (machine) => (await succeeding("GET", `runs?machine=${machine}`)).items,
    events: (type) => logs.filter(({ event }) => event === type),
    advance: (ms) => (ahead += ms),
    /** A new daemon on the same data and ports, with these settings changed. */
    async restart(changes = {}) {
      await daemon.close();
      config.data = changes.data ?? config.data;
      // The kernel may have lent one of the ports to another test's socket in the meantime.
      for (let tries = 1; ; tries++) {
        try {
          daemon = await startDaemon({ ...options, topology: look(), config: { ...config, ports, ...changes } });
          return;
        } catch (error) {
          if (tries === 40 || !error.message.includes("the port is in use")) throw error;
          await sleep(250);
        }
      }
    },
    /** Resolves to the file's text, or to undefined if the server hasn't got it. */
    tftp: (name) =>
      new Promise<string>((resolve) => {
        const chunks = [];
        const stream = tftp.createClient({ host: "127.0.0.1", port: ports.tftp }).createGetStream(name);
        stream.on("data", (chunk) => chunks.push(chunk)).on("error", () => resolve(undefined));
        stream.on("end", () => resolve(Buffer.concat(chunks).toString()));
      }),
    /** Powers a machine on as far as its iPXE script, and picks the URLs out of that. No `script` means no boot file. */
    async netboot(mac, who = ipxe()) {
      const { file, yiaddr } = await dhcp.lease(mac, who);
      const script = file ? (await http(file)).text : undefined;
      const [, kernel, args] = /^kernel (\S+) ?(.*)$/m.exec(script ?? "") ?? [];
      const arg = (key) =>
        args
          ?.split(" ")
          .find((word) => word.startsWith(`${key}=`))
          ?.slice(key.length + 1);
      return { address: yiaddr, file, script, kernel, args, arg, ignition: arg("ignition.config.url") };
    },
  };
}
