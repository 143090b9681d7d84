import { claims, machines, type ClaimRecord, type MachineRecord } from "../fleet/records/index.js";
import type { Registry } from "../fleet/registry.js";
import { firstWriteOf } from "../fleet/render/writes.js";
import type { Catalog } from "../fleet/rules/catalog.js";
import { compileMatch } from "../match/matcher.js";
import { typeOf, type Claim } from "../resources/claim.js";
import { BootProfile, type Definition, type Workflow } from "../resources/kinds.js";
import { variantsOf } from "../resources/references.js";
import type { Architecture } from "./architecture.js";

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
  return hardwareProfile ?? catalog.inquiring[0] ?? [...catalog.workflows.values()].find(needs);
}

const claimNeedsDiscovery = ({ match = {}, providers = [] }: Claim): boolean =>
  providers.some((use) => typeOf(use) === "storage") || compileMatch(match).usesInventory;

/** A Raspberry Pi's ROM can't boot the discovery OS. */
const isArm = (machine: MachineRecord | undefined): boolean =>
  machine?.boot?.arch === "arm64" && machine.boot.firmware !== "rpi";

/** Machines are read a page at a time, so that a large fleet doesn't hold up DHCP. */
const PAGE = 250;

/** Follows the store, to tell which architectures the site needs a discovery OS for. */
export class DiscoveryNeed {
  readonly #claims = new Set<string>();
  #hasArmMachine = false;
  /** How far the stored machines have been searched for an arm64 one. Undefined when that is done. */
  #search: { after?: string } | undefined = {};
  #known: { catalog: Catalog; needed: boolean; hasArmProfile: boolean } | undefined;

  constructor(private readonly registry: Registry) {
    const { db } = registry;
    for (const claim of db.list(claims)) this.#followClaim(claim.id, claim);
    db.watch(claims, (id, claim) => this.#followClaim(id, claim));
    db.watch(machines, (_id, machine) => (this.#hasArmMachine ||= isArm(machine)));
  }

  /** Each call also searches one more page of machines. */
  architectures(): Architecture[] {
    const catalog = this.registry.catalog(this.registry.db);
    if (this.#known?.catalog !== catalog) {
      const hasArmProfile = [...catalog.profiles.values()].some(({ arch }) => arch?.arm64);
      this.#known = { catalog, hasArmProfile, needed: definitionNeedingDiscovery(catalog) !== undefined };
    }
    if (!this.#known.needed && this.#claims.size === 0) return [];
    return this.#known.hasArmProfile || this.#findsArmMachine() ? ["x86_64", "arm64"] : ["x86_64"];
  }

  #findsArmMachine(): boolean {
    if (this.#hasArmMachine || !this.#search) return this.#hasArmMachine;
    const page = [...this.registry.db.list(machines, { ...this.#search, limit: PAGE })];
    this.#search = page.length < PAGE ? undefined : { after: page.at(-1)?.id };
    return (this.#hasArmMachine = page.some(isArm));
  }

  #followClaim(id: string, claim: ClaimRecord | undefined): void {
    if (claim && claim.phase !== "Released" && claimNeedsDiscovery(claim.spec)) this.#claims.add(id);
    else this.#claims.delete(id);
  }
}
