import type { Findings, Place } from "../findings.js";
import type { Unit } from "../schema.js";
import { oneOf } from "../../text/spelling.js";
import { parseUnitFile } from "../unit-file.js";
import { checkNames } from "./fields.js";

const UNIT_DIRECTORY = "/etc/systemd/system";
const UNIT_SUFFIXES = "service socket device mount automount swap target path timer snapshot slice scope"
  .split(" ")
  .map((type) => `.${type}`);

/** The files that units and drop-ins are written to, each with the place of what writes it. */
export function unitPaths(units: Unit[], findings: Findings): Map<string, Place> {
  const paths = new Map<string, Place>();
  for (const unit of units) {
    const path = `${UNIT_DIRECTORY}/${unit.name ?? ""}`;
    if (unit.contents) paths.set(path, findings.at(unit));
    for (const dropin of unit.dropins ?? []) {
      if (dropin.contents) paths.set(`${path}.d/${dropin.name ?? ""}`, findings.at(dropin));
    }
  }
  return paths;
}

export function checkUnits(units: Unit[], findings: Findings): void {
  const uninstallable = new Map<string | undefined, Unit>();
  checkNames(units, findings);
  for (const unit of units) {
    checkSuffix(unit, UNIT_SUFFIXES, findings);
    if (checkContents(unit, findings)?.installable === false) uninstallable.set(unit.name, unit);
    checkNames(unit.dropins, findings);
    for (const dropin of unit.dropins ?? []) {
      checkSuffix(dropin, [".conf"], findings);
      checkContents(dropin, findings);
    }
  }

  for (const unit of units.filter(({ enabled }) => enabled)) {
    // An instance such as getty@tty1.service is enabled through its template, getty@.service.
    const template = unit.name?.endsWith(".service") ? unit.name.replace(/@.+/s, "@.service") : undefined;
    const source = uninstallable.get(unit.name) ?? uninstallable.get(template);
    if (source) {
      const { path } = findings.at(source, "contents");
      findings.warn(findings.at(unit, "enabled"), `does nothing: ${path} has no [Install] section`);
    }
  }
}

function checkSuffix(unit: { name?: string }, suffixes: string[], findings: Findings): void {
  const { name } = unit;
  if (name && !suffixes.some((suffix) => name.endsWith(suffix))) {
    findings.error(findings.at(unit, "name"), `must end with ${oneOf(suffixes)}`);
  }
}

function checkContents(unit: { contents?: string }, findings: Findings): { installable: boolean } | undefined {
  if (!unit.contents) return undefined;
  const file = parseUnitFile(unit.contents);
  if ("installable" in file) return file;
  findings.error(findings.at(unit, "contents"), file.problem);
  return undefined;
}
