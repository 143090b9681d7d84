import { isUnicast, parseMac } from "../net/mac.js";
import type { Nic } from "./inventory.js";
import { atMost, clean, known, type Entry } from "./report.js";

const ETHERNET = 1;
const PERMANENT = 0;

function permanentMac(nic: Entry): string | undefined {
  const own = nic.number("addr_assign_type") === PERMANENT ? nic.raw("address") : "";
  // A bond gives all of its members one address.
  const mac = parseMac(nic.text("bonding_slave/perm_hwaddr") ?? own);
  return mac && isUnicast(mac) ? mac : undefined;
}

function speedOf(nic: Entry): number | undefined {
  // Without a link, drivers refuse to say, or say -1 in 16 or 32 bits, signed or not.
  const speed = Number(/^[1-9]\d{0,6}$/.exec(nic.raw("speed"))?.[0]);
  return speed && speed !== 0xffff ? speed : undefined;
}

export function nicsOf(report: Entry): Nic[] {
  const wired = report
    .list("sys/class/net")
    .filter(([, nic]) => nic.number("type") === ETHERNET && !nic.has("phy80211") && !nic.has("device/physfn"));
  return atMost(64, "NICs", wired).map(([name, nic]) =>
    known({ name: clean(name), mac: permanentMac(nic), speed: speedOf(nic), driver: nic.text("device/driver") }),
  );
}
