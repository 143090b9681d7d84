// A BMC as another tool knows it, and the `power` and Secret that it becomes.
import { isIPv6 } from "node:net";
import { Power } from "../resources/power.js";
import { Secret } from "../resources/secret.js";
import type { ImportResults, Origin } from "./results.js";

export type BmcAccess =
  { via: "ipmi"; address: string; cipher?: number } | { via: "redfish"; url: string; fingerprint?: string };

export interface FoundBmc {
  readonly access: BmcAccess;
  readonly user?: string;
  readonly password?: string;
  /** Where the password has a name already, machines that shared it go on doing so. */
  readonly secret?: { readonly name: string; readonly origin: Origin };
  readonly origin: Origin;
}

export const hostPort = (host: string, port: string | undefined, usual: string): string =>
  (isIPv6(host) ? `[${host}]` : host) + (port === undefined || port === usual || port === "0" ? "" : `:${port}`);

/** It quotes no value, since a password may be in the wrong place. */
function faultIn({ access, user, password }: FoundBmc, rival: string | undefined): string | undefined {
  if (user === undefined) return "it has no user";
  if (password === undefined) return "it has no password";
  const [issue] = Power.safeParse({ ...access, user, passwordSecret: "bmc" }).error?.issues ?? [];
  if (issue) return `its ${issue.path.join(".")} ${issue.message}`;
  if (!Secret.shape.value.safeParse(password).success)
    return "a Secret has at least 4 characters, and its password doesn't";
  return rival && `it is also that of ${rival}, so switching one machine could cut the other's power. Check both`;
}

/** Undefined, with a note, if it couldn't work. */
export function powerOf(found: FoundBmc, machine: string, results: ImportResults): object | undefined {
  const { access, user, password, secret, origin } = found;
  const place = (access.via === "ipmi" ? access.address.replace(/:623$/, "") : access.url).toLowerCase();
  const fault = faultIn(found, results.bmcOwners.get(place));
  if (fault !== undefined) {
    results.note(origin, `the BMC isn't carried over: ${fault}`);
    return undefined;
  }
  results.bmcOwners.set(place, machine);
  if (access.via === "redfish" && access.url.startsWith("https:") && !access.fingerprint)
    results.note(
      { file: origin.file },
      "a Redfish BMC whose certificate is self-signed needs `fingerprint`, which `bootsmith power status` shows",
    );
  const passwordSecret = results.addOrReuse(
    "Secret",
    secret?.name ?? `${machine}-bmc`,
    { value: password },
    secret?.origin ?? origin,
  );
  return { ...access, user, passwordSecret };
}
