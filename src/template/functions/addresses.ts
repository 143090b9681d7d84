import { contains, isAddress, parseSubnet, type Subnet, toAddress, toNumber } from "../../net/address.js";
import { parseMac } from "../../net/mac.js";
import { Fault } from "../error.js";
import { fixed, type FunctionTable, integer, text } from "./signature.js";

/** No address is over 100 characters, so longer text isn't parsed at all. */
const short = (value: unknown): string => (text(value).length > 100 ? "" : text(value).trim());

function address(value: unknown): string {
  if (!isAddress(short(value))) throw new Fault("expected an IPv4 address, such as 10.0.0.1");
  return short(value);
}

function subnet(value: unknown): Subnet {
  const parsed = parseSubnet(short(value));
  if (!parsed) throw new Fault("expected an IPv4 subnet, such as 10.0.0.0/24");
  return parsed;
}

/** A decimal integer, which may be a string, as labels are. "010" is then ten, not octal. */
const decimal = (value: unknown): number =>
  integer(typeof value === "string" && /^[+-]?\d+$/.test(short(value)) ? Number(value) : value);

const sizeOf = ({ first, last }: Subnet): number => last - first + 1;
const prefixOfSize = (size: number): number => 32 - Math.round(Math.log2(size));

function host(number: number, network: Subnet): string {
  const value = (number < 0 ? network.last + 1 : network.first) + number;
  if (value < network.first || value > network.last) throw new Fault("the subnet has no host of that number");
  return toAddress(value);
}

function divide(bits: number, number: number, network: Subnet): string {
  const prefix = prefixOfSize(sizeOf(network)) + bits;
  if (bits < 0 || prefix > 32) throw new Fault("the prefix can't be extended by that many bits");
  if (number < 0 || number >= 2 ** bits) throw new Fault("the subnet's number doesn't fit into the added bits");
  return `${toAddress(network.first + number * 2 ** (32 - prefix))}/${prefix}`;
}

function withoutPrefix(cidr: string): string {
  subnet(cidr);
  return cidr.slice(0, cidr.indexOf("/"));
}

function add(offset: number, start: string): string {
  const value = toNumber(start) + offset;
  if (value < 0 || value >= 2 ** 32) throw new Fault("the result is outside the IPv4 addresses");
  return toAddress(value);
}

function prefixOfMask(mask: string): number {
  const size = 2 ** 32 - toNumber(mask);
  if (2 ** (32 - prefixOfSize(size)) !== size) throw new Fault("expected a netmask, such as 255.255.255.0");
  return prefixOfSize(size);
}

function maskOfPrefix(prefix: number): string {
  if (prefix < 0 || prefix > 32) throw new Fault("expected a prefix length from 0 to 32");
  return toAddress(2 ** 32 - 2 ** (32 - prefix));
}

function formatMac(separator: string, spelling: string): string {
  if (![":", "-", ".", ""].includes(separator)) throw new Fault('the separator must be ":", "-", "." or ""');
  const mac = parseMac(spelling);
  if (!mac) throw new Fault("expected a MAC address, such as 52:54:00:ab:cd:ef");
  return separator === "." ? mac.replace(/(..):(..)/g, "$1$2").replaceAll(":", ".") : mac.replaceAll(":", separator);
}

/** udev names the links under /dev/disk, and the kernel the rest. */
function partition(disk: string, number: number): string {
  if (disk === "") throw new Fault("the disk's path is empty");
  if (number < 1) throw new Fault("partitions are numbered from 1");
  return `${disk}${disk.startsWith("/dev/disk/") ? "-part" : /\d$/.test(disk) ? "p" : ""}${number}`;
}

export const addresses: FunctionTable = {
  cidrHost: fixed([decimal, subnet], host),
  cidrSubnet: fixed([decimal, decimal, subnet], divide),
  cidrNetmask: fixed([subnet], (network) => network.mask),
  cidrPrefix: fixed([subnet], (network) => prefixOfSize(sizeOf(network))),
  cidrAddress: fixed([short], withoutPrefix),
  cidrContains: fixed([address, subnet], (member, network) => contains(network, member)),
  ipAdd: fixed([decimal, address], add),
  netmaskToPrefixLength: fixed([address], prefixOfMask),
  prefixLengthToNetmask: fixed([decimal], maskOfPrefix),
  macFormat: fixed([text, short], formatMac),
  formatPartition: fixed([text, decimal], partition),
};
