import { readdirSync, readFileSync } from "node:fs";
import { z } from "zod";
import { decode, locateProblems, readDocuments } from "../documents/documents.js";
import { check, Refusal, type Problem } from "../documents/problems.js";
import { ARCHITECTURES } from "../net/client.js";
import { OperatingSystem } from "./operating-system.js";

const FOLDER = new URL("../../../catalogue/", import.meta.url);

/** The entries in these files, by name. A Refusal calls a file by its title. */
export function readEntries(files: readonly [title: string, path: string | URL][]): Map<string, OperatingSystem> {
  const problems: Problem[] = [];
  const sources = files.flatMap(([title, path]) => readDocuments(decode(readFileSync(path), title), title, problems));
  const entries = sources.flatMap(({ value }, document) => check(OperatingSystem, value, problems, { document }) ?? []);
  if (problems.length > 0) throw Refusal.of(locateProblems(problems, sources));
  return new Map(entries.map((entry) => [entry.name, entry]));
}

let builtIn: ReadonlyMap<string, OperatingSystem> | undefined;

/** The operating systems that come with Bootsmith, by name. */
export function catalogue(): ReadonlyMap<string, OperatingSystem> {
  return (builtIn ??= readEntries(
    readdirSync(FOLDER)
      .filter((name) => name.endsWith(".yaml"))
      .sort()
      .map((name) => [`catalogue/${name}`, new URL(name, FOLDER)]),
  ));
}

export const SystemDownload = z
  .object({
    arch: z.enum(ARCHITECTURES).describe("The architecture"),
    version: z.string().optional().describe("The version. Absent while the current one is looked up"),
    state: z.enum(["Preparing", "Ready", "Failed"]).describe("Whether its files are here and verified"),
    message: z.string().optional().describe("What is being done, or what failed"),
    bytes: z.int().optional().describe("How many bytes of that are done"),
    size: z
      .int()
      .optional()
      .describe("How many there are. When `Ready`, the size of the disk that an image unpacks to"),
  })
  .describe("One version, as the daemon that answers has it");
export type SystemDownload = z.output<typeof SystemDownload>;

export const SystemStatus = z
  .object({
    name: z.string().describe("The entry's name"),
    description: z.string().optional().describe("The entry's description"),
    builtIn: z.boolean().describe("Whether it is the catalogue's entry, and not one that was applied"),
    architectures: z.array(z.enum(ARCHITECTURES)).describe("The architectures that it has"),
    installs: z.enum(["image", "installer", "nothing"]).describe("How it installs"),
    configure: z.enum(["cloud-init", "ignition"]).optional().describe("What its image reads at the first boot"),
    verifiedBy: z.enum(["signature", "checksum", "nothing"]).describe("The weakest check that any of its files gets"),
    tested: z.enum(["booted", "formats"]).optional().describe("As in the entry"),
    testedWith: z.string().optional().describe("As in the entry"),
    downloads: z.array(SystemDownload).describe("What this daemon has for each architecture, the latest version first"),
  })
  .describe("An operating system that can be named, and its downloads");
export type SystemStatus = z.output<typeof SystemStatus>;
