import type { Findings } from "../findings.js";
import { parseJson } from "../../text/json.js";
import { BEHAVIOURS, type Clevis, type Luks, type Storage } from "../schema.js";
import { hasFeature } from "../specs.js";
import { oneOf } from "../../text/spelling.js";
import { isHttp, parseUrl } from "../url.js";
import { checkLabelLength, checkNames, checkUnique, checkUniqueValues, requireField, requirePath } from "./fields.js";

const CLASSIC_PINS = ["tpm2", "tang", "sss"];

export function checkLuks({ luks = [] }: Storage, findings: Findings): void {
  checkNames(luks, findings);
  for (const volume of luks) checkVolume(volume, findings);
}

function checkVolume(volume: Luks, findings: Findings): void {
  const { name, clevis = {}, cex, keyFile } = volume;
  if (name?.includes("/")) findings.error(findings.at(volume, "name"), "must not hold a slash");
  requirePath(volume, "device", findings);
  checkLabelLength(volume, 47, "LUKS", findings);
  checkUniqueValues([volume.openOptions], findings);
  checkTang(clevis, findings);
  checkCustomPin(clevis, findings);

  if (cex?.enabled && (hasBuiltInPins(clevis) || clevis.custom?.pin || keyFile?.source)) {
    findings.error(findings.at(cex), `can't be combined with clevis or ${findings.name("keyFile")}`);
  }
}

function hasBuiltInPins({ tang, tpm2, threshold }: Clevis): boolean {
  return [tang?.length, tpm2, threshold].some(Boolean);
}

function checkTang({ tang = [] }: Clevis, findings: Findings): void {
  checkUnique([tang], "url", (server) => server.url, findings);
  for (const server of tang) {
    requireField(server, "url", findings);
    requireField(server, "thumbprint", findings);
    if (server.url && !isHttp(parseUrl(server.url))) {
      findings.error(findings.at(server, "url"), "must be an http or https URL");
    }
    if (server.advertisement && parseJson(server.advertisement) === undefined) {
      findings.error(findings.at(server, "advertisement"), "must be JSON");
    }
  }
}

function checkCustomPin(clevis: Clevis, findings: Findings): void {
  const { custom } = clevis;
  const { dialect } = findings;
  if (!custom) return;

  if (hasBuiltInPins(clevis) && (custom.pin || !hasFeature(dialect.spec, BEHAVIOURS.emptyCustomPinIgnored))) {
    findings.error(findings.at(custom), "can't be combined with tang, tpm2 or threshold");
  }
  if (custom.pin || custom.config || custom.needsNetwork) {
    requireField(custom, "pin", findings);
    requireField(custom, "config", findings);
  }
  if (custom.pin && !CLASSIC_PINS.includes(custom.pin) && !hasFeature(dialect.spec, BEHAVIOURS.anyCustomPin)) {
    findings.error(
      findings.at(custom, "pin"),
      `a pin other than ${oneOf(CLASSIC_PINS)} needs ${dialect.versionFor(BEHAVIOURS.anyCustomPin)}`,
    );
  }
}
