import type { Inventory } from "./inventory.js";
import type { Entry } from "./report.js";

// What makers leave in a field that they didn't fill, in lower case and without spaces or punctuation.
const PLACEHOLDER = new RegExp(
  `^(${[
    "tobefilled(byoem)?|oem|defaultstring|default|invalid|unknown|undefined|empty|none|null|na",
    "not(specified|applicable|available|defined|present|settable)",
    "(system|chassis|baseboard|type[12]board|type1)?(serial(number)?|productname|manufacturer|vendorname\\d?)",
    "systemname|0?123456789?0?|0*|x{3,}|f{6,}",
  ].join("|")})$`,
);

type Product = Pick<Inventory, "uuid" | "serial" | "manufacturer" | "model" | "bios">;

export function productOf(report: Entry): Product {
  const filled = (text: string | undefined): boolean =>
    text !== undefined && !PLACEHOLDER.test(text.toLowerCase().replace(/[^\p{L}\d]/gu, ""));
  const dmi = (name: string): string | undefined => report.text(`sys/class/dmi/id/${name}`);
  const tree = (name: string): string | undefined => report.text(`sys/firmware/devicetree/base/${name}`);
  const version = [dmi("bios_version")].find(filled);
  return {
    // The kernel has already turned the first three fields round, as is done for DHCP option 97.
    uuid: report
      .matching("sys/class/dmi/id/product_uuid", /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i, "a UUID")
      ?.toLowerCase(),
    // A machine built from parts has only its board's serial number.
    serial: [dmi("product_serial"), dmi("board_serial"), tree("serial-number")].find(filled),
    manufacturer: [
      dmi("sys_vendor"),
      dmi("board_vendor"),
      /^[^,]*[^, ](?= ?,)/.exec(tree("compatible") ?? "")?.[0],
    ].find(filled),
    model: [dmi("product_name"), dmi("board_name"), tree("model")].find(filled),
    bios: version === undefined ? undefined : { version },
  };
}
