// A BMC as another tool knows it, and the `power` and Secret that it becomes.
import { isIPv6 } from "node:net";
import { Power } from "../resources/power.js";
import { Secret } from "../resources/secret.js";
import type { Harvest, Origin } from "./harvest.js";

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

/** Undefined, with a note, if it couldn't work. No note quotes a value, since a password may be in the wrong place. */
export function powerOf(
  { access, user, password, secret, origin }: FoundBmc,
  machine: string,
  harvest: Harvest,
): object | undefined {
  const fields = { ...access, user, passwordSecret: "bmc" };
  const [issue] = Power.safeParse(fields).error?.issues ?? [];
  const isStorable = Secret.shape.value.safeParse(password).success;
  const fault =
    user === undefined
      ? "it has no user"
      : password === undefined
        ? "it has no password"
        : issue
          ? `its ${issue.path.join(".")} ${issue.message}`
          : !isStorable
            ? "a Secret has at least 4 characters, and its password doesn't"
            : undefined;
  if (fault !== undefined) {
    harvest.note(origin, `the BMC isn't carried over: ${fault}`);
    return undefined;
  }
  if (access.via === "redfish" && access.url.startsWith("https:") && !access.fingerprint)
    harvest.note(
      { file: origin.file },
      "a Redfish BMC whose certificate is self-signed needs `fingerprint`, which `bootsmith power status` shows",
    );
  const passwordSecret = harvest.share(
    "Secret",
    secret?.name ?? `${machine}-bmc`,
    { value: password },
    secret?.origin ?? origin,
  );
  return { ...fields, passwordSecret };
}
