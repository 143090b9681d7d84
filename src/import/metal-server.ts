// metal-operator's Server, and its BMC: written in the Server, or in a BMC object that it names.
import { hostPort, type BmcAccess, type FoundBmc } from "./bmc.js";
import { isEmpty, ignoreBookkeeping, type Fields } from "./fields.js";
import type { ImportResults } from "./results.js";
import type { ReferencedObjects } from "./kubernetes.js";
import { macFrom } from "./values.js";

function accessOf(protocol: Fields, host: string, systemPath: string, results: ImportResults): BmcAccess | undefined {
  const [name = "", port, scheme] = ["name", "port", "scheme"].map((key) => protocol.at(key).text()?.toLowerCase());
  if (name === "ipmi") return { via: "ipmi", address: hostPort(host, port, "623") };
  if (!name.startsWith("redfish")) {
    results.note(protocol.origin, "the BMC isn't carried over: its protocol is neither Redfish nor IPMI");
    return undefined;
  }
  // Its default is a flag of the operator's, and a guess of http would send a password in the clear.
  if (scheme === undefined && port !== "443")
    results.note(protocol.origin, "the BMC names no scheme, so https is taken. Change `url` if it speaks only http");
  return {
    via: "redfish",
    url: `${scheme ?? "https"}://${hostPort(host, port, scheme === "http" ? "80" : "443")}${systemPath}`,
  };
}

function hostOf(bmc: Fields, referenced: ReferencedObjects): string | undefined {
  const known = bmc.at("spec.access.ip").text();
  const reference = bmc.at("spec.endpointRef");
  if (known !== undefined || isEmpty(reference.value)) return known ?? bmc.at("status.ip").text() ?? "";
  if (!referenced.has("Endpoint", reference) && bmc.at("status.ip").value) return bmc.at("status.ip").text();
  return referenced.find("Endpoint", reference, bmc)?.at("spec.ip").text();
}

function bmcOfServer(server: Fields, referenced: ReferencedObjects, results: ImportResults): FoundBmc | undefined {
  const isInline = isEmpty(server.at("spec.bmcRef").value);
  const owner = isInline ? server : referenced.find("BMC", server.at("spec.bmcRef"), server);
  if (!owner) return undefined;
  const spec = owner.at(isInline ? "spec.bmc" : "spec");
  const host = isInline ? (spec.at("address").text() ?? "") : hostOf(owner, referenced);
  const systemPath = server.at("spec.systemURI").text()?.replace(/^\/*/, "/") ?? "";
  const access = host === undefined ? undefined : accessOf(spec.at("protocol"), host, systemPath, results);
  const login = referenced.login("BMCSecret", spec.at("bmcSecretRef"), owner);
  return access && login && { access, ...login, origin: owner.origin };
}

/** Its MACs are in its status, so it must come from `kubectl get`. */
export function readServer(server: Fields, referenced: ReferencedObjects, results: ImportResults): void {
  ignoreBookkeeping(server);
  const [spec, status] = [server.at("spec"), server.at("status")];
  const isLinked = (nic: Fields): number => Number(nic.at("carrierStatus").value === "up");
  const macs = status
    .at("networkInterfaces")
    .list()
    .sort((a, b) => isLinked(b) - isLinked(a))
    .flatMap((nic) => {
      const spelling = nic.at("macAddress").text();
      // Loopback, tunnels and InfiniBand are listed too, and none of them netboots.
      const isOther =
        spelling === undefined || /^[0:]+$/.test(spelling) || spelling.length > 17 || spelling.length < 12;
      return isOther ? [] : (macFrom(spelling, nic.origin, results) ?? []);
    });
  if (macs.length === 0)
    return results.note(
      server.origin,
      "a Server with no MAC in its status isn't carried over. `kubectl get servers -o yaml` has them",
    );
  const state = status.at("state").text()?.toLowerCase() ?? "";
  const [claim, unclaimable, taints] = ["serverClaimRef", "unclaimable", "taints"].map((key) => spec.at(key).take());
  const isHeld = unclaimable === true || taints !== undefined || state === "parked" || state === "error";
  if (isHeld)
    results.note(server.origin, "a Server that is unclaimable, tainted, parked or in error becomes `hold: true`");
  const hasBmc = [spec.at("bmc"), spec.at("bmcRef")].filter((given) => given.take()).length > 0;
  const labels = server.at("metadata.labels").pairs();
  for (const read of [status, spec.at("systemURI"), server.at("metadata.ownerReferences")]) read.take();
  results.addMachine(
    {
      name: server.at("metadata.name").text(),
      macs: [...new Set(macs)],
      labels: labels.length > 0 ? Object.fromEntries(labels) : undefined,
      hold: isHeld || undefined,
      provisioned: claim !== undefined || state === "reserved" || state === "released" || undefined,
      bmc: hasBmc ? () => bmcOfServer(server, referenced, results) : undefined,
    },
    server.origin,
  );
  server.noteUnread();
}
