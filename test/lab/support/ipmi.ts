import { once } from "node:events";
import { chmodSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { writeFiles } from "../../support/folder.js";
import type { Host } from "./host.js";

export const IPMI_PASSWORD = "s3cret-$HOME;x";

/** What the BMC is wired to. At each boot, its firmware asks whether the BMC wants that one from the network. */
export type Board = { start(wantsNetboot: () => boolean): unknown; stop(): unknown };

/** OpenIPMI's simulated BMC, with the users admin and operator, and the power off. It has only cipher suite 3. */
export async function startIpmiSim(host: Host, address: string, board?: Board) {
  const folder = host.lab.folder("ipmi");
  const state = { power: "0", boot: "default" };
  /** What it has done to the board, such as "power 1". */
  const actions: string[] = [];

  function wantsNetboot() {
    const { boot } = state;
    state.boot = "default";
    return boot === "pxe";
  }

  const wiring = createServer(async (request, response) => {
    const [, verb, name, value] = request.url.split("/");
    if (verb === "get") return response.end(`${name}:${state[name]}\n`);
    actions.push(`${name} ${value}`);
    if (name === "power" && value !== state.power) await (value === "1" ? board?.start(wantsNetboot) : board?.stop());
    state[name] = value;
    response.end();
  });
  await once(wiring.listen(join(folder, "board")), "listening");
  host.lab.defer(() => wiring.close().closeAllConnections());

  writeFiles(folder, {
    "chassis.sh": `#!/bin/sh\nexec curl --silent --noproxy '*' --unix-socket ${folder}/board "http://board/$1/$2/$3"\n`,
    "lan.conf": `name "lab"
set_working_mc 0x20
startlan 1
  addr ${address} 623
  priv_limit admin
  guid a123456789abcdefa123456789abcdef
endlan
chassis_control "${folder}/chassis.sh"
user 2 true "admin" "${IPMI_PASSWORD}" admin 10
user 3 true "operator" "${IPMI_PASSWORD}" operator 10
`,
    "bmc.emu": "mc_setbmc 0x20\nmc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02\nmc_enable 0x20\n",
  });
  chmodSync(join(folder, "chassis.sh"), 0o755);
  const files = ["-c", join(folder, "lan.conf"), "-f", join(folder, "bmc.emu"), "-s", folder];
  const program = host.start("ipmi_sim", ["ipmi_sim", ...files, "-n"]);
  await program.until("its port", async () => (await host.run(["ss", "-Hlun", "sport", "623"])) !== "");
  return { program, state, actions };
}
