import { accessSync, constants, existsSync } from "node:fs";
import { createServer } from "node:http";
import { dirname } from "node:path";
import { closeTcp, listenTcp, openUdp, purposeOn, type Purpose } from "../daemon/sockets.js";
import type { Topology } from "../daemon/topology.js";
import type { Link } from "../fleet/leases/networks.js";
import type { Config } from "../resources/config.js";
import { Refusal } from "../documents/problems.js";
import type { Finding } from "../resources/status.js";

export function checkInterfaces({ links, faults }: Topology): Finding[] {
  const check = "interface";
  return [
    ...Array.from(faults.values(), (message): Finding => ({ check, result: "problem", message })),
    ...links
      .filter(({ name }) => !faults.has(name))
      .map(({ name, address }): Finding => ({ check, result: "ok", message: `${name} is up, as ${address}` })),
  ];
}

async function tryTcp(at: Link | string, port: number, purpose: Purpose): Promise<void> {
  const server = createServer();
  await listenTcp(server, at, port, purpose);
  await closeTcp(server, 0);
}

async function tryPort(link: Link, key: keyof Config["ports"], port: number): Promise<void> {
  if (key === "http") await tryTcp(link, port, purposeOn(link, key));
  else (await openUdp(link, port, key !== "tftp", purposeOn(link, key))).close();
}

/** Takes each port as the daemon would, and gives it back without answering anything. */
export async function checkPorts({ ports, admin }: Config, { links }: Topology): Promise<Finding[]> {
  const { host, port } = admin.listen;
  const keys = ["dhcp", "pxe", "tftp", "http"] as const;
  const attempts = [
    ...links.flatMap((link) => keys.map((key) => () => tryPort(link, key, ports[key]))),
    () => tryTcp(host, port, { service: `the admin API on ${host}`, setting: "admin.listen (--admin-listen)" }),
  ];
  const findings: Finding[] = [];
  for (const attempt of attempts) {
    await attempt().catch((error: unknown) => {
      if (!(error instanceof Refusal)) throw error;
      const check = error.message.includes("needs privileges") ? "privileges" : "ports";
      findings.push({ check, result: "problem", message: error.message });
    });
  }
  if (findings.length > 0) return findings;
  const tried = [...(links.length > 0 ? keys.map((key) => ports[key]) : []), port].join(", ");
  return [{ check: "ports", result: "ok", message: `${tried} can be had, with the privileges of this user` }];
}

export function checkDataFolder({ data }: Config): Finding {
  let folder = data;
  while (!existsSync(folder)) folder = dirname(folder);
  try {
    accessSync(folder, constants.R_OK | constants.W_OK | constants.X_OK);
    return { check: "data", result: "ok", message: `${data} can be written` };
  } catch {
    const message = `this user can't write ${folder}. Run as its owner, or name another data folder with --data`;
    return { check: "data", result: "problem", message };
  }
}
