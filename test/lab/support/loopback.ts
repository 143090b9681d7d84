import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { launch } from "../../cli/process.js";
import { BASICS } from "../../support/daemon.js";
import { dhcpClient, ipxe } from "../../support/dhcp-client.js";
import { folderWith } from "../../support/folder.js";
import { bootsmithCommand } from "./daemon.js";
import { until } from "./wait.js";

/** What a machine does depends on how its MAC starts. */
const KINDS = { plain: "02:00", installs: "02:01", works: "02:02", claimable: "02:03" };

export const macOf = (kind: keyof typeof KINDS, number) =>
  KINDS[kind] + number.toString(16).padStart(8, "0").replace(/../g, ":$&");

const FILES = {
  "bootsmith.yaml": `
networks: [{ interface: lo, range: 127.0.1.1-127.0.255.254, probe: false, leaseTime: 24h }]
ports: { dhcp: 0, pxe: 0, tftp: 0, http: 0 }
admin: { listen: "127.0.0.1:0" }
`,
  "site.yaml": `${BASICS}---
- { kind: BootProfile, name: caller, kernel: os/vmlinuz, args: ["done={{ .urls.done }}"], ignition: node }
- { kind: Workflow, name: call-back, overwrite: true, steps: [{ do: boot, bootProfile: caller, until: callback }] }
- { kind: Workflow, name: work, overwrite: true, steps: [{ do: inventory }, { do: script, run: "true" }] }
- { kind: Rule, name: installs, match: { oui: "${KINDS.installs}:00" }, workflow: call-back }
- { kind: Rule, name: works, match: { oui: "${KINDS.works}:00" }, workflow: work }
`,
  ...Object.fromEntries(
    ["os/vmlinuz", "os/initrd.img", "discovery/x86_64/vmlinuz", "discovery/x86_64/initrd.img"].map((name) => [
      `assets/${name}`,
      name,
    ]),
  ),
};

export const siteFolder = (t) => folderWith(t, FILES);

/** `bootsmith serve` as a process of its own, on loopback. `wrapper` is a command that ends by becoming the rest. */
export async function serveOnLoopback(t, folder, wrapper = []) {
  const command = ["setpriv", "--pdeathsig", "KILL", ...wrapper, ...bootsmithCommand()];
  rmSync(join(folder, "data/admin.url"), { force: true });
  const args = ["serve", "--config", "bootsmith.yaml", "--apply", "site.yaml"];
  const program = launch(t, args, { cwd: folder, command, env: { PATH: process.env.PATH } });
  /** As the daemon sees it, which may be in a mount namespace. */
  const data = `/proc/${program.child.pid}/root${folder}/data`;
  const read = (name) => existsSync(join(data, name)) && readFileSync(join(data, name), "utf8").trim();
  const unlessEnded = <T>(work: Promise<T>) =>
    Promise.race([work, program.ended.then(({ stderr }) => Promise.reject(new Error(`the daemon ended: ${stderr}`)))]);
  const hasStarted = () => program.child.exitCode !== null || program.child.signalCode !== null || read("admin.url");
  const admin = await unlessEnded(until("the daemon to start", hasStarted));
  const headers = { authorization: `Bearer ${read("admin.token")}` };

  const answer = async (url, request = {}) => {
    const response = await fetch(url, request);
    return { status: response.status, text: await response.text() };
  };
  const api = (method, path, body = undefined) =>
    answer(`${admin}/api/v1/${path}`, { method, headers, body: JSON.stringify(body) });
  const succeeding = async (answering) => {
    const { status, text } = await answering;
    if (status >= 300) throw new Error(`${status} ${text}`);
    return text;
  };
  const call = async (method, path, body = undefined) => JSON.parse(await succeeding(api(method, path, body)));
  const { ports } = await call("GET", "server");
  const dhcp = await dhcpClient(t, ports.dhcp);
  const http = (url, body = undefined) =>
    answer(new URL(url, `http://127.0.0.1:${ports.http}`), { method: body === undefined ? "GET" : "POST", body });

  return {
    ...program,
    data,
    ports,
    dhcp,
    api,
    http,
    /** These two throw at a refusal. */
    call,
    fetch: (url, body = undefined) => succeeding(http(url, body)),
    health: () => answer(`${admin}/healthz`),
    lease: (mac, options: object = ipxe()) => unlessEnded(dhcp.lease(mac, options)),
    /** The boot script, and the URLs in it. */
    async script(mac) {
      const text = await succeeding(http(`/boot/${mac}/script.ipxe`));
      const arg = (key) => new RegExp(` ${key}=(\\S+)`).exec(text)?.[1];
      return { text, ignition: arg("ignition.config.url"), done: arg("done") };
    },
    async list(kinds) {
      const items = [];
      for (let after = ""; ;) {
        const page = await call("GET", kinds + after);
        items.push(...page.items);
        if (!page.next) return items;
        after = `?after=${encodeURIComponent(page.next)}`;
      }
    },
  };
}
