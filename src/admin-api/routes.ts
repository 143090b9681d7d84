import { z } from "zod";
import { SystemStatus } from "../resources/catalogue.js";
import { Claim } from "../resources/claim.js";
import { Asset, Machine, SCHEMAS, type Kind } from "../resources/kinds.js";
import { Problem } from "../documents/problems.js";
import { Lease } from "../resources/address-status.js";
import { ClaimStatus } from "../resources/claim-status.js";
import { Run } from "../resources/run-status.js";
import { AssetStatus } from "../resources/server-status.js";
import { MachineStatus } from "../resources/status.js";

export const API = "/api/v1";
export const MAX_BODY_BYTES = 32 * 2 ** 20;

export const Named = z.object({ name: z.string().describe("Its name, or a machine's MAC") });

export const Page = z.strictObject({
  limit: z.coerce.number().int().min(1).max(1000).default(1000).describe("The most items on a page"),
  after: z.string().max(512).optional().describe("The `next` of the previous page"),
});

export const flag = (description: string): z.ZodOptional<z.ZodType<boolean, string>> =>
  z.stringbool().optional().describe(description);

export const reboot = flag("Also set its next boot to the network, and switch it on or cycle its power");

/** Every route's answer when it fails. */
export const FAILURES = {
  "4xx": z.object({ message: z.string(), problems: z.array(Problem) }).describe("Nothing was changed"),
};

/** Each kind as the API shows it. */
export const SHOWN: Record<Kind, z.ZodType> = {
  ...SCHEMAS,
  Machine: Machine.safeExtend({ status: MachineStatus }),
  Claim: Claim.safeExtend({ status: ClaimStatus }),
  Asset: Asset.safeExtend({ status: AssetStatus }),
  OperatingSystem: SCHEMAS.OperatingSystem.safeExtend({ status: SystemStatus }),
  Run,
  Lease,
};
