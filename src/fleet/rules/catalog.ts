import { LRUCache } from "lru-cache";
import { MatchIndex } from "../../match/match-index.js";
import { compileMatch, type Matcher } from "../../match/matcher.js";
import { catalogue } from "../../resources/catalogue.js";
import type { Provider } from "../../resources/claim.js";
import type { BootProfile, Definition, HardwareProfile, Rule, Template, Workflow } from "../../resources/kinds.js";
import type { OperatingSystem } from "../../resources/operating-system.js";
import { stepName, type DisklessStep, type InstallerStep, type Step } from "../../resources/steps.js";
import { sampleOf } from "../../resources/system-steps.js";

export interface CompiledRule extends Rule {
  readonly matcher: Matcher;
}

/** Compiled matches by their source, so that a change to one rule doesn't compile all the others again. */
const MATCHERS = new LRUCache<string, Matcher>({
  maxSize: 2 ** 21,
  sizeCalculation: (_matcher, source) => source.length + 100,
  memoMethod: (source) => compileMatch(JSON.parse(source) as Rule["match"]),
});

export const compareRules = (a: Rule, b: Rule): number =>
  b.priority - a.priority || (a.name < b.name ? -1 : +(a !== b));

/** All the definitions at one revision, ready for use on a packet's path. */
export class Catalog {
  readonly templates = new Map<string, Template>();
  readonly profiles = new Map<string, BootProfile>();
  readonly workflows = new Map<string, Workflow>();
  readonly hardwareProfiles = new Map<string, HardwareProfile>();
  readonly providers = new Map<string, Provider>();
  /** The Secrets' values, by name. */
  readonly secrets = new Map<string, string>();
  readonly #systems = new Map<string, OperatingSystem>();
  /** By priority, then by name. */
  readonly rules: CompiledRule[] = [];
  readonly enabled: MatchIndex<CompiledRule>;
  /** Those of the enabled rules that give labels, and those that ask about inventory. */
  readonly labelling: MatchIndex<CompiledRule>;
  readonly inquiring: MatchIndex<CompiledRule>;
  /** The labels that the enabled rules can give, as names of facts. */
  readonly givenLabels: ReadonlySet<string>;
  readonly givesLoaders: boolean;
  readonly givesMenus: boolean;

  constructor(readonly definitions: readonly Definition[]) {
    for (const resource of definitions) {
      if (resource.kind === "Template") this.templates.set(resource.name, resource);
      if (resource.kind === "BootProfile") this.profiles.set(resource.name, resource);
      if (resource.kind === "OperatingSystem") this.#systems.set(resource.name, resource);
      if (resource.kind === "HardwareProfile") this.hardwareProfiles.set(resource.name, resource);
      if (resource.kind === "Provider") this.providers.set(resource.name, resource);
      if (resource.kind === "Secret") this.secrets.set(resource.name, resource.value);
      if (resource.kind === "Rule")
        this.rules.push(Object.assign({ matcher: MATCHERS.memo(JSON.stringify(resource.match)) }, resource));
    }
    for (const resource of definitions)
      if (resource.kind === "Workflow") this.workflows.set(resource.name, this.runnable(resource));
    this.rules.sort(compareRules);
    const enabled = this.rules.filter((rule) => rule.enabled);
    this.enabled = new MatchIndex(enabled);
    this.labelling = new MatchIndex(enabled.filter((rule) => rule.labels));
    this.inquiring = new MatchIndex(enabled.filter((rule) => rule.matcher.usesInventory));
    this.givenLabels = new Set(enabled.flatMap(({ labels = {} }) => Object.keys(labels).map((key) => `labels.${key}`)));
    this.givesLoaders = enabled.some((rule) => rule.loader);
    this.givesMenus = enabled.some((rule) => rule.menu);
  }

  /** The site's own comes before the catalogue's. */
  system(name: string): OperatingSystem | undefined {
    return this.#systems.get(name) ?? catalogue().get(name);
  }

  /** By name. */
  systems(): OperatingSystem[] {
    return [...new Map([...catalogue(), ...this.#systems]).values()].sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Installing a system that has no image is booting its installer, and then waiting as any boot step does. So is a diskless boot. */
  runnable(workflow: Workflow): Workflow {
    const steps = workflow.steps.map((step): Step | InstallerStep | DisklessStep => {
      if (step.do === "diskless") {
        const { timeout, retries, os, version } = step;
        return { do: "boot", name: stepName(step), timeout, retries, os, version, until: "callback", diskless: step };
      }
      const entry = step.do === "install" ? this.system(step.os) : undefined;
      if (step.do !== "install" || !entry || sampleOf(entry).image) return step;
      const { timeout, retries, os, version } = step;
      const until = sampleOf(entry).ssh === false ? undefined : "callback";
      return { do: "boot", name: stepName(step), timeout, retries, os, version, until, install: step };
    });
    return { ...workflow, steps };
  }
}
