// The files of cloud-init's NoCloud data source.
import { cloudConfigText, portableYaml } from "../../resources/cloud-config.js";
import { bootMacOf, type MachineRecord, type RenderedFile } from "../records/index.js";
import { NOCLOUD, USER_DATA } from "./urls.js";

/** The four files, by their paths under the Run's URL. cloud-init asks ten times for any that is missing. */
export function noCloudFiles(
  machine: MachineRecord,
  userData: string,
  vendorData = cloudConfigText({}),
): Record<string, RenderedFile> {
  const { name, hostname = name } = machine.spec;
  // By its MAC, as its firmware did, so that another DHCP server gives it the same address.
  const nic = { match: { macaddress: bootMacOf(machine) }, dhcp4: true, "dhcp-identifier": "mac" };
  return {
    [USER_DATA]: { body: userData },
    [`${NOCLOUD}meta-data`]: { body: portableYaml({ "instance-id": `iid-${machine.id}`, "local-hostname": hostname }) },
    [`${NOCLOUD}vendor-data`]: { body: vendorData },
    [`${NOCLOUD}network-config`]: { body: portableYaml({ version: 2, ethernets: { netboot: nic } }) },
  };
}
