import { dashed } from "../net/mac.js";
import type { Place } from "../documents/documents.js";
import type { Machine } from "../resources/kinds.js";
import type { Problem } from "../documents/problems.js";
import { powerOf, type FoundBmc } from "./bmc.js";

/** A place in somebody else's file. `resource` is such as "row 7". */
export type Origin = Place & Pick<Problem, "resource">;

export interface Draft {
  readonly value: { readonly kind: string; readonly name: string } & Record<string, unknown>;
  readonly origin: Origin;
  /** A YAML comment to print above the resource. */
  readonly comment?: string;
}

export type FoundMachine = Partial<Omit<Machine, "kind" | "macs">> &
  Pick<Machine, "macs"> & {
    /** Called once every file has been read, since the BMC may be described in another file. */
    bmc?: () => FoundBmc | undefined;
  };

/**
 * Decides which of two entries keeps a MAC, name or address that both have, the strongest first. A clash between `firm`
 * entries is an error. An `implied` entry has only a MAC, so it gives way without a note.
 */
const STRENGTHS = ["firm", "loose", "lease", "implied"] as const;
type Strength = (typeof STRENGTHS)[number];

/** A Machine that later entries may still add to. */
interface MachineDraft extends Draft {
  readonly value: Draft["value"] & { macs: string[]; hold?: boolean; provisioned?: boolean };
}

/** Why a config, or the group that needs it, can't be carried over. */
export class Unconvertible extends Error {}

export const describeOrigin = ({ file, line, resource }: Origin): string =>
  [[file, line].filter(Boolean).join(":"), resource].filter(Boolean).join(", ");

/** The nearest text that is a name. Empty if nothing of it can be. */
export const asName = (text: string): string =>
  text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/[^\w.-]+/g, "-")
    .slice(0, 200)
    .replace(/^[^A-Za-z0-9]+|[^A-Za-z0-9]+$/g, "");

/** An entry that gives way still hands on what protects a disk: an undeclared NIC would netboot as a blank machine. */
function merge({ macs, hold, provisioned }: FoundMachine, owners: Map<string, MachineDraft>): void {
  for (const owner of macs.flatMap((mac) => owners.get(`MAC ${mac}`) ?? [])) {
    if (hold) owner.value.hold = true;
    if (provisioned) owner.value.provisioned = true;
    for (const mac of macs) {
      if (owners.has(`MAC ${mac}`)) continue;
      owner.value.macs.push(mac);
      owners.set(`MAC ${mac}`, owner);
    }
  }
}

/** What the readers of the formats have found: resources, what wasn't carried over, and what is wrong. */
export class ImportResults {
  readonly notes: Problem[] = [];
  readonly problems: Problem[] = [];
  /** The name of the machine that each BMC was carried over for. */
  readonly bmcOwners = new Map<string, string>();
  readonly #drafts: Draft[] = [];
  readonly #machines: { machine: FoundMachine; origin: Origin; strength: Strength }[] = [];
  readonly #titles = new Set<string>();
  readonly #shared = new Map<string, string>();

  constructor(
    private readonly provisioned: boolean,
    /** True if the user has named a file for the BMCs' passwords. */
    readonly importsBmcs: boolean,
  ) {}

  note(origin: Origin, message: string): void {
    this.notes.push({ ...origin, path: [], message });
  }

  fail(origin: Origin, message: string): void {
    this.problems.push({ ...origin, path: [], message });
  }

  /** Adds a resource and returns its name, which gets a number if another of its kind has that name. */
  add(kind: string, wanted: string, fields: Record<string, unknown>, origin: Origin, comment?: string): string {
    const base = asName(wanted) || "imported";
    let name = base;
    for (let number = 2; this.#titles.has(`${kind} ${name}`); number++) name = `${base}-${number}`;
    this.#titles.add(`${kind} ${name}`);
    this.#drafts.push({ value: { kind, name, ...fields }, origin, comment });
    return name;
  }

  /** Like `add`, but an identical earlier resource is reused. */
  addOrReuse(kind: string, wanted: string, fields: Record<string, unknown>, origin: Origin, comment?: string): string {
    const key = JSON.stringify([kind, wanted, fields]);
    const name = this.#shared.get(key) ?? this.add(kind, wanted, fields, origin, comment);
    this.#shared.set(key, name);
    return name;
  }

  addMachine(machine: FoundMachine, origin: Origin, strength: Strength = "firm"): void {
    this.#machines.push({ machine, origin, strength });
  }

  noteSkippedBmcs({ file }: Origin): void {
    this.note({ file }, "BMCs are carried over only with --secrets FILE, which is where their passwords then go");
  }

  /** Machines come first, so that output which is cut short has no rule without them. */
  finish(): Draft[] {
    const owners = new Map<string, MachineDraft>();
    const machines: MachineDraft[] = [];
    const ordered = this.#machines.toSorted((a, b) => STRENGTHS.indexOf(a.strength) - STRENGTHS.indexOf(b.strength));
    for (const { machine, origin, strength } of ordered) {
      const taken = (what: string, value: string | undefined): boolean => {
        const owner = value === undefined ? undefined : owners.get(`${what} ${value.toLowerCase()}`);
        const clash = owner && `the ${what} ${value ?? ""} is also that of ${describeOrigin(owner.origin)}`;
        if (clash && strength === "firm") this.fail(origin, clash);
        else if (clash && strength !== "implied")
          this.note(
            origin,
            `${clash}, so ${what === "MAC" ? "this entry adds only its other MACs and any hold to that machine" : "it is left out here"}`,
          );
        return owner !== undefined;
      };
      const { macs, ip: address, name: given, hostname, bmc, ...rest } = machine;
      const named = given === undefined ? "" : asName(given);
      if (macs.filter((mac) => taken("MAC", mac)).length > 0) {
        merge(machine, owners);
        continue;
      }
      if (taken("serial", rest.serial)) continue;
      const [mac] = macs;
      const name = named && !taken("name", named) ? named : mac ? dashed(mac) : `pi-${rest.serial ?? ""}`;
      const ip = taken("address", address) ? undefined : address;
      if (given !== undefined && named !== given)
        this.note(origin, `"${given}" can't be a name, so the machine is named ${name}`);
      if (bmc && !this.importsBmcs) this.noteSkippedBmcs(origin);
      const found = this.importsBmcs ? bmc?.() : undefined;
      const power = found && { power: powerOf(found, name, this) };
      const fields = { macs: [...macs], ip, hostname: hostname === name ? undefined : hostname, ...rest, ...power };
      const draft = {
        value: { kind: "Machine", name, ...fields, ...(this.provisioned && { provisioned: true }) },
        origin,
      };
      const keys = [`name ${name.toLowerCase()}`, `address ${ip ?? ""}`, `serial ${rest.serial ?? ""}`];
      for (const key of [...macs.map((one) => `MAC ${one}`), ...keys]) owners.set(key, draft);
      machines.push(draft);
    }
    return [...machines, ...this.#drafts];
  }
}
