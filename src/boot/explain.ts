import type { NetbootClient } from "../net/client.js";
import type { Leases } from "../fleet/leases/leases.js";
import { forecast } from "../fleet/views/forecast.js";
import { bootMacOf, type MachineRecord } from "../fleet/records/index.js";
import type { Assumptions, Explanation } from "../resources/status.js";
import { chooseBootFile } from "./boot-file.js";
import type { BootService } from "./boot-service.js";
import { imageObstacle } from "./images.js";

const LOADER_NAMES = { ipxe: "iPXE", grub: "GRUB", pxelinux: "PXELINUX or U-Boot" };

/** The ROM that such a machine usually has. One that is iPXE already needs no loader. */
function romOf({ boot: facts = {} }: MachineRecord): NetbootClient {
  return { agent: facts.firmware === "rpi" || facts.firmware === "uboot" ? facts.firmware : "pxe", facts };
}

/** The fleet's forecast, with the files on this daemon's disk taken into account. */
export function explain(
  boot: BootService,
  leases: Leases,
  server: string,
  name: string,
  given: Assumptions,
): Promise<Explanation> {
  return forecast(boot.registry, name, given, {
    leases,
    server,
    async loader(machine, order) {
      const request = { client: romOf(machine), order, mac: bootMacOf(machine), server };
      const choice = await chooseBootFile(boot.loaders, request);
      if (choice.kind === "file") return { file: choice.name || undefined };
      return { problem: choice.kind === "unbootable" ? choice.reason : undefined };
    },
    obstacle(machine, { loader }, handout) {
      const { agent } = romOf(machine);
      if (agent === "rpi") return boot.pis.obstacle(machine, handout);
      return imageObstacle(boot.assets, handout, LOADER_NAMES[agent === "uboot" ? "pxelinux" : loader]);
    },
  });
}
