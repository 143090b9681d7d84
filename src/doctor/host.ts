import { existsSync } from "node:fs";
import { createServer } from "node:http";
import { dirname, join } from "node:path";
import { describeFolder, whyPublic } from "../daemon/assets-guard.js";
import { adminPurpose, closeTcp, listenTcp, openUdp, purposeOn, type Purpose } from "../daemon/sockets.js";
import type { Topology } from "../daemon/topology.js";
import type { Link } from "../fleet/leases/networks.js";
import type { Config } from "../resources/config.js";
import { Refusal } from "../documents/problems.js";
import type { Finding } from "../resources/server-status.js";
import { causeOf, tryDisk } from "../store/disk.js";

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
    () => tryTcp(host, port, adminPurpose(host)),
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

export async function checkDataFolder({ data, assets }: Config): Promise<Finding> {
  const problem = (message: string): Finding => ({ check: "data", result: "problem", message });
  const exposure = whyPublic(data, describeFolder(assets));
  if (exposure) return problem(`${data} ${exposure}. Move one of them`);
  let folder = data;
  while (!existsSync(folder)) folder = dirname(folder);
  try {
    await tryDisk(join(folder, `.bootsmith-probe-${process.pid}`));
    return { check: "data", result: "ok", message: `${data} can be written` };
  } catch (error) {
    const remedy = (error as NodeJS.ErrnoException).code === "EACCES" ? "Run as its owner" : "Mend that";
    return problem(
      `this user can't write ${folder}: ${causeOf(error)}. ${remedy}, or name another data folder with --data`,
    );
  }
}
