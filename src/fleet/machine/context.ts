import type { Claim } from "../../resources/claim.js";
import type { Reader } from "../../store/table.js";
import { claims, runs, type MachineRecord, type RunRecord } from "../records/index.js";
import { isQuarantined } from "../records/quarantine.js";
import type { Registry } from "../registry.js";
import type { Catalog } from "../rules/catalog.js";
import type { CompiledClaim } from "../rules/compiled-claim.js";
import { matchRules, type RuleMatches } from "../rules/matches.js";
import type { InstallCandidate } from "./install-candidates.js";
import { twinOf, type Twin } from "./twins.js";

/** Whether the rules may run on the machine. Open enrollment approves every machine. */
const isApproved = ({ settings }: Pick<Registry, "settings">, { lifecycle }: MachineRecord): boolean =>
  lifecycle.approval !== "none" || settings.enrollment === "open";

/** On a proxy network, a machine that nobody has declared or approved may be anybody's. */
export const isOutsider = (registry: Pick<Registry, "networkOf">, machine: MachineRecord): boolean =>
  machine.lifecycle.approval === "none" && registry.networkOf(machine)?.mode === "proxy";

/** All that the choice of one machine's next boot depends on besides its record. Each part is read only if it is needed. */
export class MachineContext {
  #matched: RuleMatches | undefined;

  constructor(
    private readonly registry: Registry,
    private readonly reader: Reader,
    private readonly machine: MachineRecord,
  ) {}

  get catalog(): Catalog {
    return this.registry.catalog(this.reader);
  }

  get matched(): RuleMatches {
    return (this.#matched ??= matchRules(this.reader, this.machine, this.catalog));
  }

  get openRun(): RunRecord | undefined {
    const { openRun } = this.machine;
    return openRun === undefined ? undefined : this.reader.get(runs, openRun);
  }

  /** The claim that has the machine. */
  get claim(): Claim | undefined {
    const { claim } = this.machine.lifecycle;
    return claim && this.reader.get(claims, claim.id)?.spec;
  }

  /** The Pending claims that could come to have it. None can have an outsider, or a machine in diskless service. */
  get pendingClaims(): readonly CompiledClaim[] {
    return this.machine.lifecycle.diskless || this.outsider ? [] : this.registry.backlog(this.reader);
  }

  get twin(): Twin | undefined {
    return twinOf(this.reader, this.machine);
  }

  /** Defined while `bootsmith install` proposes this machine. `age` is the time since it came. */
  get candidate(): (InstallCandidate & { age: number }) | undefined {
    const candidate = this.registry.installCandidates.of(this.machine);
    return candidate && { ...candidate, age: this.registry.clock() - candidate.since };
  }

  /** It is a Raspberry Pi, and the daemon has found no way to the image that its discovery OS is made from. */
  get lacksPiImage(): boolean {
    return this.machine.boot?.firmware === "rpi" && this.registry.discoveryBuilds.status("rpi")?.state === "Failed";
  }

  get quarantined(): boolean {
    return isQuarantined(this.reader, this.machine);
  }

  get approved(): boolean {
    return isApproved(this.registry, this.machine);
  }

  get outsider(): boolean {
    return isOutsider(this.registry, this.machine);
  }
}
