// Tinkerbell's BMCs: a Hardware's `bmcRef` names a Machine of Rufio's, which names a Secret.
import { hostPort, type BmcAccess, type FoundBmc } from "./bmc.js";
import { isEmpty, type Fields } from "./fields.js";
import type { ReferencedObjects } from "./kubernetes.js";

/** Rufio tries each protocol in turn, and IPMI first. Bootsmith uses one: the preferred, or else the one with options. */
function protocolOf(options: Fields): "ipmi" | "redfish" | undefined {
  const has = (name: string): boolean => !isEmpty(options.at(name).value);
  const preferred = options
    .at("preferredOrder")
    .list()
    .map((name) => name.text()?.toLowerCase() ?? "");
  const first = preferred.find((name) => /^(ipmitool|gofish|redfish|dell|supermicro|openbmc|intelamt)$/.test(name));
  if (has("rpc") || first === "intelamt") return undefined;
  if (first !== undefined) return first === "ipmitool" ? "ipmi" : "redfish";
  if (has("ipmitool")) return "ipmi";
  if (has("redfish")) return "redfish";
  return has("intelAMT") ? undefined : "ipmi";
}

function accessOf(via: BmcAccess["via"], connection: Fields): BmcAccess {
  const host = connection.at("host").text() ?? "";
  const options = connection.at(via === "ipmi" ? "providerOptions.ipmitool" : "providerOptions.redfish");
  const port = options.at("port").text();
  if (via === "redfish") {
    options.at("useBasicAuth").take();
    options.at("systemName").noteSkipped("where the BMC has several systems, give one's Id as `system`");
    return { via, url: `${host.includes("://") ? "" : "https://"}${hostPort(host, port, "443")}` };
  }
  const cipher = options.at("cipherSuite").text();
  return { via, address: hostPort(host, port, "623"), cipher: cipher === undefined ? undefined : Number(cipher) };
}

export function bmcOfHardware(hardware: Fields, referenced: ReferencedObjects): FoundBmc | undefined {
  const machine = referenced.find("Rufio Machine", hardware.at("spec.bmcRef"), hardware);
  if (!machine) return undefined;
  const connection = machine.at("spec.connection");
  const via = protocolOf(connection.at("providerOptions"));
  if (!via) {
    connection.noteSkipped("Bootsmith speaks neither Intel AMT nor Rufio's RPC");
    return undefined;
  }
  const access = accessOf(via, connection);
  const login = referenced.login("Secret", connection.at("authSecretRef"), machine);
  connection.at("insecureTLS").take();
  if (connection.at("port").value === 623) connection.at("port").take();
  connection.at("port").noteSkipped("Rufio too uses only the ports under providerOptions");
  connection.noteUnread();
  return login && { access, ...login, origin: machine.origin };
}
