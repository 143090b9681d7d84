// BMCs lock an account after a few wrong passwords, so one that was turned down isn't sent again unasked.
import type { Reader } from "../../store/table.js";
import { refusedLogins, type PowerOrder } from "../records/index.js";
import type { PowerTarget } from "./settings.js";

/** One command may name many machines that share the BMC, and must count as asking once. */
const RETRY_SECONDS = 30;

export const LOGIN_ADVICE = `It isn't tried again until its Secret or \`power\` changes, or you ask again after ${RETRY_SECONDS} s`;

/** What the BMC said, if the login must not be tried now. A poll has no order. */
export function refusalOf(
  reader: Reader,
  machine: string,
  { login, version }: PowerTarget,
  order: PowerOrder | undefined,
): string | undefined {
  const refused = reader.get(refusedLogins, login);
  if (!refused || (refused.machine === machine && refused.settings !== version)) return undefined;
  return (order?.insisted ?? -Infinity) >= refused.time + RETRY_SECONDS * 1000 ? undefined : refused.message;
}
