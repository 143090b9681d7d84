import type { Network } from "../../fleet/leases/networks.js";
import type { Firmware } from "../../net/client.js";
import type { Power } from "../../resources/power.js";
import type { PowerControl } from "../way.js";
import { openHttp } from "./http.js";
import { openIpmi } from "./ipmi.js";
import { openLibvirt } from "./libvirt.js";
import { openRedfish } from "./redfish.js";
import { openWakeOnLan } from "./wake-on-lan.js";

/** What a way needs that its settings don't say. */
export interface PowerContext {
  /** The value of `passwordSecret`. */
  readonly password?: string;
  /** The one that it netboots from comes first. */
  readonly macs: readonly string[];
  /** As it last netbooted. */
  readonly firmware?: Firmware;
  /** The one that the machine is on, if that is known. */
  readonly network?: Pick<Network, "interface" | "relayed" | "subnet">;
}

/** Sends nothing until a method is called. */
export function openPower(settings: Power, { password = "", macs, firmware, network }: PowerContext): PowerControl {
  switch (settings.via) {
    case "redfish":
      return openRedfish(settings, password);
    case "ipmi":
      return openIpmi(settings, password, firmware);
    case "wakeOnLan":
      return openWakeOnLan(macs, network);
    case "libvirt":
      return openLibvirt(settings, macs);
    case "http":
      return openHttp(settings, password);
  }
}
