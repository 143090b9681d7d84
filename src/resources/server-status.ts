// What one daemon tells of itself and of its files.
import { z } from "zod";
import { Role } from "./team.js";

export const AssetStatus = z
  .object({
    state: z
      .enum(["Pending", "Verifying", "Downloading", "Ready", "Failed"])
      .describe(
        "`Pending` is waiting for its turn. `Verifying` is computing a checksum. Only a `Ready` file is served",
      ),
    bytes: z.int().describe("How much of the file is here"),
    size: z.int().optional().describe("The file's size, once that is known"),
    message: z.string().optional().describe("Why it failed, and how long it is until the next try"),
  })
  .describe("The file as the daemon that answers has it");
export type AssetStatus = z.output<typeof AssetStatus>;

const AssetsPlace = z.object({
  path: z.string(),
  identity: z.string().optional().describe("Its device, inode and time of birth, if it exists"),
});
export type AssetsPlace = z.output<typeof AssetsPlace>;

export const ServerInfo = z.object({
  assets: AssetsPlace.describe("The public folder, which `backup` and `export` keep out of"),
  version: z.string(),
  interfaces: z.array(z.object({ name: z.string(), address: z.string() })),
  ports: z.object({ dhcp: z.int(), pxe: z.int(), tftp: z.int(), http: z.int(), nbd: z.int() }),
});
export type ServerInfo = z.output<typeof ServerInfo>;

export const Faults = z.array(z.object({ part: z.string(), message: z.string() }));

export const ServerView = ServerInfo.extend({
  access: Role.describe("The role of the caller's token"),
  faults: Faults,
  daemons: z
    .array(z.object({ addresses: z.array(z.string()), leads: z.boolean() }))
    .describe("On etcd: those that share the store, this one first"),
});
export type ServerView = z.output<typeof ServerView>;

export const Finding = z.object({
  check: z.enum([
    "daemon",
    "settings",
    "interface",
    "ports",
    "privileges",
    "data",
    "dhcp",
    "resources",
    "loaders",
    "assets",
    "discovery",
  ]),
  result: z.enum(["ok", "note", "problem"]),
  message: z.string().describe("For a problem, with its remedy"),
});
export type Finding = z.output<typeof Finding>;
