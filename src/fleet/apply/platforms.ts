// Whether a rule's workflow and hardware profile can work on the kinds of machine that the rule matches.
import type { Facts } from "../../match/facts.js";
import { compileMatch, describeMismatch, type Matcher } from "../../match/matcher.js";
import { ARCHITECTURES, PI_ROM, type BootFacts } from "../../net/client.js";
import { ouiOf } from "../../net/mac.js";
import { vendorOf } from "../../net/vendor.js";
import { variantFor } from "../../resources/boot-profile.js";
import type { Workflow } from "../../resources/kinds.js";
import { systemFor } from "../../resources/operating-system.js";
import { firstWriteOf } from "../render/writes.js";
import type { Catalog, CompiledRule } from "../rules/catalog.js";
import { isDiscoverable } from "../rules/discovery.js";

const PLATFORMS: readonly BootFacts[] = [
  { firmware: "bios", arch: "x86_64" },
  ...ARCHITECTURES.map((arch): BootFacts => ({ firmware: "uefi", arch })),
  ...(["arm64", "arm"] as const).map((arch): BootFacts => ({ firmware: "uboot", arch })),
  PI_ROM,
];
/** One from each of the first ranges that Raspberry Pis were given, and one that is no Pi's. */
const PI_MACS = ["b8:27:eb", "dc:a6:32", "e4:5f:01", "28:cd:c1", "d8:3a:dd", "2c:cf:67"].map(
  (oui) => `${oui}:12:34:56`,
);
const OTHER_MAC = "52:54:00:12:34:56";

const nameOf = ({ firmware, arch }: BootFacts): string => (firmware === "rpi" ? "a Raspberry Pi's ROM" : (arch ?? ""));

/** The conditions on these facts that fail. Those on any other fact may hold. */
function failing(
  matcher: Matcher,
  known: Readonly<Record<string, ReturnType<Facts>>>,
): ReturnType<Matcher["mismatches"]> {
  return matcher.mismatches((fact) => known[fact]).filter(({ fact }) => fact in known);
}

function platformsOf({ matcher }: CompiledRule): BootFacts[] {
  const admits = (mac: string): boolean =>
    failing(matcher, { mac: [mac], oui: [ouiOf(mac)], vendor: [vendorOf(mac) ?? ""] }).length === 0;
  const admitted = PLATFORMS.filter((platform) => failing(matcher, { ...platform }).length === 0);
  // A Pi can also be given UEFI or U-Boot, but a rule for those says so.
  return admitted.includes(PI_ROM) && PI_MACS.some(admits) && !admits(OTHER_MAC) ? [PI_ROM] : admitted;
}

/** Why a machine that boots this way can't get through the workflow. */
export function workflowObstacle(catalog: Catalog, workflow: Workflow, boot: BootFacts): string | undefined {
  const noDiscovery = !isDiscoverable(catalog, { boot }) && `there is no discovery OS for ${nameOf(boot)}`;
  for (const step of workflow.steps) {
    const profile = step.do === "boot" ? catalog.profiles.get(step.bootProfile ?? "") : undefined;
    const os = "os" in step && step.os !== undefined ? catalog.system(step.os) : undefined;
    if (os && boot.arch && !systemFor(os, boot.arch)) return `${os.name} has nothing for ${boot.arch}`;
    if (os && boot.firmware === "rpi" && !systemFor(os, "arm64")?.image)
      return `${os.name} has no image, which ${nameOf(boot)} needs`;
    if (profile && boot.firmware === "rpi" && !profile.rpi)
      return `BootProfile "${profile.name}" has no rpi.firmware, which ${nameOf(boot)} needs`;
    if (profile && boot.firmware !== "rpi" && variantFor(profile, boot).kernel === undefined)
      return `BootProfile "${profile.name}" has no kernel for ${nameOf(boot)}`;
    if (noDiscovery && step.do !== "boot" && step.do !== "assert")
      return `it has a step \`${step.do}\`, and ${noDiscovery}`;
  }
  if (!noDiscovery || workflow.overwrite || firstWriteOf(workflow) === undefined) return undefined;
  return `it writes only blank disks, and ${noDiscovery}: \`reprovision\` each machine, or give it \`overwrite: true\``;
}

function hardwareObstacle(catalog: Catalog, name: string, boot: BootFacts): string | undefined {
  const profile = catalog.hardwareProfiles.get(name);
  if (profile?.enforce !== "fail") return undefined;
  const matcher = compileMatch(profile.expect);
  const [mismatch] = failing(matcher, { ...boot });
  if (mismatch) return describeMismatch(mismatch);
  if (!matcher.usesInventory || isDiscoverable(catalog, { boot })) return undefined;
  return `it needs inventory, and there is no discovery OS for ${nameOf(boot)}: PUT each machine's`;
}

/** The rule's fields that can't work on any machine that it matches, each with the reason. */
export function ruleObstacles(catalog: Catalog, rule: CompiledRule): [field: string, message: string][] {
  const platforms = platformsOf(rule);
  const onAll = (obstacle: (boot: BootFacts) => string | undefined): string | undefined => {
    const found = platforms.map(obstacle);
    return found.includes(undefined) ? undefined : found[0];
  };
  const workflow = catalog.workflows.get(rule.workflow ?? "");
  const { hardwareProfile } = rule;
  const obstacles = {
    workflow: workflow && onAll((boot) => workflowObstacle(catalog, workflow, boot)),
    hardwareProfile: hardwareProfile && onAll((boot) => hardwareObstacle(catalog, hardwareProfile, boot)),
  };
  return Object.entries(obstacles).flatMap(([field, why]): [string, string][] =>
    why ? [[field, `can't work on the machines that this rule matches: ${why}`]] : [],
  );
}
