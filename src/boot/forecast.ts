import { bootMacOf, type MachineRecord } from "../fleet/records/index.js";
import type { BootFiles } from "../fleet/views/forecast.js";
import type { NetbootClient } from "../net/client.js";
import { chooseBootFile } from "./boot-file.js";
import type { BootService } from "./boot-service.js";
import { imageObstacle } from "./images.js";

const LOADER_NAMES = {
  ipxe: "iPXE",
  "ipxe-snp": "iPXE",
  "ipxe-native": "iPXE",
  grub: "GRUB",
  pxelinux: "PXELINUX or U-Boot",
};

/** The ROM that such a machine usually has. One that is iPXE already needs no loader. */
function romOf({ boot: facts = {} }: MachineRecord): NetbootClient {
  return { program: facts.firmware === "rpi" || facts.firmware === "uboot" ? facts.firmware : "pxe", facts };
}

/** What a forecast needs to know of the files on this daemon's disk. */
export function bootFiles(boot: BootService, server: () => string): BootFiles {
  return {
    server,
    async loader(machine, order) {
      const request = { client: romOf(machine), order, mac: bootMacOf(machine), server: server() };
      const choice = await chooseBootFile(boot.loaders, request);
      if (choice.kind === "file") return { file: choice.name || undefined };
      return { problem: choice.kind === "unbootable" ? choice.reason : undefined };
    },
    obstacle(machine, { loader }, rendered) {
      const { program } = romOf(machine);
      if (program === "rpi") return boot.pis.obstacle(machine, rendered);
      return imageObstacle(boot, rendered, LOADER_NAMES[program === "uboot" ? "pxelinux" : loader]);
    },
  };
}
