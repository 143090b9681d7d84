import { parseSubnet } from "../facts/address.js";
import { ARCHITECTURES, FIRMWARES, parseArch } from "../facts/client.js";
import { parseMac, parseOui } from "../facts/mac.js";

/** Looks a fact up by the name that a match uses. A list holds one value for each NIC. */
export type Facts = (name: string) => string | readonly string[] | undefined;

export interface FactType {
  /** What a valid value is, for an error. */
  readonly is: string;
  /** The spelling in which values are compared, or undefined for one that the fact can never have. */
  canonical(text: string): string | undefined;
  /** True if the value is bytes, which a regex may spell in several ways. */
  readonly bytes?: boolean;
  readonly numeric?: boolean;
}

const anyCase: FactType = { is: "text", canonical: (text) => text.toLowerCase() };
const exact: FactType = { is: "text", canonical: (text) => text, numeric: true };

const TYPES = new Map<string, FactType>([
  ["mac", { is: "a MAC such as 52:54:00:ab:cd:ef", canonical: parseMac, bytes: true }],
  ["oui", { is: "an OUI such as b8:27:eb", canonical: parseOui, bytes: true }],
  ["vendor", anyCase],
  ["arch", { is: `one of ${ARCHITECTURES.join(", ")}`, canonical: parseArch }],
  [
    "firmware",
    {
      is: `one of ${FIRMWARES.join(", ")}`,
      canonical: (text) => FIRMWARES.find((name) => name === text.toLowerCase()),
    },
  ],
  ["subnet", { is: "a subnet such as 10.0.0.0/24", canonical: (text) => parseSubnet(text)?.cidr }],
  ["circuitId", anyCase],
  ["uuid", anyCase],
  ["name", anyCase],
  ["model", anyCase],
  ["serial", anyCase],
]);

export const FACT_NAMES = [...TYPES.keys(), "labels.KEY"];

export function factType(name: string): FactType | undefined {
  return /^labels\../.test(name) ? exact : TYPES.get(name);
}
