import type { Findings } from "../findings.js";
import type { Config } from "../schema.js";
import { checkDisks } from "./disks.js";
import { checkNames, checkUniqueValues } from "./fields.js";
import { checkFiles } from "./files.js";
import { checkFilesystems } from "./filesystems.js";
import { checkLuks } from "./luks.js";
import { checkProxy, checkResources } from "./resources.js";
import { checkUnits, unitPaths } from "./units.js";

/** Everything that Ignition checks beyond names and types. */
export function checkConfig(config: Config, findings: Findings): void {
  const { storage = {}, systemd: { units = [] } = {}, passwd = {}, kernelArguments = {} } = config;
  checkResources(config, findings);
  checkProxy(config, findings);
  checkDisks(storage, findings);
  checkLuks(storage, findings);
  checkFilesystems(storage, findings);
  checkFiles(storage, unitPaths(units, findings), findings);
  checkUnits(units, findings);

  checkNames(passwd.users, findings);
  checkNames(passwd.groups, findings);
  for (const user of passwd.users ?? []) {
    checkUniqueValues([user.sshAuthorizedKeys], findings);
    checkUniqueValues([user.groups], findings);
  }
  checkUniqueValues([kernelArguments.shouldExist, kernelArguments.shouldNotExist], findings);
}
