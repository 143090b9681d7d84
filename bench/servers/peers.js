import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { POOL, SERVER, SUBNET } from "../rig.js";
import { debianProgram } from "./debian.js";
import { launch } from "./process.js";

export const NGINX_PORT = 80;
export const NBDKIT_PORT = 10900;

async function listening(rig, server, protocol, port) {
  await server.ready(() => rig.host.run(["ss", "--no-header", "--listening", `--${protocol}`, `sport = ${port}`]));
  return server;
}

/** Two threads and a lease file, logging at the level of Debian's configuration. */
export async function startKea(rig) {
  const folder = rig.lab.folder("kea");
  const Dhcp4 = {
    "interfaces-config": { interfaces: ["eth0"], "dhcp-socket-type": "udp" },
    "multi-threading": { "enable-multi-threading": true, "thread-pool-size": 2 },
    "lease-database": { type: "memfile", persist: true, "lfc-interval": 0, name: join(folder, "leases.csv") },
    "valid-lifetime": 3600,
    "next-server": SERVER,
    "boot-file-name": "ipxe.efi",
    "option-data": [{ name: "routers", data: SERVER }],
    subnet4: [{ id: 1, subnet: SUBNET.cidr, pools: [{ pool: `${POOL.first} - ${POOL.last}` }] }],
    loggers: [{ name: "kea-dhcp4", severity: "INFO", output_options: [{ output: "stdout" }] }],
  };
  writeFileSync(join(folder, "kea.json"), JSON.stringify({ Dhcp4 }));
  const environment = [`KEA_PIDFILE_DIR=${folder}`, "KEA_LOCKFILE_DIR=none", `KEA_DHCP_DATA_DIR=${folder}`];
  const command = ["env", ...environment, ...(await debianProgram("kea-dhcp4")), "-c", "kea.json"];
  const server = launch(rig, "Kea", command, { folder });
  await server.ready((output) => output.includes("DHCP4_STARTED"));
  return server;
}

export function startDnsmasq(rig) {
  const folder = rig.lab.folder("dnsmasq");
  const command = [
    ...["dnsmasq", "--no-daemon", "--conf-file=/dev/null", "--port=0", "--interface=eth0", "--log-facility=-"],
    ...["--no-ping", "--dhcp-authoritative", "--dhcp-lease-max=1000000", `--dhcp-leasefile=${folder}/leases`],
    `--dhcp-range=${POOL.first},${POOL.last},${SUBNET.mask},1h`,
  ];
  return listening(rig, launch(rig, "dnsmasq", command, { folder }), "udp", 67);
}

export async function startTftpd(rig) {
  const flags = ["--foreground", "--ipv4", "--address", `${SERVER}:69`, "--secure", rig.assets];
  return listening(rig, launch(rig, "tftpd-hpa", [...(await debianProgram("in.tftpd")), ...flags]), "udp", 69);
}

/** One worker, without a master. It sends files as Debian's configuration does and, like Bootsmith, logs no request. */
export async function startNginx(rig) {
  const folder = rig.lab.folder("nginx");
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${folder};`);
  const config = `daemon off; master_process off; pid ${folder}/pid; error_log stderr;
    events { worker_connections 768; }
    http {
      sendfile on; tcp_nopush on; access_log off; ${temporary.join(" ")}
      server { listen ${SERVER}:${NGINX_PORT}; location /assets/ { alias ${rig.assets}/; } }
    }`;
  writeFileSync(join(folder, "nginx.conf"), config);
  const command = [...(await debianProgram("nginx")), "-e", "stderr", "-c", join(folder, "nginx.conf")];
  return listening(rig, launch(rig, "nginx", command, { folder }), "tcp", NGINX_PORT);
}

/** Its file plugin, with its default of 16 threads for each connection. */
export function startNbdkit(rig, file) {
  const command = [
    "nbdkit",
    "--foreground",
    "--readonly",
    "--ipaddr",
    SERVER,
    "--port",
    `${NBDKIT_PORT}`,
    "file",
    file,
  ];
  return listening(rig, launch(rig, "nbdkit", command), "tcp", NBDKIT_PORT);
}
