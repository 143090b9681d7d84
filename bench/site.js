import { ignitionSite, lookingSite } from "../dist/test/lab/support/site.js";

export const RULES = 100;

export const rule = (name, priority, match) =>
  JSON.stringify({ kind: "Rule", name, priority, match, workflow: "install" });

/** Each fits no client of the benchmark, so all are tried before the last one. */
function otherRule(index, count) {
  const [high, low] = [index >> 8, index & 255];
  const hex = low.toString(16).padStart(2, "0");
  const matches = [
    { oui: [`${high}0:1b:${hex}`, `${high}0:1c:${hex}`] },
    { arch: "x86_64", firmware: "uefi", subnet: `10.${1 + high}.${low}.0/24` },
    { arch: "x86_64", circuitId: { regex: `rack-${index}-.*` } },
    { firmware: "uefi", "labels.pool": `pool-${index}` },
  ];
  return rule(`other-${index}`, count - index, matches[index % matches.length]);
}

/** Every UEFI client gets a Run that boots a kernel and an initrd, with an Ignition config of its own. */
export const siteWith = (rules, site = ignitionSite) =>
  [
    site.replace("name: default", "name: install"),
    ...Array.from({ length: rules - 1 }, (_, index) => otherRule(index, rules)),
    rule("servers", 0, { arch: "x86_64", firmware: "uefi" }),
  ].join("\n---\n");

/** Its workflow has `overwrite: true`, since no peer has anything like the look. */
export const rulesSite = siteWith(RULES);
export const lookingRulesSite = siteWith(RULES, lookingSite);

export function addBootFiles(rig, { loader = 1000, kernel = 1000, initrd = 1000 } = {}) {
  rig.addAsset("ipxe.efi", loader);
  rig.addAsset("vmlinuz", kernel);
  rig.addAsset("initrd.img", initrd);
}
