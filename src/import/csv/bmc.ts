// The columns of a spreadsheet that describe a machine's BMC.
import { isIP } from "node:net";
import { hostPort, type BmcAccess, type FoundBmc } from "../bmc.js";
import type { ImportResults, Origin } from "../results.js";

export const BMC_ROLES = ["bmc", "bmcUser", "bmcPassword", "bmcProtocol", "bmcFingerprint"] as const;
export type BmcRole = (typeof BMC_ROLES)[number];

export const isBmcRole = (role: string): role is BmcRole => BMC_ROLES.some((one) => one === role);

/** These vendors' BMCs come with IPMI over the LAN switched off. */
const SPEAKS_REDFISH = /redfish|ilo|drac|xcc|cimc|irmc/i;
const A_BMC = /^(?:bmc|ipmi|redfish|ilo|i?drac|imm|xcc|cimc|irmc|oob)+\d?(.*)/;

/** By what follows the BMC's name, in a header's letters and digits. */
const ENDINGS: readonly (readonly [BmcRole, RegExp])[] = [
  ["bmc", /^((ip(v[46])?)?(add?r(ess?e?)?)?|host(name)?|fqdn|ur[li]|endpoint)$/],
  ["bmcUser", /^(user(name|id)?|login|account)$/],
  ["bmcPassword", /^(pass(w(or[dt]|d))?|pwd?)$/],
  ["bmcProtocol", /^(protocol|driver)$/],
  ["bmcFingerprint", /^(cert(ificate)?)?(fingerprint|sha256)$/],
];

/** The cells must agree, since "IPMI" may head yes and no, and "BMC Login" `admin/hunter2`. */
export function bmcRoleOf(header: string, cells: readonly string[]): BmcRole | undefined {
  const ending = A_BMC.exec(header)?.[1];
  const role = ending === undefined ? undefined : ENDINGS.find(([, pattern]) => pattern.test(ending))?.[0];
  if (role === "bmc" && ending === "")
    return cells.some(
      (cell) => isIP(cell) > 0 || /:\/\/|^[\w-]+(\.[\w-]+)*\.([a-z]+|\d+\.\d+\.\d+)(:\d+)?$/i.test(cell),
    )
      ? role
      : undefined;
  return role === "bmcUser" && cells.some((cell) => /[:/]/.test(cell)) ? undefined : role;
}

/** A URL's scheme may name the protocol, as Metal3's do: `ipmi://`, `idrac-redfish://` or `redfish+http://`. */
function accessOf(given: string, protocol: string | undefined, header: string): BmcAccess | undefined {
  const [, scheme, rest = given] = /^([\w+-]+):\/\/(.*)/.exec(given) ?? [];
  const said = protocol ?? scheme ?? (SPEAKS_REDFISH.test(header) ? "redfish" : "ipmi");
  // A prefix length is the network's.
  const place = hostPort(rest.replace(/^([\d.]+)\/\d\d?$/, "$1"), undefined, "");
  if (/ipmi|lanplus/i.test(said))
    return {
      via: "ipmi",
      address: /^https?$/i.test(scheme ?? "") ? place.replace(/(:\d+)?(\/.*)?$/, "") : place.replace(/\/$/, ""),
    };
  if (!SPEAKS_REDFISH.test(said) && !/^https?$/i.test(said)) return undefined;
  // Any other path is that of a web page.
  const url = `${/http$/i.test(scheme ?? "") ? "http" : "https"}://${/\/redfish\/v1\/Systems\//i.test(place) ? place : place.replace(/[/?#][^@]*$/, "")}`;
  return { via: "redfish", url };
}

/** `header` is that of the column of addresses. */
export function bmcOfRow(
  cells: Partial<Record<BmcRole, string>>,
  header: string,
  origin: Origin,
  results: ImportResults,
): FoundBmc | undefined {
  const { bmc, bmcUser: user, bmcPassword: password, bmcProtocol, bmcFingerprint: fingerprint } = cells;
  const access = bmc === undefined ? undefined : accessOf(bmc, bmcProtocol, header);
  const isMangled = /^\d[.,]\d+E\+\d+$/i.test(password ?? "");
  if (access && !isMangled)
    return { access: { ...access, ...(access.via === "redfish" && { fingerprint }) }, user, password, origin };
  const fault =
    bmc === undefined
      ? "it has no address"
      : isMangled
        ? "a spreadsheet has read its password as a number: format the column as text"
        : "its protocol is neither IPMI nor Redfish";
  results.note(origin, `the BMC isn't carried over: ${fault}`);
  return undefined;
}
