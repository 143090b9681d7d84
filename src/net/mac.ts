/** Reads `count` bytes written with colons, dashes, spaces, dots or nothing between them, in either case. */
function parseBytes(text: string, count: number): string | undefined {
  const groups = text
    .trim()
    .toLowerCase()
    .split(/[-:. ]/);
  // BSD tools drop leading zeros, as in 0:c:29:a:b:c.
  const padded = groups.length === count ? groups.map((group) => (group.length === 1 ? `0${group}` : group)) : groups;
  const digits = padded.join("");
  if (digits.length !== count * 2 || !padded.every((group) => /^([0-9a-f]{2})+$/.test(group))) return undefined;
  return digits.replace(/..(?!$)/g, "$&:");
}

/** The one spelling used inside and in the API, such as 52:54:00:ab:cd:ef, from any usual one. */
export function parseMac(text: string): string | undefined {
  return parseBytes(text, 6);
}

export function parseOui(text: string): string | undefined {
  return parseBytes(text, 3);
}

export function ouiOf(mac: string): string {
  return mac.slice(0, 8);
}

/** The spelling for names and URLs, where a colon means something else. */
export function dashed(mac: string): string {
  return mac.replaceAll(":", "-");
}

/** False for multicast, broadcast and all-zero addresses, which no NIC has. */
export function isUnicast(mac: string): boolean {
  return (parseInt(mac.slice(0, 2), 16) & 1) === 0 && mac !== "00:00:00:00:00:00";
}

/** What `doctor` asks DHCP as. It is locally administered, so no maker gives it to a NIC. */
export const DOCTOR_MAC = "02:62:73:64:6f:63";

const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, "0"));

export const hexByte = (byte: number): string => HEX[byte] ?? "";
