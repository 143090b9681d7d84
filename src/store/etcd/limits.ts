// What etcd allows in one transaction, by `checkTxnRequest` in its v3rpc/key.go.
import type { IRequestOp } from "etcd3";
import { TooLarge } from "../contract.js";

/** The default of --max-txn-ops, which holds for conditions and for writes alike. */
export const MAX_OPERATIONS = 128;
/** Four levels of this many fit, which is a million writes. */
const FAN_OUT = MAX_OPERATIONS / 4;

/** The same writes as a tree of transactions, still atomic. etcd counts only the lists on each path from its root. */
export function nested(writes: IRequestOp[]): IRequestOp[] {
  if (writes.length <= FAN_OUT) return writes;
  const groups = Array.from({ length: Math.ceil(writes.length / FAN_OUT) }, (_, n) => ({
    request_txn: { success: writes.slice(n * FAN_OUT, (n + 1) * FAN_OUT) },
  }));
  return nested(groups);
}

/** Undefined unless `error` is etcd's refusal of these writes for their size. */
export function tooLarge(error: unknown, writes: readonly IRequestOp[]): Error | undefined {
  if (String(error).includes("too many operations"))
    return new TooLarge(`etcd's --max-txn-ops must be ${MAX_OPERATIONS} or more on every member. Nothing was changed`);
  if (!/request is too large|larger than max/.test(String(error))) return undefined;
  const bytes = writes.reduce((sum, { request_put: put, request_delete_range: deletion }) => {
    return sum + ((put ?? deletion)?.key?.length ?? 0) + (put?.value?.length ?? 0);
  }, 0);
  return new TooLarge(
    `that takes one etcd transaction of about ${(bytes / 2 ** 20).toFixed(1)} MiB, which is more than etcd allows. Raise --max-request-bytes on every member, or ask for less at once. Nothing was changed`,
  );
}
