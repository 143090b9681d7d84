// Named tokens. They are random, so a plain hash guards them.
import { createHash, randomBytes } from "node:crypto";
import { Refusal } from "../../documents/problems.js";
import type { Role, Token } from "../../resources/team.js";
import { isoTime } from "../../store/clock.js";
import type { Reader } from "../../store/table.js";
import { tokens, type TokenRecord } from "../records/index.js";
import { notFound, type Registry } from "../registry.js";
import { audit, type Caller } from "./audit.js";

const MAX_TOKENS = 1000;
/** Lets a secret scanner recognise a token in a repository. */
export const TOKEN_PREFIX = "bootsmith_";

const hashOf = (token: string): string => createHash("sha256").update(token).digest("hex");

const shown = ({ id, role, created, createdBy }: TokenRecord): Token => ({ name: id, role, created, createdBy });

export const findToken = (reader: Reader, token: string): TokenRecord | undefined =>
  reader.find(tokens, "hash", hashOf(token));

export const listTokens = (reader: Reader): Token[] => Array.from(reader.list(tokens), shown);

export function createToken(
  registry: Registry,
  { name, role }: { name: string; role: Role },
  by: Caller,
): Promise<Token & { token: string }> {
  const { db, clock } = registry;
  const token = TOKEN_PREFIX + randomBytes(32).toString("hex");
  return db.transact((tx) => {
    if (/\.token$/i.test(name)) throw new Refusal("invalid", "name: one that ends with .token stands for a token file");
    if (tx.get(tokens, name))
      throw new Refusal("conflict", `Token "${name}" exists already: \`bootsmith token revoke ${name}\` first`);
    if (db.count(tokens) >= MAX_TOKENS) throw new Refusal("conflict", `that is over the limit of ${MAX_TOKENS} tokens`);
    const created = isoTime(clock(), clock);
    const record = tx.put(tokens, { id: name, role, hash: hashOf(token), created, createdBy: by.name });
    const fields = [{ path: ["role"], after: role }];
    audit(registry, tx, by, { action: "token create", changes: [{ kind: "Token", name, fields }] });
    return { ...shown(record), token };
  });
}

export function revokeToken(registry: Registry, name: string, by: Caller): Promise<void> {
  return registry.db.transact((tx) => {
    if (!tx.get(tokens, name))
      throw notFound(
        "Token",
        name,
        listTokens(tx).map((token) => token.name),
      );
    tx.delete(tokens, name);
    audit(registry, tx, by, { action: "token revoke", changes: [{ kind: "Token", name }] });
  });
}
