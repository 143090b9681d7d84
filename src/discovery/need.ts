import { claims, machines, type ClaimRecord, type MachineRecord } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { firstWriteOf } from "../fleet/render/writes.js";
import type { Catalog } from "../fleet/rules/catalog.js";
import { PI_SYSTEM } from "../fleet/rules/discovery.js";
import { compileMatch } from "../match/matcher.js";
import { typeOf, type Claim } from "../resources/claim.js";
import { BootProfile, type Definition, type Workflow } from "../resources/kinds.js";
import { variantsOf } from "../resources/references.js";
import { systemsIn } from "../resources/steps.js";
import type { Target } from "./architecture.js";

/** A config that partitions isn't known until it is rendered, and the machine that meets it asks for the build. */
function mayWrite(workflow: Workflow, { profiles }: Catalog): boolean {
  const isInstaller = (profile: BootProfile | undefined): boolean =>
    profile !== undefined && variantsOf(profile).some(([, fields]) => fields.installIgnition !== undefined);
  return (
    firstWriteOf(workflow) !== undefined ||
    workflow.steps.some((step) => step.do === "boot" && isInstaller(profiles.get(step.bootProfile ?? "")))
  );
}

/** The first definition that makes machines boot the discovery OS, if there is one. */
export function definitionNeedingDiscovery(catalog: Catalog): Definition | undefined {
  const needs = (workflow: Workflow): boolean =>
    workflow.steps.some((step) => step.do !== "boot") || (!workflow.overwrite && mayWrite(workflow, catalog));
  const [hardwareProfile] = catalog.hardwareProfiles.values();
  return hardwareProfile ?? catalog.inquiring.items[0] ?? [...catalog.workflows.values()].find(needs);
}

const claimNeedsDiscovery = ({ match = {}, providers = [] }: Claim): boolean =>
  providers.some((use) => typeOf(use) === "storage") || compileMatch(match).usesInventory;

function targetOf({ boot, spec }: MachineRecord): Target {
  if (boot ? boot.firmware === "rpi" : spec.serial !== undefined) return "rpi";
  return boot?.arch === "arm64" ? "arm64" : "x86_64";
}

/** The kinds of machine that the definitions show the site to have. */
function targetsOf({ profiles, workflows }: Catalog): Target[] {
  const hasArm = [...profiles.values()].some(({ arch }) => arch?.arm64);
  const hasPis = [...workflows.values()].flatMap(systemsIn).some(({ os }) => os === PI_SYSTEM);
  return ["x86_64", ...(hasArm ? (["arm64"] as const) : []), ...(hasPis ? (["rpi"] as const) : [])];
}

/** Machines are read a page at a time, so that a large fleet doesn't hold up DHCP. */
const PAGE = 250;

/** Follows the store, to tell which kinds of machine the site needs a discovery OS for. */
export class DiscoveryNeed {
  readonly #claims = new Set<string>();
  readonly #seen = new Set<Target>();
  /** How far the stored machines have been searched. Undefined when that is done. */
  #search: { after?: string } | undefined = {};
  #known: { catalog: Catalog; needed: boolean; targets: Target[] } | undefined;

  constructor(private readonly registry: Registry) {
    const { db } = registry;
    for (const claim of db.list(claims)) this.#followClaim(claim.id, claim);
    db.watch(claims, (id, claim) => this.#followClaim(id, claim));
    db.watch(machines, (_id, machine) => machine && this.#seen.add(targetOf(machine)));
  }

  /** Each call also searches one more page of machines. */
  targets(): Target[] {
    const catalog = this.registry.catalog(this.registry.db);
    if (this.#known?.catalog !== catalog)
      this.#known = { catalog, targets: targetsOf(catalog), needed: definitionNeedingDiscovery(catalog) !== undefined };
    const { needed, targets } = this.#known;
    // Even then, a diskless Pi needs the discovery OS to wait in.
    if (!needed && this.#claims.size === 0) return targets.filter((target) => target === "rpi");
    this.#searchOn();
    return [...new Set([...targets, ...this.#seen])];
  }

  #searchOn(): void {
    if (!this.#search) return;
    const page = [...this.registry.db.list(machines, { ...this.#search, limit: PAGE })];
    this.#search = page.length < PAGE ? undefined : { after: page.at(-1)?.id };
    for (const machine of page) this.#seen.add(targetOf(machine));
  }

  #followClaim(id: string, claim: ClaimRecord | undefined): void {
    if (claim && claim.phase !== "Released" && claimNeedsDiscovery(claim.spec)) this.#claims.add(id);
    else this.#claims.delete(id);
  }
}
