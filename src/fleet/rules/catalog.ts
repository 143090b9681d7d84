import { compileMatch, type Matcher } from "../../match/matcher.js";
import type { Provider } from "../../resources/claim.js";
import type { BootProfile, Definition, HardwareProfile, Rule, Template, Workflow } from "../../resources/kinds.js";

export interface CompiledRule extends Rule {
  readonly matcher: Matcher;
}

/** All the definitions at one revision, ready for use on a packet's path. */
export class Catalog {
  readonly templates = new Map<string, Template>();
  readonly profiles = new Map<string, BootProfile>();
  readonly workflows = new Map<string, Workflow>();
  readonly hardwareProfiles = new Map<string, HardwareProfile>();
  readonly providers = new Map<string, Provider>();
  /** By priority, then by name. */
  readonly rules: CompiledRule[] = [];
  readonly enabled: readonly CompiledRule[];
  /** Those of the enabled rules that give labels, and those that ask about inventory. */
  readonly labelling: readonly CompiledRule[];
  readonly inquiring: readonly CompiledRule[];
  readonly givesLoaders: boolean;

  constructor(readonly definitions: readonly Definition[]) {
    for (const resource of definitions) {
      if (resource.kind === "Template") this.templates.set(resource.name, resource);
      if (resource.kind === "BootProfile") this.profiles.set(resource.name, resource);
      if (resource.kind === "Workflow") this.workflows.set(resource.name, resource);
      if (resource.kind === "HardwareProfile") this.hardwareProfiles.set(resource.name, resource);
      if (resource.kind === "Provider") this.providers.set(resource.name, resource);
      if (resource.kind === "Rule") this.rules.push(Object.assign({ matcher: compileMatch(resource.match) }, resource));
    }
    this.rules.sort((a, b) => b.priority - a.priority || (a.name < b.name ? -1 : 1));
    this.enabled = this.rules.filter((rule) => rule.enabled);
    this.labelling = this.enabled.filter((rule) => rule.labels);
    this.inquiring = this.enabled.filter((rule) => rule.matcher.usesInventory);
    this.givesLoaders = this.enabled.some((rule) => rule.loader);
  }
}
