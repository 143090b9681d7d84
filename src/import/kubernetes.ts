import { isUtf8 } from "node:buffer";
import type { FoundBmc } from "./bmc.js";
import type { Fields } from "./fields.js";
import type { ImportResults } from "./results.js";

const namespaceOf = (object: Fields): unknown => object.at("metadata.namespace").value;

/** Kubernetes objects that matter only where another refers to them. They may be in any file, so look them up last. */
export class ReferencedObjects {
  readonly #objects = new Map<string, Fields[]>();
  readonly #unused = new Map<Fields, string>();

  constructor(private readonly results: ImportResults) {}

  add(kind: string, object: Fields): void {
    const key = `${kind} ${object.at("metadata.name").text() ?? ""}`;
    this.#objects.set(key, [...(this.#objects.get(key) ?? []), object]);
    this.#unused.set(object, kind);
  }

  has(kind: string, reference: Fields): boolean {
    return this.#objects.has(`${kind} ${reference.at("name").text() ?? ""}`);
  }

  /** A manifest that names no namespace may be applied to any. Undefined, with a note, unless exactly one fits. */
  find(kind: string, reference: Fields, owner: Fields): Fields | undefined {
    const name = reference.at("name").text() ?? "";
    const namespace = reference.at("namespace").text() ?? namespaceOf(owner);
    const named = this.#objects.get(`${kind} ${name}`) ?? [];
    const exact = named.filter((object) => (namespaceOf(object) ?? null) === (namespace ?? null));
    const [found, another] = exact.length > 0 ? exact : named.filter((object) => !namespace || !namespaceOf(object));
    if (found && !another) {
      this.#unused.delete(found);
      return found;
    }
    const fault = found ? "is in these files more than once" : "isn't in these files";
    this.results.note(reference.origin, `the BMC isn't carried over: the ${kind} "${name}" ${fault}`);
    return undefined;
  }

  /** A BMC's login, from the `username` and `password` of a Secret or a BMCSecret. */
  login(kind: string, reference: Fields, owner: Fields): Pick<FoundBmc, "user" | "password" | "secret"> | undefined {
    const secret = this.find(kind, reference, owner);
    if (!secret) return undefined;
    const [user, password] = ["username", "password"].map((key) => valueIn(secret, key));
    return { user, password, secret: { name: secret.at("metadata.name").text() ?? "", origin: secret.origin } };
  }

  finish(): void {
    for (const [object, kind] of this.#unused)
      this.results.note(object.origin, `a ${kind} is carried over only as part of a machine's BMC, and this one isn't`);
  }
}

/** The line's end that `echo PASSWORD | base64` adds is no part of it. */
function valueIn(secret: Fields, key: string): string | undefined {
  const [plain, encoded] = [secret.at(`stringData.${key}`), secret.at(`data.${key}`)];
  const given = plain.value === null ? encoded : plain;
  if (given.value === null) return undefined;
  // A number would have lost its leading zeros.
  if (typeof given.value !== "string") given.fail("must be text, in quotes if it looks like a number");
  else if (given === plain) return given.value.replace(/\r?\n$/, "");
  else if (!/^([A-Za-z\d+/]{4})*([A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?$/.test(given.value.replace(/\s/g, "")))
    given.fail("isn't base64");
  else if (!isUtf8(Buffer.from(given.value, "base64")))
    given.fail("isn't the base64 of text. Plain text goes under stringData");
  else
    return Buffer.from(given.value, "base64")
      .toString()
      .replace(/\r?\n$/, "");
  return undefined;
}
