// A site whose machines boot without a disk, with the test in the place of their initrds.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { standIn } from "../systems/upstream.js";
import { everyMachine, send } from "./agent.js";
import { writeFiles } from "./folder.js";
import { LOGIN, serveSystem } from "./install.js";

export const disklessSite = (fields = {}) =>
  everyMachine([{ do: "diskless", os: "mine", ...LOGIN, ...fields }], { repeat: "always" });

/** Puts a pretend kernel and initrd where the daemon would make the real ones for each image that it has. */
export function pretendKits(assets) {
  for (const name of readdirSync(join(assets, ".systems/images")).filter((one) => one.endsWith(".raw")))
    writeFiles(join(assets, "diskless", name.slice(0, -4)), { vmlinuz: `kernel of ${name}`, "initrd.img": "initrd" });
}

/** The shell variables at the top of the script that the initrd fetches. */
export const rootIn = (script) => {
  const value = (name) => new RegExp(`^${name}='([^']*)'`, "m").exec(script)?.[1];
  return { port: Number(value("nbd_port")), name: value("nbd_name"), machineId: value("machine_id"), value };
};

export async function serveDiskless(t, fields = {}, options = {}) {
  const site = await serveSystem(t, { config: { mirrors: (await standIn(t)).mirrors }, ...options });
  pretendKits(site.config.assets);
  await site.apply(disklessSite(fields));
  /** Resolves to its root, or to why it waits. */
  async function boot(mac) {
    const { arg, kernel, script } = await site.netboot(mac);
    if (!kernel) return { waits: script };
    const sent = (await site.http(kernel)).text;
    const root = rootIn((await send(`${arg("bootsmith.attempt")}/root`)).text);
    await send(`${arg("bootsmith.attempt")}/done`, root.value("host_key_pub"));
    return { ...root, kernel: sent };
  }
  return Object.assign(site, { boot });
}
